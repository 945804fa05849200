import WarrenSQL
import WarrenSupport

/// Tells the store that a worker lives and what it has done, and keeps its tracked queues from taking jobs while
/// the store is away.
final class Heartbeat: Sendable {
    private struct State {
        var isRegistered = false
        var isDown = false
        var totals: [String: History.Counts] = [:]
        /// The present minute, and those that are not written yet.
        var minutes: [History.Minute: History.Counts] = [:]
    }

    /// A shorter outage is not worth sending the waiting jobs back for.
    private static let patience = Duration.seconds(3)

    private let tracker: JobTracker
    private let consumers: [QueueConsumer]
    private let settings: WorkerSettings
    private let state: Awaitable<State>

    private var runtime: any Runtime { settings.broker.runtime }

    init(tracker: JobTracker, consumers: [QueueConsumer], settings: WorkerSettings) {
        (self.tracker, self.consumers, self.settings) = (tracker, consumers, settings)
        state = Awaitable(State(), runtime: settings.broker.runtime)
        setDown(true)
    }

    /// So that a new worker finds its queues open when it looks for suspects.
    func waitForFirstBeat() async {
        await state.wait(timeout: .seconds(2)) { !$0.isDown }
    }

    /// Runs until the task is cancelled. It throws if the store refuses the first beat, or if the worker gives up.
    func run() async throws(WarrenError) {
        var outage: (start: Duration, reportedAt: Duration)?
        repeat {
            let start = runtime.uptime
            do throws(WarrenError) {
                if let refusal = tracker.takeRefusal() { throw refusal }
                let isFirst = try await beat()
                if isFirst { warnOfCelery() }
                if isFirst || outage != nil {
                    settings.log(.info, "Connected", ["store": tracker.store.description])
                }
                outage = nil
                setDown(false)
            } catch {
                guard !Task.isCancelled else { return }
                if error.code != .unavailable, !state.read({ $0.isRegistered }) { throw error }
                let (began, now) = (outage?.start ?? start, runtime.uptime)
                if let limit = settings.giveUpAfter, now - began >= limit {
                    throw WarrenError(.unavailable, "gave up after \(limit.text): \(error)")
                }
                if outage.map({ now - $0.reportedAt > .seconds(60) }) ?? true {
                    outage = (began, now)
                    settings.log(
                        .warning, "Tracked jobs neither start nor settle until the store is back",
                        ["error": error.description])
                }
                if now - began >= Self.patience || error.code != .unavailable { setDown(true) }
            }
        } while await runtime.sleep(for: outage == nil ? StoreCheck.heartbeat : .milliseconds(500))
    }

    /// Returns whether it was the first.
    @discardableResult
    func beat() async throws(WarrenError) -> Bool {
        let (minutes, present) = count()
        let (queues, process, id) = (
            state.read { $0.isRegistered } ? [] : consumers.map(\.queue), tracker.process, settings.id
        )
        try await tracker.store.write { sql in
            for queue in queues.sorted(by: { $0.layout.name < $1.layout.name }) {
                try QueueRecord.set(queue.settings.given, of: queue.layout.name, in: sql)
            }
            try sql.run(
                """
                INSERT INTO warren_workers (process, id, seen_at) VALUES (\(process), \(id), \(try sql.readClock()))
                ON CONFLICT (process) DO UPDATE SET seen_at = excluded.seen_at
                """)
            try History.write(minutes, of: process, in: sql)
        }
        state.update { state in
            (state.isRegistered, state.minutes) = (true, state.minutes.filter { $0.key.number >= present })
        }
        return !queues.isEmpty
    }

    /// Adds what has happened since the last beat to the present minute.
    private func count() -> (minutes: [History.Minute: History.Counts], present: Int) {
        let present = runtime.date.millisecondsSince1970 / 60_000
        let totals = consumers.map { consumer in
            consumer.queue.monitor.totals { $0[queue: consumer.queue.layout.name] }
        }
        return state.update { state in
            for queue in totals {
                let now = History.Counts(
                    acks: queue.acks, failures: queue.failures, runs: queue.durations.count,
                    microseconds: Int(min(queue.durations.sum, 1e12) * 1e6))
                let (minute, before) = (
                    History.Minute(number: present, queue: queue.name), state.totals[queue.name] ?? .init()
                )
                if now != before {
                    state.minutes[minute] = now - (before - (state.minutes[minute] ?? .init()))
                }
                state.totals[queue.name] = now
            }
            return (state.minutes, present)
        }
    }

    private func warnOfCelery() {
        for queue in consumers.map(\.queue) where queue.settings.isTracked && queue.layout.format == .celery {
            queue.log(
                .warning,
                "The store never learns of a tracked task that one of Celery's own workers runs; while those serve this queue, use --no-track"
            )
        }
    }

    private func setDown(_ isDown: Bool) {
        guard state.read({ $0.isDown }) != isDown else { return }
        for consumer in consumers where consumer.queue.settings.isTracked {
            consumer.send(.handlerChanged(isDown: isDown))
        }
        state.update { $0.isDown = isDown }
    }
}
