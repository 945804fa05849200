import Foundation

/// Decodes a ``FlatObject`` in a fraction of the time that `JSONDecoder` takes.
///
/// It gives the same value as Foundation or none: at anything that it is unsure of, errors included, it gives
/// up, and Foundation decodes the whole body.
final class FlatDecoder: Decoder {
    private struct Unsure: Error {}

    fileprivate let object: FlatObject
    /// Kept apart from the error, which a type's own `init(from:)` might catch.
    private var hasGivenUp = false

    static func decode<Value: Decodable>(_ type: Value.Type, from body: Data) -> Value? {
        guard let object = body.withUnsafeBytes(FlatObject.init) else { return nil }
        let decoder = FlatDecoder(object)
        do {
            let value = try Value(from: decoder)
            return decoder.hasGivenUp ? nil : value
        } catch {
            return nil
        }
    }

    private init(_ object: FlatObject) {
        self.object = object
    }

    var codingPath: [any CodingKey] { [] }
    var userInfo: [CodingUserInfoKey: Any] { [:] }

    func container<Key: CodingKey>(keyedBy type: Key.Type) -> KeyedDecodingContainer<Key> {
        KeyedDecodingContainer(Members(decoder: self))
    }

    func unkeyedContainer() throws -> any UnkeyedDecodingContainer { throw giveUp() }
    func singleValueContainer() throws -> any SingleValueDecodingContainer { throw giveUp() }

    fileprivate func giveUp() -> any Error {
        hasGivenUp = true
        return Unsure()
    }
}

private struct Members<Key: CodingKey>: KeyedDecodingContainerProtocol {
    let decoder: FlatDecoder

    var codingPath: [any CodingKey] { [] }
    var allKeys: [Key] { decoder.object.members.compactMap { Key(stringValue: $0.name) } }

    func contains(_ key: Key) -> Bool { decoder.object[key.stringValue] != nil }

    func decodeNil(forKey key: Key) throws -> Bool {
        if case .null = try value(key) { true } else { false }
    }

    func decode(_: Bool.Type, forKey key: Key) throws -> Bool {
        guard case .bool(let value) = try value(key) else { throw decoder.giveUp() }
        return value
    }

    func decode(_: String.Type, forKey key: Key) throws -> String {
        guard case .string(let value) = try value(key) else { throw decoder.giveUp() }
        return value
    }

    func decode(_: Double.Type, forKey key: Key) throws -> Double { try number(key) }
    func decode(_: Float.Type, forKey key: Key) throws -> Float { try number(key) }
    func decode(_: Int.Type, forKey key: Key) throws -> Int { try integer(key) }
    func decode(_: Int8.Type, forKey key: Key) throws -> Int8 { try integer(key) }
    func decode(_: Int16.Type, forKey key: Key) throws -> Int16 { try integer(key) }
    func decode(_: Int32.Type, forKey key: Key) throws -> Int32 { try integer(key) }
    func decode(_: Int64.Type, forKey key: Key) throws -> Int64 { try integer(key) }
    func decode(_: UInt.Type, forKey key: Key) throws -> UInt { try integer(key) }
    func decode(_: UInt8.Type, forKey key: Key) throws -> UInt8 { try integer(key) }
    func decode(_: UInt16.Type, forKey key: Key) throws -> UInt16 { try integer(key) }
    func decode(_: UInt32.Type, forKey key: Key) throws -> UInt32 { try integer(key) }
    func decode(_: UInt64.Type, forKey key: Key) throws -> UInt64 { try integer(key) }

    /// A date, URL, enumeration or other type of one value, for which Foundation has rules of its own.
    func decode<Value: Decodable>(_ type: Value.Type, forKey key: Key) throws -> Value {
        do { return try JobCoding.decoder.decode(type, from: Data(json(key).utf8)) } catch {
            throw decoder.giveUp()
        }
    }

    func nestedContainer<Nested>(keyedBy: Nested.Type, forKey: Key) throws -> KeyedDecodingContainer<Nested> {
        throw decoder.giveUp()
    }
    func nestedUnkeyedContainer(forKey: Key) throws -> any UnkeyedDecodingContainer { throw decoder.giveUp() }
    func superDecoder() throws -> any Decoder { throw decoder.giveUp() }
    func superDecoder(forKey: Key) throws -> any Decoder { throw decoder.giveUp() }

    private func value(_ key: Key) throws -> FlatObject.Value {
        guard let value = decoder.object[key.stringValue] else { throw decoder.giveUp() }
        return value
    }

    @inline(__always)
    private func integer<Value: FixedWidthInteger>(_ key: Key) throws -> Value {
        guard case .integer(let wide) = try value(key), let value = Value(exactly: wide) else {
            throw decoder.giveUp()
        }
        return value
    }

    private func number<Value: LosslessStringConvertible>(_ key: Key) throws -> Value {
        guard let value = Value(try json(key)) else { throw decoder.giveUp() }
        return value
    }

    private func json(_ key: Key) throws -> String {
        switch try value(key) {
        case .string(let text): "\"\(text)\""
        case .integer(let value): String(value)
        case .number(let text): text
        case .bool(let value): String(value)
        case .null: "null"
        }
    }
}
