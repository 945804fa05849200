/// A JSON object whose values are all strings without escapes, numbers, booleans or null. Most jobs are one.
///
/// Anything else, and anything in doubt, is not read here but left to Foundation.
struct FlatObject {
    enum Value {
        case string(String)
        case integer(Int)
        case number(String)
        case bool(Bool)
        case null
    }

    private static let mostMembers = 32

    private(set) var members: [(name: String, value: Value)] = []

    init?(_ bytes: UnsafeRawBufferPointer) {
        var scanner = Scanner(bytes: bytes)
        guard scanner.take("{") else { return nil }
        members.reserveCapacity(4)
        if !scanner.take("}") {
            repeat {
                guard members.count < Self.mostMembers, let name = scanner.string(), self[name] == nil,
                    scanner.take(":"),
                    let value = scanner.value()
                else { return nil }
                members.append((name, value))
            } while scanner.take(",")
            guard scanner.take("}") else { return nil }
        }
        guard scanner.peek() == nil else { return nil }
    }

    subscript(name: String) -> Value? {
        for index in members.indices where members[index].name == name { return members[index].value }
        return nil
    }
}

/// It lives only as long as the bytes that it reads.
private struct Scanner {
    let bytes: UnsafeRawBufferPointer
    var index = 0

    /// The next byte that is not blank.
    mutating func peek() -> UInt8? {
        while index < bytes.count {
            switch bytes[index] {
            case 0x20, 0x09, 0x0A, 0x0D: index += 1
            case let byte: return byte
            }
        }
        return nil
    }

    @inline(__always)
    mutating func take(_ word: StaticString) -> Bool {
        let count = word.utf8CodeUnitCount
        guard peek() != nil, bytes.count - index >= count,
            (0..<count).allSatisfy({ bytes[index + $0] == word.utf8Start[$0] })
        else { return false }
        index += count
        return true
    }

    mutating func value() -> FlatObject.Value? {
        switch peek() {
        case UInt8(ascii: "\""): string().map { .string($0) }
        case UInt8(ascii: "t"): take("true") ? .bool(true) : nil
        case UInt8(ascii: "f"): take("false") ? .bool(false) : nil
        case UInt8(ascii: "n"): take("null") ? .null : nil
        default: number()
        }
    }

    mutating func string() -> String? {
        guard take("\"") else { return nil }
        let start = index
        var isASCII = true
        while index < bytes.count {
            if skipPlainWord() { continue }
            let byte = bytes[index]
            index += 1
            guard byte >= 0x20, byte != UInt8(ascii: "\\") else { return nil }
            if byte >= 0x80 { isASCII = false }
            guard byte == UInt8(ascii: "\"") else { continue }
            let text = UnsafeRawBufferPointer(rebasing: bytes[start..<index - 1])
            return isASCII ? String(decoding: text, as: UTF8.self) : String(validating: text, as: UTF8.self)
        }
        return nil
    }

    /// Moves past the next eight bytes if all are printable ASCII other than `"` and `\`.
    private mutating func skipPlainWord() -> Bool {
        guard bytes.count - index >= 8 else { return false }
        let (word, ones) = (bytes.loadUnaligned(fromByteOffset: index, as: UInt64.self), UInt64.max / 255)
        // Subtracting sets the top bit of a byte that is below 0x20, or that the XOR has made zero.
        let marks =
            word | (word &- ones * 0x20) | ((word ^ (ones * 0x22)) &- ones) | ((word ^ (ones * 0x5C)) &- ones)
        guard marks & (ones * 0x80) == 0 else { return false }
        index += 8
        return true
    }

    /// Up to 18 digits before and after the point, and no exponent.
    private mutating func number() -> FlatObject.Value? {
        let start = index
        let isNegative = take("-")
        let first = index
        guard let whole = digits(), bytes[first] != UInt8(ascii: "0") || index == first + 1 else {
            return nil
        }
        guard index < bytes.count, bytes[index] == UInt8(ascii: ".") else {
            return isNegative && whole == 0 ? nil : .integer(isNegative ? -whole : whole)
        }
        index += 1
        return digits().map { _ in .number(String(decoding: bytes[start..<index], as: UTF8.self)) }
    }

    private mutating func digits() -> Int? {
        var (value, count) = (0, 0)
        while index < bytes.count, case let digit = bytes[index] &- UInt8(ascii: "0"), digit < 10 {
            guard count < 18 else { return nil }
            (value, count, index) = (value * 10 + Int(digit), count + 1, index + 1)
        }
        return count == 0 ? nil : value
    }
}
