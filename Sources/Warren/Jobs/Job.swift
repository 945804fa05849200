import Foundation

/// A kind of background work, and the data that one piece of it needs.
///
/// A job travels as JSON, with dates in RFC 3339 to the millisecond, so any language can send one.
public protocol Job: Codable, Sendable {
    /// The job's name on the wire. Queued jobs carry it, so it must outlast renamings of the type.
    static var name: String { get }
}

/// A job whose handler returns a value, which a caller can wait for with `Publisher.call`.
public protocol JobWithReply: Job {
    /// The value. It travels as JSON, as the job does.
    associatedtype Reply: Codable & Sendable
}

package enum JobCoding {
    static let encoder = makeEncoder([])
    /// Gives the same bytes in every process.
    static let stableEncoder = makeEncoder(.sortedKeys)

    private static func makeEncoder(_ formatting: JSONEncoder.OutputFormatting) -> JSONEncoder {
        let encoder = JSONEncoder()
        encoder.outputFormatting = formatting.union(.withoutEscapingSlashes)
        encoder.dateEncodingStrategy = .custom { date, encoder in
            var container = encoder.singleValueContainer()
            try container.encode(date.rfc3339)
        }
        return encoder
    }

    static let decoder: JSONDecoder = {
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
    }()

    /// A body that does not decode now never will, so the error rules out a retry.
    package static func decode<Payload: Decodable>(
        _ type: Payload.Type, from body: Data, called noun: String = "job"
    ) throws(JobError)
        -> Payload
    {
        do {
            return try decoder.decode(type, from: body)
        } catch {
            throw .fail("cannot decode the \(noun) as \(type): \(explanation(of: error))")
        }
    }

    private static func explanation(of error: any Error) -> String {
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
            return place + context.debugDescription + (detail.map { " \($0)" } ?? "")
        default:
            return "\(error)"
        }
    }
}
