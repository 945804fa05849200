import Foundation
import WarrenSupport

/// Splits input into the bodies of jobs.
protocol JobReader {
    /// The next body, as soon as it is whole, or `nil` at the end.
    mutating func next() throws -> Data?
}

extension TextScanner {
    /// Its errors name the input, and the place in it.
    init(name: String, at position: Position = (1, 1), source: @escaping Source) {
        self.init(at: position, source: source) {
            Failure.failed("\(name), line \($0.line), column \($0.column): \($1)")
        }
    }
}

/// A job for each line that is not blank, without its line ending.
struct LineReader: JobReader {
    var scanner: TextScanner
    /// The number of the line that was returned last.
    var line = 0

    mutating func next() throws -> Data? {
        while try scanner.peek() != nil {
            scanner.consumed.removeAll(keepingCapacity: true)
            while try scanner.skipByteOrderMark() {}
            while let byte = try scanner.peek(), byte != .lineFeed, byte != .carriageReturn {
                if byte == 0 {
                    throw scanner.error("this is not text; save the file as UTF-8\(scanner.adviceOnBinary)")
                }
                if byte < 0x80 { scanner.advance() } else { try scanner.readScalar() }
                scanner.skipPlainText()
            }
            let text = Data(scanner.consumed)
            line = scanner.position.line
            if try scanner.peek() != nil { scanner.advance() }
            if !text.allSatisfy(\.isBlank) { return text }
        }
        return nil
    }
}

/// One job of all the bytes.
struct RawReader: JobReader {
    let name: String
    var source: TextScanner.Source?

    mutating func next() throws -> Data? {
        guard let source = source.take() else { return nil }
        var body = Data()
        while case let bytes = try source(), !bytes.isEmpty {
            body.append(contentsOf: bytes)
            guard body.count <= TextScanner.largestJob else {
                throw Failure.failed("\(name) is larger than 128 MiB")
            }
        }
        return body
    }
}
