import Foundation
import TestSupport
import Testing
import WarrenSupport

@testable import WarrenProcess

struct ProgramLineTests {
    @Test func noMemberOfACallOrAFollowUpIsDroppedInSilence() throws {
        func flaw(_ members: String) throws -> String? {
            switch try ProgramLine(parsing: Data(#"{"run": 1, \#(members)}"#.utf8)) {
            case .call(_, _, let call): call.flaw
            case .answer(_, .failure(let error)): "\(error)"
            default: nil
            }
        }
        #expect(
            try flaw(#""call": 1, "op": "cancel", "queue": "q", "key": null"#) == "the filter 'key' is null")
        #expect(try flaw(#""call": 1, "op": "retry", "queue": "q", "name": "x""#) == "'name' is no filter")
        #expect(
            try flaw(#""call": 1, "op": "checkpoint", "value": {"page": 3}"#)?.hasPrefix("'value' must be")
                == true)
        #expect(try flaw(#""call": 1, "op": "list", "after": null, "newer": 1"#) == nil)
        #expect(
            try flaw(#""outcome": "succeeded", "follow_ups": [{"debounce_ms": 5}]"#)?.hasSuffix(
                "need a unique key") == true)
    }

    @Test func linesAreTheSameHoweverTheBytesAreCut() throws {
        for seed in 0..<200 {
            var random = Seeded(seed)
            let bytes =
                (0..<random.int(0...60)).map { _ in random.pick(Array("ab \r\n\n".utf8)) } + [.lineFeed]
            var (buffer, lines, rest) = (LineBuffer(), [Data](), bytes[...])
            while !rest.isEmpty {
                let chunk = rest.prefix(random.int(1...9))
                try chunk.withUnsafeBytes { try buffer.add($0) { lines.append($0) } }
                rest = rest.dropFirst(chunk.count)
            }
            #expect(
                lines
                    == bytes.split(separator: .lineFeed).filter { !$0.allSatisfy(\.isBlank) }.map { Data($0) }
            )
        }
    }
}
