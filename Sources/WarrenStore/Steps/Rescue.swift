import Warren
import WarrenSQL
import WarrenSupport

/// Finds the jobs of one queue whose message or worker has gone, and sends them again.
struct Rescue {
    /// Every message that the broker had confirmed before `time` has left the queue: of one priority, or of any.
    struct Horizon: Equatable, Sendable {
        let time: Int
        var priority: Int?
    }

    /// What one statement tells of the queue.
    struct Survey: Sendable {
        let now: Int
        /// Until when its messages were last put in another order.
        let scannedUntil: Int
        let oldestSent: Int?
        let hasRuns: Bool
    }

    struct Run: Hashable, Sendable {
        let seq: Int
        let token: Int
        let process: Int
    }

    /// The wait before a job's second resend, which doubles up to the longest.
    private static let backoff = (first: 20_000, longest: 300_000)

    let queue: String

    func survey(_ sql: Transaction) throws -> Survey {
        let rows = try sql.run(
            """
            SELECT \(sql.now) AS now, (SELECT scanned_until FROM warren_queue WHERE name = \(queue)) AS scanned,
                (SELECT min(sent_at) FROM warren_job WHERE queue = \(queue) AND sent_at IS NOT NULL) AS sent,
                (SELECT max(created_at) FROM warren_job WHERE state = 'running' AND queue = \(queue)) AS running
            """)
        guard let row = rows.first else { throw SQLError(.failed, "a query gave no row") }
        return try Survey(
            now: row["now"], scannedUntil: row["scanned", as: Int?.self] ?? .min, oldestSent: row["sent"],
            hasRuns: row["running", as: Int?.self] != nil)
    }

    /// The runs of the workers that have been silent since some time, and all those of one process.
    func runs(silentSince time: Int, orOf process: Int?, _ sql: Transaction) throws -> [Run] {
        try sql.map(
            """
            SELECT seq, token, process FROM warren_job WHERE state = 'running' AND queue = \(queue) AND process IS NOT NULL
                AND (process = \(process) OR NOT EXISTS (SELECT 1 FROM warren_worker WHERE process = warren_job.process AND seen_at >= \(time)))
            """
        ) { try Run(seq: $0["seq"], token: $0["token"], process: $0["process"]) }
    }

    /// Says that a worker holds the messages of these jobs, which it has not been able to claim yet.
    func vouch(for ids: [String], _ sql: Transaction) throws {
        let rows: SQL =
            "SELECT seq FROM warren_job WHERE \(JobSearch(sql: sql).hasID(among: ids)) \(sql.dialect.unlessLocked)"
        try sql.run(
            "UPDATE warren_job SET sent_at = \(sql.now) WHERE seq \(sql.dialect.isAny(in: rows)) AND queue || '' = \(queue) AND sent_at + 0 IS NOT NULL"
        )
    }

    func countLost(before horizon: Horizon, _ sql: Transaction) throws -> Int {
        try sql.value("SELECT count(*) FROM warren_job WHERE \(isLost(before: horizon, at: sql.readClock()))")
            ?? 0
    }

    /// Makes the jobs ready again, and returns them. The broker normally has their messages back, so it sends none.
    func interrupt(_ runs: [Run], through gate: Gate) throws -> [JobRow] {
        let tokens = Set(runs.map(\.token))
        let jobs = try gate.table.lockAndLoad(gate.table.search.rows(runs.map(\.seq))).filter {
            $0.state == .running && $0.process != nil && $0.token.map(tokens.contains) == true
        }
        for job in jobs { try gate.interrupt(job) }
        return jobs
    }

    /// Takes one step, and returns how many jobs it sent again. Each keeps its generation, so a message that does turn
    /// up is as good as the new one, and whichever comes second is dropped.
    func resend(before horizon: Horizon, through gate: Gate) throws -> Int {
        let (sql, now) = (gate.table.sql, gate.now)
        let lost: SQL =
            "SELECT seq FROM warren_job WHERE \(isLost(before: horizon, at: now)) ORDER BY sent_at LIMIT \(Step.rows)"
        let jobs = try gate.table.lockAndLoad(where: "seq \(sql.dialect.isAny(in: lost))").filter {
            $0.sentAt ?? .max < horizon.time
        }
        for job in jobs {
            let resends = job.resends ?? 0
            (job.resends, job.resendAt) = (
                resends + 1, now + min(Self.backoff.first << min(resends, 10), Self.backoff.longest)
            )
            gate.release(job)
        }
        if !jobs.isEmpty { try sql.run("UPDATE warren_queue SET resent_at = \(now) WHERE name = \(queue)") }
        return jobs.count
    }

    private func isLost(before horizon: Horizon, at now: Int) -> SQL {
        let priority: SQL = horizon.priority.map { "AND coalesce(priority, 0) = \($0)" } ?? ""
        return
            "queue = \(queue) AND sent_at < \(horizon.time) AND coalesce(resend_at, 0) <= \(now) \(priority)"
    }
}
