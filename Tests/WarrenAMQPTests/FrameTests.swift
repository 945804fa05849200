import CWarrenAMQP
import Foundation
import TestSupport
import Testing

@testable import WarrenAMQP

extension Seeded {
    fileprivate mutating func text() -> String {
        chance(50) ? pick(["", "a", "grüß", "🐇"]) : bytes(0...40).withUnsafeBytes(WireText.decode)
    }

    fileprivate mutating func table(depth: Int) -> FieldTable {
        FieldTable((0..<int(0...5)).map { _ in .init(text(), value(depth: depth + 1)) })
    }

    fileprivate mutating func value(depth: Int) -> FieldValue {
        let bits = next()
        if depth < 4, chance(25) {
            return chance(50)
                ? .table(table(depth: depth)) : .array((0..<int(0...4)).map { _ in value(depth: depth + 1) })
        }
        return pick([
            .void, .bool(bits & 1 == 1), .int8(.init(truncatingIfNeeded: bits)),
            .uint8(.init(truncatingIfNeeded: bits)),
            .int16(.init(truncatingIfNeeded: bits)), .uint16(.init(truncatingIfNeeded: bits)),
            .int32(.init(truncatingIfNeeded: bits)), .uint32(.init(truncatingIfNeeded: bits)),
            .int64(.init(truncatingIfNeeded: bits)), .uint64(bits), .float(Float(bits) / 7),
            .double(Double(bits) / -7),
            .decimal(scale: 2, digits: .init(truncatingIfNeeded: bits)), .string(text()),
            .bytes(Data(bytes(0...9))),
            .timestamp(bits),
        ])
    }
}

struct FrameTests {
    /// Writes a publish, and reads it back as a connection would.
    private func roundTrip(_ envelope: Envelope) throws -> Envelope? {
        let writer = FrameWriter(frameSize: 65536, bodyFragmentSize: 100)
        try writer.publish(Publication(token: 1, exchange: "", routingKey: "q", envelope: envelope), on: 1)
        var bytes: [UInt8] = []
        while !writer.isEmpty {
            try writer.flush { pending in
                bytes += pending.prefix(77)
                return min(pending.count, 77)
            }
        }
        let state = amqp_new_connection()
        defer { amqp_destroy_connection(state) }
        var assembler = MessageAssembler()
        assembler.begin(.get(tag: 1, isRedelivered: false))
        while !bytes.isEmpty {
            var frame = amqp_frame_t()
            let size = bytes.withUnsafeMutableBytes {
                amqp_handle_input(state, amqp_bytes_t(len: $0.count, bytes: $0.baseAddress), &frame)
            }
            try #require(size > 0)
            bytes.removeFirst(Int(size))
            if frame.frame_type != AMQP_FRAME_METHOD, let (_, envelope) = try assembler.add(frame) {
                return envelope
            }
        }
        return nil
    }

    @Test(arguments: 0..<200) func anyMessageSurvivesTheWire(seed: Int) throws {
        var random = Seeded(seed)
        var envelope = Envelope(
            body: Data(random.bytes(random.pick([0...0, 100...100, 200...200, 0...500]))))
        envelope.headers = random.table(depth: 0)
        for property: WritableKeyPath<Envelope, String?> in [
            \.contentType, \.contentEncoding, \.correlationID, \.replyTo, \.expiration, \.messageID, \.type,
            \.userID, \.appID, \.clusterID,
        ] where random.chance(50) {
            envelope[keyPath: property] = random.text()
        }
        if random.chance(50) {
            (envelope.priority, envelope.deliveryMode, envelope.timestamp) = (9, 2, random.next())
        }
        #expect(envelope.flaw == nil)
        #expect(try roundTrip(envelope) == envelope)
    }

    @Test(arguments: 0..<100) func theSizeOfATableIsWhatTheLibraryWrites(seed: Int) {
        var random = Seeded(seed)
        let (table, arena) = (random.table(depth: 0), Arena())
        var (native, offset, buffer) = (arena.table(table), 0, [UInt8](repeating: 0, count: 1 << 16))
        _ = buffer.withUnsafeMutableBytes {
            amqp_encode_table(amqp_bytes_t(len: $0.count, bytes: $0.baseAddress), &native, &offset)
        }
        withExtendedLifetime(arena) { #expect(offset == table.encodedSize) }
    }

    @Test(arguments: 0..<20) func anyBytesSurviveAsText(seed: Int) {
        var random = Seeded(seed)
        for bytes in [Array("\u{10FF80}".utf8)] + (0..<100).map({ _ in random.bytes(0...6) }) {
            #expect(WireText.withBytes(of: bytes.withUnsafeBytes(WireText.decode)) { Array($0) } == bytes)
        }
    }

    @Test func deepNestingIsCut() throws {
        var envelope = Envelope()
        envelope.headers["deep"] = (0..<100).reduce(FieldValue.void) { inner, _ in .array([inner]) }
        #expect(envelope.flaw?.contains("nested") == true)
        #expect(try #require(try roundTrip(envelope)).flaw == nil)
    }

    @Test func findsWhatWouldRuinAConnection() {
        func flaw(_ change: (inout Envelope) -> Void) -> String {
            var envelope = Envelope()
            change(&envelope)
            return envelope.flaw ?? "none"
        }
        let long = String(repeating: "é", count: 128)
        #expect(flaw { $0.messageID = long }.contains("id is longer"))
        #expect(flaw { $0.messageID = String(long.dropFirst()) + "e" } == "none")
        #expect(flaw { $0.headers["a"] = .table([long: .void]) }.contains("name longer"))
        #expect(flaw { $0.headers["a"] = .array([.double(.nan)]) }.contains("finite"))
        #expect(flaw { $0.headers["a"] = .bytes(Data(count: 100_000)) }.contains("96 KiB"))
    }
}
