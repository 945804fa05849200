import Warren
import WarrenAMQP
import WarrenSupport

/// What a publisher knows of its queues: whether its store tracks each, and whether it is another store's or Celery's.
final class TrackedQueues: Sendable {
    private typealias Verdict = Result<Bool, WarrenError>

    /// How long a publish waits for the broker. Past that it goes on, since the store has its job.
    static let brokerPatience = Duration.seconds(1)
    private static let refresh = Duration.seconds(5)

    private let runtime: any Runtime
    private let lookups: Batcher<String, Verdict>
    private let known = Locked<[String: (isTracked: Bool, readAt: Duration)]>([:])
    private let elsewhere: Locked<Presence?>

    /// Whether the store's workers use another broker, so that a job is better left to them.
    var hasWrongBroker: Bool { elsewhere.withLock { $0 != nil } }

    init(store: SQLStore, _ link: BrokerLink) {
        let (hasWarned, elsewhere) = (Locked(false), Locked<Presence?>(nil))
        (runtime, self.elsewhere) = (link.runtime, elsewhere)
        lookups = Batcher(link.runtime, log: link.log) { names throws(WarrenError) in
            let (stored, hasWorker, presences) = try await store.run(.read, mayMigrate: true) { sql in
                let workers = WorkerTable(sql: sql)
                return try (
                    QueueRecord.read(Array(Set(names)), in: sql), workers.hasAny(), workers.presences()
                )
            }
            let records = Dictionary(stored.map { ($0.name, $0) }) { first, _ in first }
            let tracked = Set(names).filter {
                records[$0]?.isTracked ?? (link.format ?? .warren).isTrackedByDefault
            }
            let layouts = tracked.map { records[$0]?.layout ?? QueueLayout(name: $0) }
            let answer = tracked.isEmpty ? nil : await Self.ask(link, about: layouts, store.mark, presences)
            var refusals = answer?.refusals ?? [:]
            // With no worker connected, what it last found stands.
            if let answer, !presences.isEmpty,
                elsewhere.withLock({ exchange(&$0, with: answer.elsewhere) }) == nil,
                let other = answer.elsewhere
            {
                link.log(
                    .warning,
                    "The store's workers use another broker, so tracked jobs go there; check WARREN_URL",
                    ["broker": link.broker.description, "other": other.worker, "other_broker": other.broker])
            }
            for layout in layouts where layout.format == .celery && link.format == nil {
                refusals[layout.name] = CeleryQueue.refusal(of: layout.name)
            }
            if !hasWorker, tracked.count > refusals.count,
                !hasWarned.withLock({ exchange(&$0, with: true) })
            {
                link.log(
                    .warning, "No worker uses this store now, so its jobs wait until one does",
                    ["store": store.mark.location])
            }
            return names.map {
                refusals[$0].map { .failure(WarrenError(.refused, $0)) } ?? .success(tracked.contains($0))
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

    /// What the broker has against each queue, and where the store's workers are if none is on it.
    private static func ask(
        _ link: BrokerLink, about layouts: [QueueLayout], _ mark: StoreMark, _ presences: [Presence]
    ) async
        -> (refusals: [String: String], elsewhere: Presence?)?
    {
        await link.publisher.ask(timeout: brokerPatience) { connection throws(TransportError) in
            var refusals: [String: String] = [:]
            for layout in layouts {
                do throws(TransportError) {
                    try await mark.check(layout.name, on: connection, runtime: link.runtime)
                    if link.format == nil, link.declares {
                        try await CeleryQueue.refuse(layout, on: connection)
                    }
                } catch {
                    guard error.kind == .conflict else { throw error }
                    refusals[layout.name] = error.description
                }
            }
            let (here, elsewhere) = try await presences.locate(from: connection)
            return (refusals, here.isEmpty ? elsewhere.first : nil)
        }
    }
}
