import Foundation
import Synchronization

/// Makes job ids: random UUIDs, from a generator seeded once, since `UUID()` costs a system call.
enum JobID {
    private static let seeds = (UInt64.random(in: .min ... .max), UInt64.random(in: .min ... .max))
    private static let count = Atomic<UInt64>(0)

    static func make() -> String {
        let step = count.wrappingAdd(0x9E37_79B9_7F4A_7C15, ordering: .relaxed).newValue
        let high = scramble(seeds.0 &+ step) & ~0xF000 | 0x4000
        let low = scramble(seeds.1 &+ step) >> 2 | 1 << 63
        return String(unsafeUninitializedCapacity: 36) { text in
            var digit = 0
            for index in 0..<36 {
                if index == 8 || index == 13 || index == 18 || index == 23 {
                    text[index] = UInt8(ascii: "-")
                    continue
                }
                let value =
                    UInt8(truncatingIfNeeded: (digit < 16 ? high : low) >> (60 - digit % 16 * 4)) & 0xF
                text[index] = value + (value < 10 ? UInt8(ascii: "0") : UInt8(ascii: "a") - 10)
                digit += 1
            }
            return 36
        }
    }

    /// SplitMix64's output function.
    private static func scramble(_ state: UInt64) -> UInt64 {
        var bits = (state ^ state >> 30) &* 0xBF58_476D_1CE4_E5B9
        bits = (bits ^ bits >> 27) &* 0x94D0_49BB_1331_11EB
        return bits ^ bits >> 31
    }
}
