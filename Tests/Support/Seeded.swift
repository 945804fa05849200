/// A random generator that gives the same numbers for the same seed, so that a failure can be repeated.
package struct Seeded: RandomNumberGenerator {
    private var state: UInt64

    package init(_ seed: Int) {
        state = UInt64(seed) &* 0x2545_F491_4F6C_DD1D &+ 1
    }

    package mutating func next() -> UInt64 {
        state = state &* 6_364_136_223_846_793_005 &+ 1_442_695_040_888_963_407
        let mixed = (state >> ((state >> 59) + 5) ^ state) &* 12_605_985_483_714_917_081
        return mixed >> 43 ^ mixed
    }

    package mutating func int(_ range: ClosedRange<Int>) -> Int { .random(in: range, using: &self) }
    package mutating func chance(_ percent: Int) -> Bool { int(1...100) <= percent }
    package mutating func pick<Item>(_ items: [Item]) -> Item { items[int(0...items.count - 1)] }

    package mutating func bytes(_ count: ClosedRange<Int>) -> [UInt8] {
        (0..<int(count)).map { _ in UInt8(int(0...255)) }
    }

    /// The bytes with a few inserted, replaced or removed.
    package mutating func mutate(_ original: some Sequence<UInt8>, with alphabet: String) -> [UInt8] {
        var bytes = Array(original)
        for _ in 0..<int(1...3) {
            let start = int(0...bytes.count)
            let end = min(start + int(0...2), bytes.count)
            bytes.replaceSubrange(start..<end, with: (0..<int(0...2)).map { _ in pick(Array(alphabet.utf8)) })
        }
        return bytes
    }
}
