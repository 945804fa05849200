/// Tracks a channel's unsettled deliveries, and turns acks into as few frames as is safe.
struct AckLedger {
    struct Ack: Equatable {
        let tag: UInt64
        /// Whether it covers every unsettled delivery up to `tag`.
        let multiple: Bool
    }

    /// Ascending, as the broker issues them.
    private var unsettled: [UInt64] = []
    private var finished: [UInt64] = []

    mutating func delivered(_ tag: UInt64) {
        unsettled.append(tag)
    }

    mutating func ack(_ tag: UInt64) {
        finished.append(tag)
    }

    /// Forgets a delivery, and says whether it was unsettled. Settling one twice would close the channel.
    mutating func remove(_ tag: UInt64) -> Bool {
        var (low, high) = (0, unsettled.count)
        while low < high {
            let middle = (low + high) / 2
            if unsettled[middle] < tag { low = middle + 1 } else { high = middle }
        }
        guard low < unsettled.count, unsettled[low] == tag else { return false }
        unsettled.remove(at: low)
        return true
    }

    /// The frames for all acks since the last call. No ack waits for an earlier job: those behind an
    /// unfinished one go singly.
    mutating func takeAcks() -> [Ack] {
        guard !finished.isEmpty else { return [] }
        if finished.indices.dropFirst().contains(where: { finished[$0 - 1] > finished[$0] }) {
            finished.sort()
        }
        var leading = 0
        while leading < min(finished.count, unsettled.count), finished[leading] == unsettled[leading] {
            leading += 1
        }
        var acks = leading == 0 ? [] : [Ack(tag: finished[leading - 1], multiple: leading > 1)]
        unsettled.removeFirst(leading)
        for tag in finished[leading...] where remove(tag) {
            acks.append(Ack(tag: tag, multiple: false))
        }
        finished.removeAll(keepingCapacity: true)
        return acks
    }
}
