import WarrenAMQP
import WarrenSupport

/// Asks the broker which queues there are, and what it says of each.
final class QueueCensus {
    static let mostQueues = 1000
    private static let listingInterval = Duration.seconds(5)

    private let registry: QueueRegistry
    private var listed: QueueRegistry.Entries = [:]
    private var listedAt: Duration?
    /// Why the list of all queues may lack some.
    private var listingGap: String?
    /// When each missing queue or marker may be looked for again. The broker logs every such look as an error.
    private let misses: Locked<[String: Duration]>

    private var marks: (byQueue: [String: StoreMark], readAt: Duration)?

    private var now: Duration { registry.runtime.uptime }

    init(_ registry: QueueRegistry, misses: Locked<[String: Duration]>) {
        (self.registry, self.misses) = (registry, misses)
    }

    /// Counts the queues that are named, or if there are none, those that workers report and those that are listed.
    func count(_ named: [String], reported: Set<String>, _ requests: inout RequestChannel)
        async throws(TransportError)
        -> (counts: [(name: String, FleetStatus.Counts)], gap: String?)
    {
        let isDue = listedAt.map { now - $0 >= Self.listingInterval } ?? true
        if isDue { try await readList(on: requests.connection, dropping: []) }
        guard named.isEmpty else {
            var counts: [(name: String, FleetStatus.Counts)] = []
            for name in named.prefix(Self.mostQueues) where !counts.contains(where: { $0.name == name }) {
                counts.append((name, try await count(name, &requests)))
            }
            return (counts, nil)
        }
        return try await countAll(reported: reported, updatingList: isDue && listingGap == nil, &requests)
    }

    private func countAll(reported: Set<String>, updatingList: Bool, _ requests: inout RequestChannel)
        async throws(TransportError)
        -> (counts: [(name: String, FleetStatus.Counts)], gap: String?)
    {
        let names = reported.sorted() + Set(listed.keys).subtracting(reported).sorted()
        var (counts, gone) = ([(name: String, FleetStatus.Counts)](), Set<String>())
        var left = names[...]
        while counts.count < Self.mostQueues, let name = left.popFirst() {
            do {
                let found = try await count(name, &requests)
                if found.ready == nil, !reported.contains(name) {
                    gone.insert(name)
                } else {
                    counts.append((name, found))
                }
            } catch {
                // Some versions let a user look only at its own queues.
                guard error.kind == .accessRefused else { throw error }
            }
        }
        if updatingList {
            if !gone.isEmpty { try await readList(on: requests.connection, dropping: gone) }
            let unlisted = counts.filter { $0.1.ready != nil && listed[$0.name] == nil }.map(\.name)
            if !unlisted.isEmpty { await registry.add(unlisted, log: nil) }
        }
        let excess = left.isEmpty ? nil : "\(left.count) more are listed; name those that you want"
        return (counts.sorted { $0.name < $1.name }, listingGap ?? excess)
    }

    private func count(_ name: String, _ requests: inout RequestChannel) async throws(TransportError)
        -> FleetStatus.Counts
    {
        let layout = QueueLayout(name: name)
        let queue = try await inspect(name, &requests)
        var counts = FleetStatus.Counts(
            ready: queue?.ready, consumers: queue?.consumers ?? 0, areKnown: queue?.areKnown != false)
        counts.dead = try await inspect(layout.dead, &requests)?.ready
        counts.suspects = try await inspect(layout.suspects, &requests)?.ready ?? 0
        let marker: Void? = try await look(for: layout.pauseMarker, ifMissingAgainAfter: .seconds(60)) {
            () throws(TransportError) in
            try await requests.refusal(
                of: .inspectExchange(layout.pauseMarker), as: .notFound, .accessRefused) == nil ? () : nil
        }
        counts.hasLastingPause = marker != nil
        counts.hasRetries = listed[name] ?? 0 > registry.runtime.date.millisecondsSince1970
        return counts
    }

    /// The marks of the stores that have claimed any of these queues. They seldom change, so this looks once a minute.
    func storeMarks(of queues: [String], on connection: any Connection) async throws(TransportError)
        -> [String: StoreMark]
    {
        if let marks, now - marks.readAt < .seconds(60) { return marks.byQueue }
        var byQueue: [String: StoreMark] = [:]
        for queue in queues {
            let start = now
            byQueue[queue] = try await StoreMark.read(of: queue, on: connection, runtime: registry.runtime)
            // Its node is down, and may have many more.
            if now - start >= StoreMark.patience { break }
        }
        marks = (byQueue, now)
        return byQueue
    }

    func inspect(_ queue: String, _ requests: inout RequestChannel) async throws(TransportError)
        -> RequestChannel.Counts?
    {
        try await look(for: queue, ifMissingAgainAfter: .seconds(10)) { () throws(TransportError) in
            try await requests.counts(of: queue)
        }
    }

    private func look<Found>(
        for name: String, ifMissingAgainAfter rest: Duration,
        _ find: () async throws(TransportError) -> Found?
    ) async throws(TransportError) -> Found? {
        let now = now
        guard misses.withLock({ $0[name] ?? now }) <= now else { return nil }
        // Noted first, so that news of it that comes during the look is not overwritten.
        misses.withLock { $0[name] = now + rest }
        guard let found = try await find() else { return nil }
        misses.withLock { $0[name] = nil }
        return found
    }

    private func readList(on connection: any Connection, dropping gone: Set<String>)
        async throws(TransportError)
    {
        let now = now
        misses.withLock { $0 = $0.filter { $0.value > now } }
        listedAt = now
        do {
            let listing = try await registry.read(on: connection, dropping: gone)
            listed =
                listing.isComplete ? listing.entries : listed.merging(listing.entries, uniquingKeysWith: max)
            listingGap = listing.isComplete ? nil : "another client keeps the list of queues in hand"
        } catch {
            guard !error.isTransient else { throw error }
            listingGap = error.description
        }
    }
}
