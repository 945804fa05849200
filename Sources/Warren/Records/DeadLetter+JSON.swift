import Foundation
import WarrenSupport

extension DeadLetter {
    /// The properties that are set, other than the id and the name.
    package var properties: [(name: String, value: String)] {
        let all = [
            ("content_type", message.contentType), ("content_encoding", message.contentEncoding),
            ("correlation_id", message.correlationID), ("reply_to", message.replyTo),
            ("app_id", message.appID),
            ("timestamp", message.timestamp?.rfc3339),
        ]
        return all.compactMap { name, value in value.map { (name, $0) } }
    }

    /// The headers, less those that the letter's other parts already tell of.
    package var userHeaders: [(name: String, value: HeaderValue)] {
        let told: Set = [
            "warren-attempts", "warren-error", "warren-failed-at", "warren-worker", "x-delivery-count",
        ]
        return message.headers.filter { !told.contains($0.key) }.sorted { $0.key < $1.key }.map { ($0, $1) }
    }

    /// What the command line and the dashboard both tell of a letter.
    package var summary: JSONMembers {
        [
            "id": message.id, "job": message.name, "error": error, "attempts": attempts,
            "failed_at": failedAt,
            "worker": worker, "queue": queue,
        ]
    }

    /// What `warren dead list --json` prints of it.
    package var json: JSONMembers {
        let body = String(validating: message.body, as: UTF8.self)
        return summary + [
            "properties": Dictionary(uniqueKeysWithValues: properties),
            "headers": Dictionary(uniqueKeysWithValues: userHeaders).mapValues(\.json),
            "body": body, "body_base64": body == nil ? message.body : nil,
        ]
    }
}
