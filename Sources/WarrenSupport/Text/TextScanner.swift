/// Reads text a byte at a time as UTF-8, whatever an editor saved it as, and knows its line and column.
package struct TextScanner {
    package typealias Source = TextDecoder.Source
    /// Both count from 1, and the column is in Unicode scalars.
    package typealias Position = (line: Int, column: Int)

    /// The most that one job of the input may take.
    package static let largestJob = 128 << 20

    /// The bytes consumed since the caller last emptied this.
    package var consumed: [UInt8] = []
    package private(set) var position: Position
    /// What else to do with input that is not text, as the end of a sentence.
    package var adviceOnBinary = ""

    private let makeError: (Position, _ reason: String) -> any Error
    private var decoder: TextDecoder
    private var buffer: [UInt8] = []
    private var offset = 0
    private var followsReturn = false

    package init(
        at position: Position, source: @escaping Source, error: @escaping (Position, String) -> any Error
    ) {
        (self.position, decoder, makeError) = (position, TextDecoder(source: source), error)
    }

    /// Reads bytes that must be UTF-8 as they stand.
    init(utf8: some Sequence<UInt8>) {
        self.init(at: (1, 1), source: { [] }, error: { TextDecoder.Flaw(reason: $1) })
        buffer = Array(utf8)
        consumed.reserveCapacity(buffer.count)
    }

    /// The next byte, or `nil` at the end.
    @inline(__always)
    package mutating func peek() throws -> UInt8? {
        if offset == buffer.count { try refill() }
        return offset < buffer.count ? buffer[offset] : nil
    }

    /// Moves past the ASCII byte that `peek` returned.
    @inline(__always)
    package mutating func advance() {
        let byte = buffer[offset]
        consumed.append(byte)
        offset += 1
        if byte == .carriageReturn || byte == .lineFeed {
            if byte == .carriageReturn || !followsReturn { position = (position.line + 1, 1) }
        } else {
            position.column += 1
        }
        followsReturn = byte == .carriageReturn
    }

    /// Moves past this ASCII character if it is next, and returns whether it was.
    package mutating func take(_ character: Unicode.Scalar) throws -> Bool {
        guard try peek() == UInt8(ascii: character) else { return false }
        advance()
        return true
    }

    package mutating func skipBlanks() throws {
        while try peek()?.isBlank == true { advance() }
    }

    /// Moves past the buffered run of printable ASCII other than `"` and `\`, which is most of any input.
    package mutating func skipPlainText() {
        let run = buffer[offset...].prefix { $0 >= 0x20 && $0 < 0x80 && $0 != 0x22 && $0 != 0x5C }
        guard !run.isEmpty else { return }
        consumed += run
        offset += run.count
        position.column += run.count
        followsReturn = false
    }

    /// Moves past one character that is not ASCII, and returns it.
    @discardableResult
    package mutating func readScalar() throws -> Unicode.Scalar {
        let length = try peek().map { (~$0).leadingZeroBitCount } ?? 0
        let start = consumed.count
        while consumed.count - start < min(length, 4), let byte = try peek(), byte >= 0x80 {
            consumed.append(byte)
            offset += 1
        }
        var (utf8, bytes) = (UTF8(), consumed[start...].makeIterator())
        guard case .scalarValue(let scalar) = utf8.decode(&bytes) else {
            throw error("this is not UTF-8; save the file as UTF-8\(adviceOnBinary)")
        }
        position.column += 1
        followsReturn = false
        return scalar
    }

    /// Moves past a byte order mark, and returns whether there was one. Joining files leaves them between jobs.
    package mutating func skipByteOrderMark() throws -> Bool {
        guard try peek() ?? 0 >= 0x80 else { return false }
        let mark = ByteOrderMark.utf8.bytes
        while buffer.count - offset < mark.count, case let more = try read(), !more.isEmpty { buffer += more }
        guard buffer[offset...].starts(with: mark) else { return false }
        offset += mark.count
        return true
    }

    package func error(_ reason: String) -> any Error { makeError(position, reason) }

    /// An error that names what is next. `advice` ends its sentence.
    package mutating func unexpected(_ expected: String, _ advice: String = "") throws -> any Error {
        let place = position
        let found =
            switch try peek() {
            case nil: "the end of the input"
            case .lineFeed?, .carriageReturn?: "the end of the line"
            case let byte?: "'\(byte < 0x80 ? Unicode.Scalar(byte) : try readScalar())'"
            }
        return makeError(place, "expected \(expected), found \(found)\(advice)")
    }

    private mutating func refill() throws {
        guard consumed.count <= Self.largestJob else { throw error("a job is larger than 128 MiB") }
        (buffer, offset) = (try read(), 0)
    }

    private mutating func read() throws -> [UInt8] {
        do {
            return try decoder.read()
        } catch let flaw as TextDecoder.Flaw {
            throw error(flaw.reason)
        }
    }
}
