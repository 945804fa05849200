import Foundation
import TestSupport
import Testing

@testable import Warren

struct FlatDecoderTests {
    private struct Sample: Decodable, Equatable {
        enum Size: String, Decodable { case small }

        let id: Int
        let text: String
        var tiny: UInt8?
        var share: Double?
        var rough: Float?
        var isOn: Bool?
        var size: Size?
        var at: Date?
        var price: Decimal?
    }

    /// Swallows errors, and asks for a container that a flat object has none of.
    private struct Lenient: Decodable, Equatable {
        enum CodingKeys: CodingKey { case id }

        let id: Int?
        let whole: [String: Int]?

        init(from decoder: any Decoder) throws {
            id = try? decoder.container(keyedBy: CodingKeys.self).decode(Int.self, forKey: .id)
            whole = id == 7 ? try? decoder.singleValueContainer().decode([String: Int].self) : nil
        }
    }

    let samples = [
        #"{"id":-12,"text":"a plain text of some length, é and 🐇"}"#,
        #" { "text" : "", "id" : 0, "tiny": 255, "share": -0.25, "rough": 1.1, "isOn": false, "other": null } "#,
        #"{"id":123456789012345678,"text":"x","size":"small","at":"2030-01-31T09:00:00Z","price":1.10,"share":3,"tiny":null}"#,
    ]

    @Test func readsFlatObjectsAsFoundationDoes() throws {
        for body in samples.map({ Data($0.utf8) }) {
            #expect(
                try FlatDecoder.decode(Sample.self, from: body) == JobCoding.decode(Sample.self, from: body))
        }
    }

    @Test(arguments: 0..<10) func whateverItReadsFoundationReadsTheSame(seed: Int) {
        var (random, read) = (Seeded(seed), 0)
        for _ in 0..<2000 {
            var bytes = random.mutate(random.pick(samples).utf8, with: "\"\\{}[],:-.0159e tfn\n\0é")
            if random.chance(10) { bytes[random.int(0...bytes.count - 1)] = UInt8(random.int(0...255)) }
            guard let value = FlatDecoder.decode(Sample.self, from: Data(bytes)) else { continue }
            read += 1
            #expect(
                (try? JobCoding.decode(Sample.self, from: Data(bytes))) == value,
                "\(String(decoding: bytes, as: UTF8.self))")
        }
        #expect(read > 100)
    }

    @Test(arguments: [#"{"id":7}"#, #"{"id":1.0}"#, #"{"id":1,"id":2}"#])
    func givesUpEvenIfTheTypeSwallowsTheError(text: String) {
        #expect(FlatDecoder.decode(Lenient.self, from: Data(text.utf8)) == nil)
    }
}
