import Foundation
import WarrenSupport

/// Values in Celery's JSON, where one that JSON lacks is `{"__type__": …, "__value__": …}`.
enum CeleryValue {
    private static let deepest = 64

    /// Writes dates and data so that a Python task gets `datetime` and `bytes`.
    static let encoder: JSONEncoder = {
        let encoder = JobCoding.makeStableEncoder()
        encoder.dateEncodingStrategy = .custom { try typed("datetime", text(of: $0)).encode(to: $1) }
        encoder.dataEncodingStrategy = .custom {
            try typed("base64", $0.base64EncodedString()).encode(to: $1)
        }
        return encoder
    }()

    /// Python before 3.11 does not read a `Z`.
    static func text(of date: Date) -> String { date.rfc3339.dropLast() + "+00:00" }

    /// A time with no zone is in UTC.
    static func date(_ text: String) -> Date? { Date(rfc3339: text) ?? Date(rfc3339: text + "Z") }

    /// The value that a body stands for: its JSON, or else its text, or else its bytes.
    static func value(of message: Message?) -> RawJSON {
        guard let body = message?.body, !body.isEmpty else { return .null }
        guard let text = String(validating: body, as: UTF8.self) else {
            return RawJSON(encoding: typed("base64", body.base64EncodedString()))
        }
        // Python writes NaN and Infinity into its JSON, and reads them.
        let isLabelled = message?.contentType?.hasPrefix("application/json") == true
        if RawJSON(body).isValid(nonFinite: isLabelled) { return RawJSON(body) }
        return RawJSON(encoding: text.hasSuffix("\n") ? String(text.dropLast()) : text)
    }

    /// The same, with each typed value as Swift's `Date`, `UUID`, `Decimal` or `Data` decodes it.
    static func plain(_ json: RawJSON, depth: Int = 0) throws(JobError) -> RawJSON {
        guard json.bytes.range(of: Data(#""__type__""#.utf8)) != nil else { return json }
        guard depth < deepest else { throw .fail("a typed value is nested more than \(deepest) deep") }
        if let elements = json.elements {
            return RawJSON(
                try elements.map { element throws(JobError) in try plain(element, depth: depth + 1) })
        }
        guard var members = json.members else { return json }
        if members.count == 2, let type = members["__type__"]?.string, let value = members["__value__"] {
            return plain(value, ofType: type) ?? value
        }
        for (name, value) in members { members[name] = try plain(value, depth: depth + 1) }
        return RawJSON(members)
    }

    /// `nil` if the value can stay as it is.
    private static func plain(_ value: RawJSON, ofType type: String) -> RawJSON? {
        guard let text = value.string ?? value.members?["hex"]?.string else { return nil }
        switch type {
        case "datetime": return RawJSON(encoding: Date(rfc3339: text) == nil ? text + "Z" : text)
        case "date": return RawJSON(encoding: text + "T00:00:00Z")
        case "bytes": return RawJSON(encoding: Data(text.utf8))
        case "decimal":
            return text.utf8.allSatisfy("0123456789+-.E".utf8.contains) && !text.isEmpty
                ? RawJSON(Data(text.utf8)) : nil
        case "uuid" where text.count == 32:
            let groups = [0..<8, 8..<12, 12..<16, 16..<20, 20..<32].map {
                text.dropFirst($0.lowerBound).prefix($0.count)
            }
            return RawJSON(encoding: groups.joined(separator: "-"))
        default: return nil
        }
    }

    private static func typed(_ type: String, _ value: String) -> [String: String] {
        ["__type__": type, "__value__": value]
    }
}
