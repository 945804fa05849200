import Foundation
import WarrenSupport

/// How jobs and replies turn into JSON and back.
package enum JobCoding {
    package static let encoder = JSONEncoder(formatting: [])
    static let stableEncoder = makeStableEncoder()
    package static let decoder = makeDecoder()

    /// One that gives the same bytes in every process.
    static func makeStableEncoder() -> JSONEncoder {
        JSONEncoder(formatting: .sortedKeys)
    }

    static func makeDecoder() -> JSONDecoder {
        let decoder = JSONDecoder()
        decoder.dateDecodingStrategy = .custom { decoder in
            let container = try decoder.singleValueContainer()
            guard let date = Date(rfc3339: try container.decode(String.self)) else {
                throw DecodingError.dataCorruptedError(
                    in: container, debugDescription: "Expected a date such as 2030-01-31T09:00:00Z.")
            }
            return date
        }
        return decoder
    }

    /// The job's own coder comes before `coder`, and that before Warren's JSON.
    package static func decode<Payload: Job>(
        _ type: Payload.Type, from message: Message, by coder: (any JobCoder)?
    )
        throws(JobError) -> Payload
    {
        guard let coder = Payload.coder ?? coder else { return try decode(type, from: message.body) }
        do {
            return try coder.decode(type, from: message)
        } catch {
            throw .fail("cannot decode the job as \(type): \(explanation(of: error, in: message.body))")
        }
    }

    /// A body that does not decode now never will, so the error rules out a retry.
    package static func decode<Payload: Decodable>(
        _ type: Payload.Type, from body: Data, called noun: String = "job"
    ) throws(JobError)
        -> Payload
    {
        do {
            return try decoder.decode(type, from: body)
        } catch {
            throw .fail("cannot decode the \(noun) as \(type): \(explanation(of: error, in: body))")
        }
    }

    package static func explanation(of error: any Error, in body: Data) -> String {
        func path(_ keys: [any CodingKey]) -> String {
            keys.map { $0.intValue.map(String.init) ?? $0.stringValue }.joined(separator: ".")
        }
        switch error as? DecodingError {
        case .keyNotFound(let key, let context):
            return "'\(path(context.codingPath + [key]))' is missing"
        case .typeMismatch(_, let context), .valueNotFound(_, let context), .dataCorrupted(let context):
            let place = context.codingPath.isEmpty ? "" : "at '\(path(context.codingPath))': "
            let detail =
                (context.underlyingError as NSError?)?.userInfo[NSDebugDescriptionErrorKey] as? String
            // Foundation calls a number that does not fit its type invalid JSON.
            if context.debugDescription.contains("not valid JSON"),
                (try? JSONSerialization.jsonObject(with: body, options: .fragmentsAllowed)) != nil
            {
                return "a number does not fit the type of its field, being too large, negative or not whole"
            }
            return place + context.debugDescription + (detail.map { " \($0)" } ?? "")
        default:
            return "\(error)"
        }
    }
}
