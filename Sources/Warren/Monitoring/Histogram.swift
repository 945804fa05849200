/// Counts of durations in fixed buckets, which can be added across workers and subtracted across time.
package struct Histogram: Equatable, Sendable {
    /// The buckets' upper bounds in seconds. One more bucket has none.
    package static let bounds: [Double] = [
        0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30,
        60, 150, 300,
        900, 3600, 14_400, 86_400,
    ]

    package var counts = [Int](repeating: 0, count: bounds.count + 1)
    var sum = 0.0

    package init() {}

    package var count: Int { counts.reduce(0, +) }

    mutating func record(_ duration: Duration) {
        let seconds = max(duration.inSeconds, 0)
        counts[Self.bounds.firstIndex { seconds <= $0 } ?? Self.bounds.count] += 1
        sum += seconds
    }

    /// An estimate, in seconds, that takes each bucket to be evenly filled.
    package func quantile(_ share: Double) -> Double? {
        var rank = share * Double(count)
        for (index, inBucket) in counts.enumerated() where inBucket > 0 {
            if rank <= Double(inBucket) {
                let lower = index == 0 ? 0 : Self.bounds[index - 1]
                let upper = index < Self.bounds.count ? Self.bounds[index] : lower
                return lower + (upper - lower) * rank / Double(inBucket)
            }
            rank -= Double(inBucket)
        }
        return nil
    }
}
