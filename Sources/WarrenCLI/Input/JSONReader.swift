import Foundation
import WarrenSupport

/// A job for each value in a stream of JSON, and for each element of an array of objects. Its text stays as it is.
struct JSONReader: JobReader {
    /// An array is held back until it is known to have only objects, but no more of it than this.
    static let longestLookahead = 4 << 20
    private static let advice = "; for lines of plain text, use --lines"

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
                try scanner.readJSON(advice: Self.advice)
                if !"{\"".utf8.contains(first), let byte = try scanner.peek(), !byte.isBlank {
                    throw try scanner.unexpected("the end of the value", Self.advice)
                }
            }
            return Data(scanner.consumed)
        }
    }

    /// Reads one value whole, after which there may be nothing but a comment.
    mutating func onlyValue() throws -> Data {
        try scanner.readJSON()
        let value = Data(scanner.consumed)
        try scanner.skipBlanks()
        guard try scanner.peek() == nil || scanner.take("#") else {
            throw try scanner.unexpected("the end of the line")
        }
        return value
    }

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
        var objects: [Range<Int>]? = []
        var hasMore = try scanner.opens(until: "]")
        while hasMore {
            try scanner.skipBlanks()
            if try scanner.peek() != UInt8(ascii: "{") { objects = nil }
            let element = try scanner.readJSON(levels: TextScanner.deepestJSON - 1)
            objects?.append(element)
            isInsideArray = objects != nil && scanner.consumed.count > Self.longestLookahead
            hasMore = try !isInsideArray && scanner.continues(until: "]")
        }
        elements = objects?[...] ?? []
        return objects != nil
    }

    private mutating func readLaterElement() throws {
        scanner.consumed.removeAll(keepingCapacity: true)
        isInsideArray = try scanner.continues(until: "]")
        guard isInsideArray else { return }
        try scanner.skipBlanks()
        guard try scanner.peek() == UInt8(ascii: "{") else {
            throw try scanner.unexpected("an object, as in the first 4 MiB of this array")
        }
        elements = [try scanner.readJSON(levels: TextScanner.deepestJSON - 1)]
    }
}
