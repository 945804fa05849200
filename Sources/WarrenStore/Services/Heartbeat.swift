import Warren
import WarrenSQL
import WarrenSupport

/// Tells the store that a worker lives and what it has done, and keeps its tracked queues from taking jobs while
/// the store is away.
final class Heartbeat: Sendable {
    private struct State {
        var given: [String: RecordedSettings] = [:]
        /// The queues' records, from the first beat on.
        var records: [String: RecordedSettings]?
        var isLeading = false
        /// The id of the presence that it keeps up, while it is connected.
        var presence: String?
        /// The uptimes of the first and the last beat of an unbroken series.
        var series: (first: Duration, last: Duration)?
        /// The last error of a claim or a completion that was not an outage, until the next beat reports it.
        var refusal: WarrenError?
        /// The uptime at which the last beat began. `nil` asks for the next at once.
        var restsAfter: Duration?
    }

    /// A shorter outage is not worth sending the waiting jobs back for.
    private static let patience = Duration.seconds(3)

    let worker: WorkerName
    private let store: SQLStore
    private let link: BrokerLink
    private let state: Awaitable<State>
    private let meter = Locked(HistoryMeter())

    private var runtime: any Runtime { link.runtime }

    init(store: SQLStore, _ link: BrokerLink, worker id: String) {
        (self.store, self.link, worker, state) = (
            store, link, WorkerName(id: id), Awaitable(State(), runtime: link.runtime)
        )
    }

    var isRegistered: Bool { state.read { $0.records != nil } }
    /// Whether this worker does what only one need.
    var isLeading: Bool { state.read { $0.isLeading } }

    /// For how long its beats have all come through. Another worker's silence means something only within that time.
    var steadyFor: Duration {
        state.read { $0.series }.map {
            runtime.uptime - $0.last > WorkerTable.lapse ? .zero : $0.last - $0.first
        } ?? .zero
    }

    /// The next beat records the queue.
    func add(_ queue: String, given: RecordedSettings) {
        state.update { $0.given[queue] = $0.given[queue] ?? given }
    }

    /// `nil` if no beat has recorded it, and it is not to wait or its task is cancelled.
    func record(of queue: String, waiting: Bool) async -> RecordedSettings? {
        if waiting { await state.wait { $0.records?[queue] != nil } }
        return state.read { $0.records?[queue] }
    }

    @discardableResult
    func waitForFirstBeat(timeout: Duration? = nil) async -> Bool {
        await state.wait(timeout: timeout) { $0.records != nil }
    }

    /// Returns whether it has beaten lately, and has it beat now if not. A worker looks dead when a test's clock has jumped.
    func catchUp() -> Bool {
        let now = runtime.uptime
        return state.update { state in
            if let start = state.restsAfter, now - start >= WorkerTable.lapse { state.restsAfter = nil }
            return state.restsAfter != nil
        }
    }

    /// A change has the next beat come now.
    func note(presence: String?) {
        state.update { if $0.presence != presence { ($0.presence, $0.restsAfter) = (presence, nil) } }
    }

    /// Returns `false` if another worker has come first.
    func beginPresence(_ id: String) async throws(WarrenError) -> Bool {
        let isFirst = try await store.write { [worker] in
            try WorkerTable(sql: $0).beginPresence(id, of: worker)
        }
        if isFirst { state.update { $0.presence = id } }
        return isFirst
    }

    func hear(of refusal: WarrenError) {
        state.update { $0.refusal = refusal }
    }

    /// Runs until the task is cancelled. It throws if the store refuses the first beat, or if the worker gives up.
    func run(for queues: () -> [any ServedQueue], giveUpAfter: Duration?) async throws(WarrenError) {
        var outage: (start: Duration, reportedAt: Duration)?
        var down: [any ServedQueue] = []
        var start: Duration
        repeat {
            start = runtime.uptime
            do throws(WarrenError) {
                if let refusal = state.update({ $0.refusal.take() }) { throw refusal }
                let isFirst = !isRegistered
                if state.read({ $0.records?.count != $0.given.count }) {
                    try await register()
                } else {
                    try await beat(for: queues())
                }
                if isFirst || outage != nil { link.log(.info, "Connected", ["store": store.description]) }
                outage = nil
                for queue in exchange(&down, with: []) { queue.setDown(false) }
            } catch {
                guard !Task.isCancelled else { return }
                state.update { $0.series = nil }
                if error.code != .unavailable, !isRegistered { throw error }
                let (began, now) = (outage?.start ?? start, runtime.uptime)
                if let giveUpAfter, now - began >= giveUpAfter {
                    throw WarrenError(.unavailable, "gave up after \(giveUpAfter.text): \(error)")
                }
                if outage.map({ now - $0.reportedAt > .seconds(60) }) ?? true {
                    outage = (began, now)
                    link.log(
                        .warning, "Tracked jobs neither start nor settle until the store is back",
                        ["error": error.description])
                }
                guard down.isEmpty, now - began >= Self.patience || error.code != .unavailable else {
                    continue
                }
                down = queues().filter { queue in
                    state.read { $0.records?[queue.layout.name]?.isTracked == true }
                }
                for queue in down { queue.setDown(true) }
            }
        } while await rest(after: start, for: outage == nil ? WorkerTable.heartbeat : .milliseconds(500))
    }

    /// Returns `false` if the task is cancelled.
    private func rest(after start: Duration, for duration: Duration) async -> Bool {
        state.update { $0.restsAfter = start }
        await state.wait(timeout: duration) { $0.restsAfter == nil }
        return !Task.isCancelled
    }

    /// Writes the last minute's history, and says that the worker has gone.
    func leave(_ queues: [any ServedQueue]) async {
        guard isRegistered else { return }
        let (minutes, worker) = (meter.withLock { $0.unwritten(of: queues, at: runtime.date) }, worker)
        _ = try? await store.write { sql in
            try History.write(minutes, of: worker.process, in: sql)
            try WorkerTable(sql: sql).remove(worker)
        }
    }

    private func register() async throws(WarrenError) {
        let given = state.read { $0.given }.sorted { $0.key < $1.key }
        let (changes, isLeading) = try await store.write { [self] sql in
            try WorkerTable(sql: sql).refuseOthers(than: link.broker.virtualHost)
            return (try given.map { try QueueRecord.set($1, of: $0, in: sql) }, try beat(in: sql))
        }
        for change in changes { change.report(to: link.log) }
        noteBeat(isLeading: isLeading)
        state.update {
            $0.records = Dictionary(changes.map { ($0.after.name, $0.after.settings) }) { first, _ in first }
        }
    }

    private func beat(for queues: [any ServedQueue]) async throws(WarrenError) {
        let minutes = meter.withLock { $0.unwritten(of: queues, at: runtime.date) }
        let isLeading = try await store.run(minutes.isEmpty ? .statement : .write) { [self] sql in
            try History.write(minutes, of: worker.process, in: sql)
            return try beat(in: sql)
        }
        meter.withLock { $0.noteWritten() }
        noteBeat(isLeading: isLeading)
    }

    private func beat(in sql: Transaction) throws -> Bool {
        try WorkerTable(sql: sql).beat(
            of: worker, in: link.broker.virtualHost,
            on: link.broker.description, presence: state.read { $0.presence })
    }

    private func noteBeat(isLeading: Bool) {
        let now = runtime.uptime
        state.update { state in
            let first = state.series.flatMap { now - $0.last <= WorkerTable.lapse ? $0.first : nil }
            (state.series, state.isLeading) = ((first ?? now, now), isLeading)
        }
    }
}
