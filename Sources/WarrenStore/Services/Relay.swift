import Warren
import WarrenSQL
import WarrenSupport

/// Publishes the store's rows that may go, of every queue. Each worker runs one and looks once a second. The worker
/// that leads looks closely for all, since a notification would slow the application's own commits.
final class Relay: Sendable {
    private enum Work: Hashable {
        case jobs(queue: String)
        case messages, wakes, outbox, schedules
    }

    private struct State {
        var stride = Stride()
        /// What another transaction has locked, and until when to leave it alone.
        var avoided: [Work: Duration] = [:]
        /// While anybody has a snapshot open, a look at all that is due passes over every job that has been. So between
        /// those, it looks only from this time on.
        var floor: (time: Int, until: Duration)?
        var lastComplaint: Duration?
    }

    private static let closeInterval = Duration.milliseconds(50)

    private let store: SQLStore
    private let link: BrokerLink
    private let sender: DispatchSender
    private let heartbeat: Heartbeat
    private let state = Locked(State())

    private var runtime: any Runtime { link.runtime }

    init(store: SQLStore, _ link: BrokerLink, sender: DispatchSender, heartbeat: Heartbeat) {
        (self.store, self.link, self.sender, self.heartbeat) = (store, link, sender, heartbeat)
    }

    /// Runs until the task is cancelled.
    func run() async {
        while await sender.waitForRoom(), !Task.isCancelled {
            let seen = store.wakeUps.read { $0 }
            // A step is seen through, or what it has committed would wait for its deadline.
            let pause = await runtime.spawn { await self.runOnce() }.value
            guard pause > .zero else { continue }
            await race(
                { await self.store.wakeUps.wait { $0 != seen } }, { await self.runtime.sleep(for: pause) })
        }
    }

    /// Has it look at everything now.
    func wake() {
        state.withLock { ($0.floor, $0.avoided) = (nil, [:]) }
        store.wakeUps.update { $0 += 1 }
    }

    /// Takes a step with each kind of work that there is, and returns how long it is until the next.
    func runOnce() async -> Duration {
        let uptime = runtime.uptime
        let (floor, avoided) = state.withLock { state in
            state.avoided = state.avoided.filter { $0.value > uptime }
            return (state.floor.flatMap { $0.until > uptime ? $0 : nil }, Set(state.avoided.keys))
        }
        let queues = avoided.compactMap { if case .jobs(let queue) = $0 { queue } else { nil } }
        let outlook: DueJobs.Outlook
        do {
            outlook = try await store.run(.statement) {
                try DueJobs.Outlook(
                    from: floor?.time ?? .min, upTo: SQLStore.pollInterval, avoiding: queues, in: $0)
            }
        } catch {
            complain(of: error)
            return SQLStore.pollInterval
        }
        let recent = min(outlook.nextJob ?? .max, outlook.now - SQLStore.pollInterval.milliseconds)
        state.withLock { $0.floor = (recent, floor?.until ?? uptime + SQLStore.pollInterval) }
        let all: [Work?] = [
            outlook.hasWakes ? .wakes : nil, outlook.dueQueue.map(Work.jobs),
            outlook.nextMessage ?? .max <= outlook.now ? .messages : nil,
            outlook.hasOutbox ? .outbox : nil, outlook.nextSchedule ?? .max <= outlook.now ? .schedules : nil,
        ]
        var hasWorked = false
        for work in all.compactMap({ $0 }) where !avoided.contains(work) {
            if await step(work, from: recent) { hasWorked = true }
        }
        let interval = heartbeat.isLeading || outlook.hasWork ? Self.closeInterval : SQLStore.pollInterval
        return hasWorked
            ? .zero : min(outlook.untilDue.flatMap { $0 > .zero ? $0 : nil } ?? interval, interval)
    }

    /// Returns whether it got anything done.
    private func step(_ work: Work, from floor: Int) async -> Bool {
        let limit = state.withLock { $0.stride.rows }
        do {
            let queues: Set<String> = if case .jobs(let queue) = work { [queue] } else { [] }
            let ((count, errors), dispatches) = try await store.change(
                queues, runtime, access: .impatientWrite
            ) { gate in
                try Self.take(work, through: gate, from: floor, atMost: limit)
            }
            sender.send(dispatches)
            for (text, fields) in errors { link.log(.error, text, fields) }
            state.withLock { $0.stride.widen() }
            return count > 0
        } catch {
            complain(of: error)
            state.withLock { state in
                if error.isTooSlow { state.stride.halve() }
                state.avoided[work] = runtime.uptime + SQLStore.pollInterval
            }
            return false
        }
    }

    /// Returns how many rows it dealt with, and what is to be logged once that is committed.
    private static func take(_ work: Work, through gate: Gate, from floor: Int, atMost limit: Int) throws -> (
        count: Int, errors: [(String, KeyValuePairs<String, String>)]
    ) {
        switch work {
        case .jobs(let queue):
            return (
                try DueJobs(gate: gate).examine(where: "queue || '' = \(queue)", from: floor, atMost: limit),
                []
            )
        case .messages: return (try gate.dispatches.addOverdue(atMost: limit), [])
        case .wakes: return (try DueJobs(gate: gate).wakeMore(atMost: limit) ? 1 : 0, [])
        case .outbox:
            let (count, rejections) = try OutboxRows(gate: gate).take(atMost: limit)
            return (count, rejections.map(OutboxRows.complaint))
        case .schedules:
            let (count, errors) = try DueSchedules(gate: gate).fire(atMost: limit)
            return (
                count,
                errors.map {
                    ("Cannot read the schedule; trying again", ["schedule": $0.name, "error": $0.error])
                }
            )
        }
    }

    /// The heartbeat reports an outage.
    private func complain(of error: WarrenError) {
        if error.isTooSlow { return Stride.report(error, to: link.log) }
        let now = runtime.uptime
        guard ![.unavailable, .blocked, .cancelled].contains(error.code),
            state.withLock({ $0.lastComplaint }).map({ now - $0 > .seconds(60) }) ?? true
        else { return }
        state.withLock { $0.lastComplaint = now }
        link.log(.error, "Cannot relay the jobs that are due; trying again", ["error": error.description])
    }
}
