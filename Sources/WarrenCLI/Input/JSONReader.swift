import Foundation
import WarrenSupport

/// A job for each value in a stream of JSON, and for each element of an array of objects.
///
/// It checks the grammar and keeps each value's text as it stands. Foundation's parsers can do neither
/// for a stream.
struct JSONReader: JobReader {
    static let deepest = 512
    /// An array is held back until it is known to have only objects, but no more of it than this.
    static let longestLookahead = 4 << 20

    private var scanner: TextScanner
    /// The places in `scanner.consumed` of the elements that are ready to be returned.
    private var elements: ArraySlice<Range<Int>> = []
    private var isInsideArray = false

    init(scanner: TextScanner) {
        self.scanner = scanner
    }

    mutating func next() throws -> Data? {
        while true {
            if let element = elements.popFirst() { return Data(scanner.consumed[element]) }
            if isInsideArray {
                try readLaterElement()
                continue
            }
            try skipToValue()
            guard let first = try scanner.peek() else { return nil }
            if first == UInt8(ascii: "[") {
                if try readOuterArray() { continue }
            } else {
                try readValue(depth: 0)
                if !"{\"".utf8.contains(first), let byte = try scanner.peek(), !byte.isBlank {
                    throw try unexpected("the end of the value", isOuter: true)
                }
            }
            return Data(scanner.consumed)
        }
    }

    /// Reads one value whole, after which there may be nothing but a comment.
    mutating func onlyValue() throws -> Data {
        try readValue(depth: 1)
        let value = Data(scanner.consumed)
        try skipBlanks()
        guard try scanner.peek() == nil || take("#") else { throw try unexpected("the end of the line") }
        return value
    }

    // MARK: The outermost level

    private mutating func skipToValue() throws {
        while true {
            scanner.consumed.removeAll(keepingCapacity: true)
            if try scanner.peek()?.isBlank == true {
                scanner.advance()
            } else if try !scanner.skipByteOrderMark() {
                return
            }
        }
    }

    /// Returns whether the array stands for its elements, which are then in `elements`.
    private mutating func readOuterArray() throws -> Bool {
        scanner.advance()
        var objects: [Range<Int>]? = []
        try skipBlanks()
        var hasMore = try !take("]")
        while hasMore {
            try skipBlanks()
            let start = scanner.consumed.count
            if try scanner.peek() != UInt8(ascii: "{") { objects = nil }
            try readValue(depth: 1)
            objects?.append(start..<scanner.consumed.count)
            isInsideArray = objects != nil && scanner.consumed.count > Self.longestLookahead
            hasMore = try !isInsideArray && continues(until: "]")
        }
        elements = objects?[...] ?? []
        return objects != nil
    }

    private mutating func readLaterElement() throws {
        scanner.consumed.removeAll(keepingCapacity: true)
        isInsideArray = try continues(until: "]")
        guard isInsideArray else { return }
        try skipBlanks()
        guard try scanner.peek() == UInt8(ascii: "{") else {
            throw try unexpected("an object, as in the first 4 MiB of this array")
        }
        let start = scanner.consumed.count
        try readValue(depth: 1)
        elements = [start..<scanner.consumed.count]
    }

    // MARK: The grammar

    private mutating func readValue(depth: Int) throws {
        try skipBlanks()
        switch try scanner.peek() {
        case UInt8(ascii: "{"), UInt8(ascii: "["):
            guard depth < Self.deepest else {
                throw scanner.error("values are nested more than \(Self.deepest) deep")
            }
            let isObject = try take("{") || !take("[")
            let end: Unicode.Scalar = isObject ? "}" : "]"
            try skipBlanks()
            if try take(end) { return }
            repeat {
                if isObject { try readName() }
                try readValue(depth: depth + 1)
            } while try continues(until: end)
        case UInt8(ascii: "\""): try readString()
        case UInt8(ascii: "t"): try readWord("true", isOuter: depth == 0)
        case UInt8(ascii: "f"): try readWord("false", isOuter: depth == 0)
        case UInt8(ascii: "n"): try readWord("null", isOuter: depth == 0)
        case let byte? where byte.isDigit || byte == UInt8(ascii: "-"): try readNumber()
        default: throw try unexpected("a JSON value", isOuter: depth == 0)
        }
    }

    private mutating func continues(until end: Unicode.Scalar) throws -> Bool {
        try skipBlanks()
        if try take(",") { return true }
        guard try take(end) else { throw try unexpected("',' or '\(end)'") }
        return false
    }

    private mutating func readName() throws {
        try skipBlanks()
        guard try scanner.peek() == UInt8(ascii: "\"") else {
            throw try unexpected("a name in double quotes")
        }
        try readString()
        try skipBlanks()
        guard try take(":") else { throw try unexpected("':'") }
    }

    private mutating func readString() throws {
        scanner.advance()
        while true {
            scanner.skipPlainText()
            guard let byte = try scanner.peek(), byte >= 0x20 else {
                throw try unexpected("the string's closing quote")
            }
            if byte >= 0x80 {
                try scanner.readScalar()
            } else if try take("\"") {
                return
            } else if try take("\\") {
                try readEscape()
            }
        }
    }

    private mutating func readEscape() throws {
        let isCode = try take("u")
        let allowed = isCode ? "0123456789abcdefABCDEF" : "\"\\/bfnrt"
        for _ in 0..<(isCode ? 4 : 1) {
            guard let byte = try scanner.peek(), allowed.utf8.contains(byte) else {
                throw try unexpected(
                    isCode ? "four hex digits after \\u" : "an escape such as \\n, or \\\\ for a backslash")
            }
            scanner.advance()
        }
    }

    private mutating func readNumber() throws {
        _ = try take("-")
        if try !take("0") { try readDigits() }
        if try take(".") { try readDigits() }
        if try take("e") || take("E") {
            _ = try take("+") || take("-")
            try readDigits()
        }
    }

    private mutating func readDigits() throws {
        guard try scanner.peek()?.isDigit == true else { throw try unexpected("a digit") }
        while try scanner.peek()?.isDigit == true { scanner.advance() }
    }

    private mutating func readWord(_ word: String, isOuter: Bool) throws {
        for scalar in word.unicodeScalars where try !take(scalar) {
            throw try unexpected(word, isOuter: isOuter)
        }
    }

    private mutating func skipBlanks() throws {
        while try scanner.peek()?.isBlank == true { scanner.advance() }
    }

    private mutating func take(_ character: Unicode.Scalar) throws -> Bool {
        guard try scanner.peek() == UInt8(ascii: character) else { return false }
        scanner.advance()
        return true
    }

    private mutating func unexpected(_ expected: String, isOuter: Bool = false) throws -> Failure {
        let position = scanner.position
        let found =
            switch try scanner.peek() {
            case nil: "the end of the input"
            case .lineFeed?, .carriageReturn?: "the end of the line"
            case let byte?: "'\(byte < 0x80 ? Unicode.Scalar(byte) : try scanner.readScalar())'"
            }
        let advice = isOuter ? "; for lines of plain text, use --lines" : ""
        return scanner.error("expected \(expected), found \(found)\(advice)", at: position)
    }
}
