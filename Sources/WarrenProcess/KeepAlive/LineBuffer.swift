import Foundation
import WarrenSupport

/// Cuts a stream of bytes into its lines that are not blank.
struct LineBuffer {
    /// Room for the largest reply in base64, and for follow-ups.
    static let longest = 64 << 20

    private var unfinished = Data()

    /// Calls `body` with each line that `bytes` completes.
    mutating func add(_ bytes: UnsafeRawBufferPointer, _ body: (Data) throws(ProtocolError) -> Void)
        throws(ProtocolError)
    {
        for (index, piece) in bytes.split(separator: .lineFeed, omittingEmptySubsequences: false).enumerated()
        {
            if index > 0 {
                let line = exchange(&unfinished, with: Data())
                if !line.allSatisfy(\.isBlank) { try body(line) }
            }
            guard unfinished.count + piece.count <= Self.longest else {
                throw ProtocolError("a line is longer than 64 MiB")
            }
            unfinished.append(contentsOf: UnsafeRawBufferPointer(rebasing: piece))
        }
    }
}
