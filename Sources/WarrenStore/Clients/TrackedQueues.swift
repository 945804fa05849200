import Warren
import WarrenAMQP
import WarrenSupport

/// What a publisher knows of its queues: whether its store tracks each, and whether another store has claimed it.
final class TrackedQueues: Sendable {
    private typealias Verdict = Result<Bool, WarrenError>

    /// How long a publish waits for the broker. Past that it goes on, since the store has its job.
    static let brokerPatience = Duration.seconds(1)
    private static let refresh = Duration.seconds(5)

    private let runtime: any Runtime
    private let lookups: Batcher<String, Verdict>
    private let known = Locked<[String: (isTracked: Bool, readAt: Duration)]>([:])

    init(store: SQLStore, _ link: BrokerLink) {
        let hasWarned = Locked(false)
        runtime = link.runtime
        lookups = Batcher(link.runtime, log: link.log) { names throws(WarrenError) in
            let (untracked, hasWorker) = try await store.run(.read, mayMigrate: true) { sql in
                (
                    Set(
                        try QueueRecord.read(Array(Set(names)), in: sql).filter { !$0.isTracked }.map(\.name)),
                    try WorkerTable(sql: sql).hasAny()
                )
            }
            let tracked = Set(names).subtracting(untracked)
            let refusals = tracked.isEmpty ? nil : await Self.refusals(of: store.mark, by: tracked, link)
            if !hasWorker, tracked.count > refusals?.count ?? 0,
                !hasWarned.withLock({ exchange(&$0, with: true) })
            {
                link.log(
                    .warning, "No worker uses this store now, so its jobs wait until one does",
                    ["store": store.mark.location])
            }
            return names.map {
                refusals?[$0].map { .failure(WarrenError(.refused, $0)) } ?? .success(tracked.contains($0))
            }
        }
    }

    /// The last answer stands while a new one is fetched, so that an untracked queue does not need the store.
    func contain(_ queue: String, timeout: Duration) async throws(WarrenError) -> Bool {
        let now = runtime.uptime
        @Sendable func remember(_ verdict: Verdict) {
            known.withLock { known in
                if known.count >= 10_000 { known = [:] }
                known[queue] = try? (verdict.get(), now)
            }
        }
        guard let (isTracked, readAt) = known.withLock({ $0[queue] }) else {
            let verdict = try await lookups.answer(to: queue, timeout: timeout + Self.brokerPatience)
            remember(verdict)
            return try verdict.get()
        }
        if now - readAt > Self.refresh {
            remember(.success(isTracked))
            lookups.submit(queue, timeout: Self.refresh) { _ = $0.map(remember) }
        }
        return isTracked
    }

    func close() {
        lookups.close()
    }

    private static func refusals(of mark: StoreMark, by queues: Set<String>, _ link: BrokerLink) async
        -> [String: String]?
    {
        await link.publisher.ask(timeout: brokerPatience) { connection throws(TransportError) in
            var refusals: [String: String] = [:]
            for queue in queues {
                do throws(TransportError) {
                    try await mark.check(queue, on: connection, runtime: link.runtime)
                } catch {
                    guard error.kind == .conflict else { throw error }
                    refusals[queue] = error.description
                }
            }
            return refusals
        }
    }
}
