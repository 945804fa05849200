/// The grammar of JSON. Foundation's parsers can neither read a stream nor say where a value's text is.
extension TextScanner {
    package static let deepestJSON = 512

    /// Moves past one value, and returns its place in `consumed`. It does not recurse, so any `levels` is safe.
    ///
    /// `nonFinite` allows Python's `NaN` and `Infinity`. `advice` ends the error if no value begins here.
    @discardableResult
    package mutating func readJSON(levels: Int = deepestJSON, nonFinite: Bool = false, advice: String = "")
        throws -> Range<Int>
    {
        try skipBlanks()
        var (start, ends) = (consumed.count, [Unicode.Scalar]())
        repeat {
            if ends.last == "}" { try readName() }
            try skipBlanks()
            let advice = ends.isEmpty ? advice : ""
            switch try peek().map(Unicode.Scalar.init) {
            case let first? where first == "{" || first == "[":
                guard ends.count < levels else {
                    throw error("values are nested more than \(Self.deepestJSON) deep")
                }
                ends.append(first == "{" ? "}" : "]")
                if try opens(until: ends[ends.count - 1]) { continue }
                ends.removeLast()
            case "\"": try readString()
            case "t": try readWord("true", advice)
            case "f": try readWord("false", advice)
            case "n": try readWord("null", advice)
            case "N" where nonFinite: try readWord("NaN")
            case "I" where nonFinite: try readWord("Infinity")
            case "-", ("0"..."9")?: try readNumber(nonFinite: nonFinite)
            default: throw try unexpected("a JSON value", advice)
            }
            while let end = ends.last, try !continues(until: end) { ends.removeLast() }
        } while !ends.isEmpty
        return start..<consumed.count
    }

    /// Moves past the bracket that `peek` returned, and returns whether a part follows.
    package mutating func opens(until end: Unicode.Scalar) throws -> Bool {
        advance()
        try skipBlanks()
        return try !take(end)
    }

    /// Moves past what follows a part of an array or object, and returns whether there is another.
    package mutating func continues(until end: Unicode.Scalar) throws -> Bool {
        try skipBlanks()
        if try take(",") { return true }
        guard try take(end) else { throw try unexpected("',' or '\(end)'") }
        return false
    }

    /// Moves past a member's name and its colon, and returns the name's place in `consumed`.
    @discardableResult
    mutating func readName() throws -> Range<Int> {
        try skipBlanks()
        guard try peek() == UInt8(ascii: "\"") else { throw try unexpected("a name in double quotes") }
        let start = consumed.count
        try readString()
        let end = consumed.count
        try skipBlanks()
        guard try take(":") else { throw try unexpected("':'") }
        return start..<end
    }

    private mutating func readString() throws {
        advance()
        while true {
            skipPlainText()
            guard let byte = try peek(), byte >= 0x20 else {
                throw try unexpected("the string's closing quote")
            }
            if try take("\"") { return }
            if byte >= 0x80 { try readScalar() } else if try take("\\") { try readEscape() }
        }
    }

    private mutating func readEscape() throws {
        let isCode = try take("u")
        let allowed = isCode ? "0123456789abcdefABCDEF" : "\"\\/bfnrt"
        for _ in 0..<(isCode ? 4 : 1) {
            guard let byte = try peek(), allowed.utf8.contains(byte) else {
                throw try unexpected(
                    isCode ? "four hex digits after \\u" : "an escape such as \\n, or \\\\ for a backslash")
            }
            advance()
        }
    }

    private mutating func readNumber(nonFinite: Bool) throws {
        if try take("-") && nonFinite && peek() == UInt8(ascii: "I") { return try readWord("Infinity") }
        if try !take("0") { try readDigits() }
        if try take(".") { try readDigits() }
        if try take("e") || take("E") {
            _ = try take("+") || take("-")
            try readDigits()
        }
    }

    private mutating func readDigits() throws {
        guard try peek()?.isDigit == true else { throw try unexpected("a digit") }
        while try peek()?.isDigit == true { advance() }
    }

    private mutating func readWord(_ word: String, _ advice: String = "") throws {
        for scalar in word.unicodeScalars where try !take(scalar) { throw try unexpected(word, advice) }
    }
}
