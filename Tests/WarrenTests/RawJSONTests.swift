import Foundation
import TestSupport
import Testing
import WarrenSupport

@testable import Warren

struct RawJSONTests {
    private func value(_ random: inout Seeded, depth: Int) -> RawJSON {
        let count = random.int(0...3)
        switch random.int(depth < 3 ? 0...3 : 0...1) {
        case 0:
            return RawJSON(
                Data(
                    random.pick([
                        "1.0", "-0", "1e400", "NaN", "null", "123456789012345678901234567890123456789012",
                    ]).utf8))
        case 1: return RawJSON(encoding: text(&random))
        case 2: return RawJSON((0..<count).map { _ in value(&random, depth: depth + 1) })
        default:
            return RawJSON(
                Dictionary((0..<count).map { _ in (text(&random), value(&random, depth: depth + 1)) }) { $1 })
        }
    }

    private func text(_ random: inout Seeded) -> String {
        String((0..<random.int(0...5)).map { _ in random.pick(Array("\"\\,:[]{}é \n")) })
    }

    @Test func partsComeBackExactlyAsTheyWentIn() {
        for seed in 0..<300 {
            var random = Seeded(seed)
            let elements = (0..<random.int(0...4)).map { _ in value(&random, depth: 0) }
            let members = Dictionary(elements.map { (text(&random), $0) }) { $1 }
            #expect(
                RawJSON(elements).elements == elements && RawJSON(members).members == members, "seed \(seed)")
        }
    }

    @Test(arguments: [
        "", "[", "]", "[1,]", "[,]", "[1:2]", "[1],[2]", "[\"]", "[[1]", "[[1, ]]", "[a\\ ,1]", "{1:2}",
        "{\"a\"}",
        "{\"a\",1}",
        "{\"a\":1:2}",
    ])
    func aBrokenStructureHasNoParts(text: String) {
        let json = RawJSON(Data(text.utf8))
        #expect(json.elements == nil && json.members == nil)
    }

    @Test(arguments: [
        ("OK", #""OK""#), ("\n", #""""#), ("[NaN, -Infinity, 1.0]", "[NaN, -Infinity, 1.0]"),
        ("[1,]", #""[1,]""#), ("1NaN", #""1NaN""#), ("-NaN", #""-NaN""#),
    ])
    func outputThatIsLabelledAsJSONIsCheckedAllTheSame(body: String, value: String) {
        var message = Message(body: Data(body.utf8))
        message.contentType = "application/json"
        #expect(CeleryValue.value(of: message) == RawJSON(Data(value.utf8)))
    }

    @Test func onlyStrictJSONInUTF8IsValid() throws {
        for text in [" {\"é🐇\": [-0.5e+3, null, \"\\u00e9\"]}\n", "1", "[]"] {
            #expect(RawJSON(Data(text.utf8)).isValid, "\(text)")
        }
        for text in ["", "1 2", "01", "[NaN]", "{\"a\":[1,]}", "\u{FEFF}{}", "\"a\nb\"", "[tru]"] {
            #expect(!RawJSON(Data(text.utf8)).isValid, "\(text)")
        }
        #expect(!RawJSON(try #require("{}".data(using: .utf16LittleEndian))).isValid)
        for flaw: [UInt8] in [[0xE9], [0x80], [0xC0, 0xAF], [0xED, 0xA0, 0x80], [0xF8, 0x88, 0x80, 0x80]] {
            #expect(!RawJSON(Data([0x22] + flaw + [0x22])).isValid, "\(flaw)")
        }
    }

    @Test func deepNestingIsNotValidAndOverflowsNoStack() {
        func nested(_ depth: Int) -> RawJSON {
            RawJSON(Data((String(repeating: "[", count: depth) + String(repeating: "]", count: depth)).utf8))
        }
        #expect(nested(512).isValid && !nested(513).isValid)
        #expect(nested(200_000).elements == [nested(199_999)])
    }

    @Test func aTypedValueThatIsNestedTooDeepIsRefused() {
        let text =
            String(repeating: "[", count: 5000) + #"{"__type__":"date","__value__":"2030-01-31"}"#
            + String(repeating: "]", count: 5000)
        #expect(throws: JobError.self) { try CeleryValue.plain(RawJSON(Data(text.utf8))) }
    }
}
