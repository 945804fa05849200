import Foundation

/// A value in an AMQP table. Each wire type has its own case, so that a copy is the same on the wire.
package enum FieldValue: Hashable, Sendable {
    case void
    case bool(Bool)
    case int8(Int8)
    case uint8(UInt8)
    case int16(Int16)
    case uint16(UInt16)
    case int32(Int32)
    case uint32(UInt32)
    case int64(Int64)
    case uint64(UInt64)
    case float(Float)
    case double(Double)
    case decimal(scale: UInt8, digits: UInt32)
    case string(String)
    case bytes(Data)
    case timestamp(UInt64)
    case array([FieldValue])
    case table(FieldTable)

    /// How many arrays and tables may enclose a value.
    package static let maximumDepth = 64

    package static func int(_ value: Int) -> FieldValue { .int64(Int64(value)) }

    /// The value of an integer of any width.
    package var int: Int? {
        switch self {
        case .int8(let value): Int(value)
        case .uint8(let value): Int(value)
        case .int16(let value): Int(value)
        case .uint16(let value): Int(value)
        case .int32(let value): Int(value)
        case .uint32(let value): Int(value)
        case .int64(let value): Int(exactly: value)
        case .uint64(let value): Int(exactly: value)
        default: nil
        }
    }

    package var string: String? {
        if case .string(let text) = self { text } else { nil }
    }

    /// The bytes that the value takes on the wire, with its type mark.
    package var encodedSize: Int {
        switch self {
        case .void: 1
        case .bool, .int8, .uint8: 2
        case .int16, .uint16: 3
        case .int32, .uint32, .float: 5
        case .decimal: 6
        case .int64, .uint64, .double, .timestamp: 9
        case .string(let text): 5 + WireText.size(of: text)
        case .bytes(let data): 5 + data.count
        case .array(let values): values.reduce(5) { $0 + $1.encodedSize }
        case .table(let table): 1 + table.encodedSize
        }
    }

    /// Why RabbitMQ would hang up on this value, if it would.
    package func flaw(depth: Int = 0) -> String? {
        switch self {
        case .float(let value) where !value.isFinite: "is not a finite number"
        case .double(let value) where !value.isFinite: "is not a finite number"
        case .array where depth >= Self.maximumDepth, .table where depth >= Self.maximumDepth:
            "is nested more than \(Self.maximumDepth) deep"
        case .array(let values): values.compactMap { $0.flaw(depth: depth + 1) }.first
        case .table(let table): table.entries.compactMap { $0.flaw(depth: depth + 1) }.first
        default: nil
        }
    }
}
