import Foundation
import Warren
import WarrenAMQP
import WarrenSupport

/// The lines that Warren writes to a long-lived program. docs/reference/protocol.md has the lines.
enum WorkerLine {
    private static let encoder = JSONEncoder(formatting: [])

    static func run(_ run: Int, of message: Message, _ context: JobContext) throws -> Data {
        try encoder.encode(Run(run: run, message: message, context: context)) + [.lineFeed]
    }

    static func cancel(_ run: Int, signal: String?) -> Data {
        Data("{\"cancel\":\(run)\(signal.map { ",\"signal\":\($0.jsonText)" } ?? "")}\n".utf8)
    }

    static func answer(toCall number: Int, _ result: Result<any JSONValue, WarrenError>) -> Data {
        let answer: JSONMembers =
            switch result {
            case .success(let value): ["call": number, "value": value.encodable]
            case .failure(let error):
                [
                    "call": number, "error": error.description, "code": error.code.description,
                    "may_have_been_stored": error.mayHaveBeenStored,
                    "first_unconfirmed": error.firstUnconfirmed,
                ]
            }
        return Data(answer.jsonText.utf8) + [.lineFeed]
    }

    private struct Run: Encodable {
        private enum Name: String, CodingKey {
            case run, id, job, queue, attempt, headers, body, exchange, key, group, checkpoint, properties,
                tracked
            case isLastAttempt = "last_attempt"
            case bytes = "body_base64"
            case contentType = "content_type"
            case routingKey = "routing_key"
            case lastError = "last_error"
            case wantsReply = "wants_reply"
        }

        let run: Int
        let message: Message
        let context: JobContext

        func encode(to encoder: any Encoder) throws {
            var line = encoder.container(keyedBy: Name.self)
            try line.encode(run, forKey: .run)
            try line.encode(context.id, forKey: .id)
            if let name = message.name {
                try line.encode(name, forKey: .job)
            } else {
                try line.encodeNil(forKey: .job)
            }
            try line.encode(context.queue, forKey: .queue)
            try line.encode(context.attempt, forKey: .attempt)
            try message.encodeUserHeaders(to: line.nestedContainer(keyedBy: JSONName.self, forKey: .headers))
            if let text = String(validating: message.body, as: UTF8.self) {
                try line.encode(text, forKey: .body)
            } else {
                try line.encode(message.body, forKey: .bytes)
            }
            try line.encodeIfPresent(message.contentType, forKey: .contentType)
            if let exchange = message.exchange {
                try line.encode(exchange, forKey: .exchange)
                try line.encodeIfPresent(message.routingKey, forKey: .routingKey)
            }
            try line.encodeIfPresent(context.lastError, forKey: .lastError)
            if context.wantsReply { try line.encode(true, forKey: .wantsReply) }
            if context.isLastAttempt { try line.encode(true, forKey: .isLastAttempt) }
            if context.isAppTask {
                let properties: JSONMembers = [
                    "content_encoding": message.contentEncoding, "reply_to": message.replyTo,
                    "correlation_id": message.correlationID,
                    "priority": message.envelope.priority, "redelivered": context.isRedelivered,
                    "revoked": context.isRevoked,
                ]
                try line.encode(properties, forKey: .properties)
            }
            guard context.isTracked else { return }
            try line.encode(true, forKey: .tracked)
            try line.encodeIfPresent(message.key, forKey: .key)
            try line.encodeIfPresent(message.group, forKey: .group)
            try line.encodeIfPresent(
                context.checkpointBytes.map { String(decoding: $0, as: UTF8.self) }, forKey: .checkpoint)
        }
    }
}
