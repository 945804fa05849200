/// What a worker has lately seen of one queue, from which it knows what must have left the queue. It does no I/O.
///
/// A queue hands out the messages of one priority in order. So those that were confirmed before a message which has
/// arrived was sent have all left it, and so have all that were confirmed before it was found empty. A job whose
/// message left two looks ago, and that no worker has claimed or vouched for since, has lost it.
struct LossEvidence {
    struct Look {
        /// By the store's clock, before the broker was asked.
        let time: Int
        let isEmpty: Bool
        /// For each priority, the latest time of sending among the messages that had arrived.
        let latestSent: [Int: Int]
    }

    private var looks: [Look] = []

    /// With `nil`, something may hold messages out of sight, and all that was seen before proves nothing.
    mutating func add(_ look: Look?) {
        looks = look.map { looks.suffix(2) + [$0] } ?? []
    }

    /// Nothing is in order that was sent before the queue's last scan ended.
    func horizons(scannedUntil: Int) -> [Rescue.Horizon] {
        guard looks.count == 3, let first = looks.first else { return [] }
        let horizons =
            looks.allSatisfy(\.isEmpty)
            ? [Rescue.Horizon(time: first.time)]
            : first.latestSent.sorted { $0.key < $1.key }.map {
                Rescue.Horizon(time: min($1, first.time), priority: $0)
            }
        return horizons.filter { $0.time > scannedUntil }
    }
}
