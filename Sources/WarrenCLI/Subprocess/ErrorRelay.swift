import Foundation
import WarrenAMQP

/// Passes a program's standard error on to ours, and keeps its end for the job's error.
struct ErrorRelay {
    private static let kept = 1000

    /// `nil` once every writer has closed it.
    private(set) var descriptor: Descriptor?
    private var tail: [UInt8] = []

    init(_ descriptor: Descriptor) {
        descriptor.makeNonBlocking()
        self.descriptor = descriptor
    }

    /// Passes on what one read gives, and returns whether that was anything.
    @discardableResult
    mutating func relay() -> Bool {
        withUnsafeTemporaryAllocation(byteCount: 1 << 16, alignment: 1) { buffer in
            guard let count = try? descriptor?.read(into: buffer) else { return false }
            if count == 0 { descriptor = nil }
            let bytes = UnsafeRawBufferPointer(rebasing: buffer[..<count])
            Console.write(bytes, to: STDERR_FILENO)
            tail = Array((tail + bytes.suffix(Self.kept)).suffix(Self.kept))
            return count > 0
        }
    }

    /// Returns the last words of a program that has ended.
    mutating func finish() -> String {
        // A full pipe takes at most 16 reads. More than that is a grandchild's.
        for _ in 0..<16 where !relay() { break }
        if let descriptor { Self.keepRelaying(descriptor) }
        return String(decoding: tail, as: UTF8.self).trimmingCharacters(in: .whitespacesAndNewlines)
    }

    /// Closing the pipe would kill a grandchild that the program left running, at its next write.
    private static func keepRelaying(_ descriptor: Descriptor) {
        let source = DispatchSource.makeReadSource(fileDescriptor: descriptor.number, queue: leftovers)
        var relay = ErrorRelay(descriptor)
        source.setEventHandler { if !relay.relay(), relay.descriptor == nil { source.cancel() } }
        source.setCancelHandler { withExtendedLifetime(descriptor) {} }
        source.activate()
    }

    private static let leftovers = DispatchQueue(label: "warren.leftover-errors")
}
