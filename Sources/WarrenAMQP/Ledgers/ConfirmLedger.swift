/// Matches a channel's confirms and returns to its publishes.
struct ConfirmLedger {
    /// All that a return has in common with the publish that caused it.
    struct Identity: Equatable {
        let exchange: String
        let routingKey: String
        let messageID: String?
    }

    private struct Entry {
        let token: Int
        let identity: Identity
        var wasReturned = false
    }

    private var unconfirmed: [UInt64: Entry] = [:]
    /// No publish before this one is unconfirmed.
    private var oldest: UInt64 = 1
    private var next: UInt64 = 1
    private var lastReturned: UInt64 = 0

    mutating func published(token: Int, as identity: Identity) {
        unconfirmed[next] = Entry(token: token, identity: identity)
        next += 1
    }

    /// A return has no sequence number, but returns come in the order of their publishes, each before
    /// its own confirm, which is a positive one.
    mutating func returned(_ identity: Identity) {
        let candidates = max(oldest, lastReturned + 1)..<next
        guard let number = candidates.first(where: { unconfirmed[$0]?.identity == identity }) else { return }
        unconfirmed[number]?.wasReturned = true
        lastReturned = number
    }

    mutating func confirmed(_ number: UInt64, multiple: Bool, positive: Bool) -> [Receipt] {
        guard (oldest..<next).contains(number) else { return [] }
        let receipts = ((multiple ? oldest : number)...number).compactMap { number in
            unconfirmed.removeValue(forKey: number).map {
                Receipt(token: $0.token, fate: $0.wasReturned ? .unroutable : positive ? .stored : .refused)
            }
        }
        while oldest < next, unconfirmed[oldest] == nil { oldest += 1 }
        return receipts
    }
}
