import WarrenSQL
import WarrenSupport

/// Finds jobs by id, and waits for them. It polls, so nothing is missed while a connection is down.
final class JobLookup: Sendable {
    private let store: Store
    private let runtime: any Runtime
    /// However many wait, they share one query.
    private let lookups: Batcher<String, [TrackedJob]>

    init(_ store: Store, runtime: any Runtime) {
        (self.store, self.runtime) = (store, runtime)
        lookups = Batcher(runtime) { ids throws(WarrenError) in
            try await store.read { sql in
                let search = JobSearch(sql: sql)
                let jobs = Dictionary(grouping: try search.snapshots(of: search.rows("id", in: ids))) {
                    ScopedName($0.id)
                }
                return ids.map { jobs[ScopedName($0)] ?? [] }
            }
        }
    }

    /// With its message.
    func job(_ id: String, in queue: String?) async throws(WarrenError) -> TrackedJob {
        try await find(id, in: queue) { () throws(WarrenError) in
            try await store.read { sql in
                let search = JobSearch(sql: sql)
                let rows = try search.rows("id", in: [id]).filter { queue == nil || queue == $0.queue }
                var jobs = try search.snapshots(of: rows)
                if let row = rows.first { jobs[0].message = try search.message(of: row) }
                return jobs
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
            pause = min(pause * 1.5, JobTable.pollInterval)
        }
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
