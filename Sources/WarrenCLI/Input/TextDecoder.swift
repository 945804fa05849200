/// Turns a stream of UTF-8 or UTF-16, with or without a byte order mark, into UTF-8 without one.
struct TextDecoder {
    struct Flaw: Error {
        let reason: String
    }

    private enum Encoding {
        case utf8
        case utf16(isBigEndian: Bool)
    }

    private let source: TextScanner.Source
    private var encoding: Encoding?
    private var pending: [UInt8] = []
    private var hasEnded = false

    init(source: @escaping TextScanner.Source) {
        self.source = source
    }

    /// Empty only at the end.
    mutating func read() throws -> [UInt8] {
        while true {
            if encoding == nil { encoding = try detect() }
            let text = try convert()
            if !text.isEmpty || hasEnded { return text }
            let bytes = try source()
            pending = pending.isEmpty ? bytes : pending + bytes
            hasEnded = bytes.isEmpty
        }
    }

    /// Returns `nil` until there are enough bytes to tell. Two are, unless they could begin a mark.
    private mutating func detect() throws -> Encoding? {
        let needed =
            pending.first.map { $0 == 0 || $0 >= 0xEF } == true || pending.dropFirst().first == 0 ? 4 : 2
        guard hasEnded || pending.count >= needed else { return nil }
        let unreadable: [([UInt8], String)] = [
            ([0xFF, 0xFE, 0, 0], "UTF-32"), ([0, 0, 0xFE, 0xFF], "UTF-32"),
            ([0x1F, 0x8B], "compressed with gzip"),
        ]
        if let (_, kind) = unreadable.first(where: { pending.starts(with: $0.0) }) {
            throw Flaw(reason: "this is \(kind), and must be plain UTF-8 or UTF-16")
        }
        let marks: [([UInt8], Encoding)] = [
            ([0xEF, 0xBB, 0xBF], .utf8), ([0xFF, 0xFE], .utf16(isBigEndian: false)),
            ([0xFE, 0xFF], .utf16(isBigEndian: true)),
        ]
        if let (mark, encoding) = marks.first(where: { pending.starts(with: $0.0) }) {
            pending.removeFirst(mark.count)
            return encoding
        }
        // Text has no NULs, but UTF-16 has one in each ASCII character.
        guard pending.count >= 2, (pending[0] == 0) != (pending[1] == 0) else { return .utf8 }
        return .utf16(isBigEndian: pending[0] == 0)
    }

    /// Converts what it can of `pending`. A flaw is thrown only once the text before it has been returned.
    private mutating func convert() throws -> [UInt8] {
        guard case .utf16(let isBigEndian) = encoding else {
            guard encoding != nil else { return [] }
            defer { pending = [] }
            return pending
        }
        func unit(at index: Int) -> UInt32? {
            guard index + 1 < pending.count else { return nil }
            return UInt32(pending[index + (isBigEndian ? 0 : 1)]) << 8
                | UInt32(pending[index + (isBigEndian ? 1 : 0)])
        }
        var text: [UInt8] = []
        var index = 0
        while var value = unit(at: index) {
            let isPair = (0xD800..<0xDC00).contains(value)
            if isPair, let low = unit(at: index + 2), (0xDC00..<0xE000).contains(low) {
                value = 0x10000 + (value - 0xD800) << 10 + (low - 0xDC00)
            }
            guard let scalar = Unicode.Scalar(value) else { break }
            UTF8.encode(scalar) { text.append($0) }
            index += isPair ? 4 : 2
        }
        pending.removeFirst(index)
        if text.isEmpty, pending.count >= 4 || (hasEnded && !pending.isEmpty) {
            throw Flaw(reason: "this is broken UTF-16")
        }
        return text
    }
}
