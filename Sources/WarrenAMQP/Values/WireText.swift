/// Converts between AMQP strings, which may hold any bytes, and Swift strings, without loss.
///
/// In text that is not UTF-8, each byte above 0x7F becomes one scalar at the end of the last private-use
/// plane, and turns back into that byte when the text is sent.
package enum WireText {
    private static let escapes: ClosedRange<UInt32> = 0x10_FF80...0x10_FFFF
    private static let firstByteOfEscape: UInt8 = 0xF4

    package static func decode(_ bytes: UnsafeRawBufferPointer) -> String {
        if bytes.allSatisfy({ $0 < 0x80 }) { return String(decoding: bytes, as: UTF8.self) }
        if let text = String(validating: bytes, as: UTF8.self), !hasEscapes(text) { return text }
        let scalars = bytes.compactMap { Unicode.Scalar($0 < 0x80 ? UInt32($0) : 0x10_FF00 + UInt32($0)) }
        return String(String.UnicodeScalarView(scalars))
    }

    package static func withBytes<Result>(
        of text: String, _ body: (UnsafeRawBufferPointer) -> Result
    ) -> Result {
        var text = text
        guard hasEscapes(text) else { return text.withUTF8 { body(UnsafeRawBufferPointer($0)) } }
        let bytes = text.unicodeScalars.flatMap {
            escapes.contains($0.value) ? [UInt8(truncatingIfNeeded: $0.value)] : Array($0.utf8)
        }
        return bytes.withUnsafeBytes(body)
    }

    package static func size(of text: String) -> Int {
        withBytes(of: text) { $0.count }
    }

    private static func hasEscapes(_ text: String) -> Bool {
        var text = text
        return text.withUTF8 { $0.contains(firstByteOfEscape) }
            && text.unicodeScalars.contains { escapes.contains($0.value) }
    }
}
