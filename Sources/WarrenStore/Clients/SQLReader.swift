import Foundation
import Warren
import WarrenSQL
import WarrenSupport

/// Finds jobs, and waits for them. It polls, so nothing is missed while a connection is down.
final class SQLReader: StoreReader {
    private let store: SQLStore
    private let runtime: any Runtime
    /// However many wait, they share one query.
    private let lookups: Batcher<String, [TrackedJob]>

    init(store: SQLStore, _ link: BrokerLink) {
        (self.store, runtime) = (store, link.runtime)
        lookups = Batcher(link.runtime, log: link.log) { ids throws(WarrenError) in
            try await store.read { sql in
                let search = JobSearch(sql: sql)
                let found = try search.snapshots(
                    of: search.rows(ids: ids), withResults: true, withMessages: false)
                let jobs = Dictionary(grouping: found) { ScopedName($0.id) }
                return ids.map { jobs[ScopedName($0)] ?? [] }
            }
        }
    }

    // MARK: One job

    func job(_ id: String, in queue: String?) async throws(WarrenError) -> TrackedJob {
        try await find(id, in: queue) { () throws(WarrenError) in
            try await store.read { sql in
                let search = JobSearch(sql: sql)
                let rows = try search.rows(ids: [id]).filter { queue == nil || queue == $0.queue }
                return try search.snapshots(
                    of: rows, withResults: rows.count == 1, withMessages: rows.count == 1)
            }
        }
    }

    func wait(for id: String, in queue: String?, timeout: Duration) async throws(WarrenError) -> TrackedJob {
        let deadline = runtime.uptime + timeout.bounded
        var pause = Duration.milliseconds(2)
        while true {
            let job = try await find(id, in: queue) { () throws(WarrenError) in
                try await lookups.answer(to: id, timeout: max(deadline - runtime.uptime, .seconds(1)))
            }
            if job.state.isFinished { return job }
            guard runtime.uptime < deadline else {
                throw WarrenError(
                    .timedOut, "the job '\(id)' is still \(job.state.rawValue) after \(timeout.text)")
            }
            // In real time, since a test's clock stands still while its jobs run.
            guard await SystemRuntime().sleep(for: pause) else {
                throw WarrenError(.cancelled, "the wait was cancelled; the job may still run")
            }
            pause = min(pause * 1.5, .milliseconds(250))
        }
    }

    // MARK: Many

    func page(of filter: JobFilter, _ paging: Paging) async throws(WarrenError) -> JobPage {
        try await store.read { sql in
            let search = JobSearch(sql: sql)
            let (rows, next) = try search.page(of: filter, paging)
            return JobPage(
                jobs: try search.snapshots(
                    of: rows, withResults: paging.detail == .result, withMessages: paging.detail == .message),
                next: next)
        }
    }

    func counts(matching filter: JobFilter) async throws(WarrenError) -> JobCounts {
        guard JobSearch.needsSieve(filter) else {
            return try await store.read { try JobSearch(sql: $0).counts(matching: filter) }
        }
        var (counts, paging) = (JobCounts(), Paging())
        repeat {
            let page = try await page(of: filter, paging)
            for job in page.jobs { counts.counts[job.state, default: 0] += 1 }
            paging.after = page.next
        } while paging.after != nil
        return counts
    }

    func knows(_ letters: [DeadLetter]) async throws(WarrenError) -> [Bool] {
        try await store.read { [store] in try Letters.areKnown(letters, store: store.id, JobSearch(sql: $0)) }
    }

    func presentBound() async throws(WarrenError) -> Date {
        try await store.takeOutbox(runtime)
        return Date(millisecondsSince1970: try await store.read { try $0.readClock() } + 1)
    }

    // MARK: Queues

    func history(of queues: [String], since: Date, step: Duration) async throws(WarrenError) -> [HistoryPoint]
    {
        try await store.read {
            try History.read(queues: queues, since: since, step: max(step.milliseconds / 60_000, 1), in: $0)
        }
    }

    func limits(of queue: String) async throws(WarrenError) -> (limits: QueueLimits, heldUntil: Date?) {
        try await store.read { sql in
            let record = try QueueRecord.read(queue, in: sql)
            return (
                record.limits,
                try record.heldUntil > sql.readClock() ? Date(millisecondsSince1970: record.heldUntil) : nil
            )
        }
    }

    func mark() async throws(WarrenError) -> StoreMark {
        try await store.read { [store] _ in store.mark }
    }

    func isTracked(_ queue: String) async throws(WarrenError) -> Bool {
        try await store.read { try QueueRecord.read([queue], in: $0).first?.isTracked ?? true }
    }

    private func find(
        _ id: String, in queue: String?, among look: () async throws(WarrenError) -> [TrackedJob]
    )
        async throws(WarrenError) -> TrackedJob
    {
        var jobs = try await look().filter { queue == nil || queue == $0.queue }
        if jobs.isEmpty {
            try await store.takeOutbox(runtime)
            jobs = try await look().filter { queue == nil || queue == $0.queue }
        }
        guard let job = jobs.first else {
            throw WarrenError(
                .notFound,
                "the store has no job with the id '\(id.shortened(to: 300))'\(queue.map { " in '\($0)'" } ?? ""); it was never tracked, or has been pruned"
            )
        }
        guard jobs.count == 1 else {
            throw WarrenError(
                .invalidSetting,
                "the id '\(id)' is that of a job in each of \(jobs.map(\.queue).sorted().joined(separator: ", ")); name the queue"
            )
        }
        return job
    }
}
