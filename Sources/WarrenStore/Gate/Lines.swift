import Warren
import WarrenSQL
import WarrenSupport

/// The jobs of one queue that wait under a limit: a line for each key, and one for the queue.
///
/// A line that only time can move has its first job made due. Any other moves when a job past the gate ends.
struct Lines {
    /// How far ahead of its rate a queue's jobs go to the broker. So they wait as rows, and only briefly in a slot.
    static let lookahead = Duration.seconds(2)

    private let name: String
    private let table: JobTable
    private let queue: QueueRecord

    private var sql: Transaction { table.sql }
    private var now: Int { table.now }
    private var rates: RateTable { RateTable(queue: name, sql: sql) }

    init(of name: String, in table: JobTable) throws {
        (self.name, self.table, queue) = (name, table, try table.queue(name))
    }

    // MARK: Keys

    /// The jobs that the limits of these keys let through now.
    func takeFromKeys(_ keys: [String]) throws -> [JobRow] {
        let holders = try holders(of: keys)
        let fullAt = try queue.limits.keyRate == nil ? [:] : rates.read(keys)
        let lines = keys.map { ScopedName($0) }.compactMap { key -> KeyLine? in
            let room = (queue.limits.keyConcurrency ?? .max) - (holders[key] ?? 0)
            let bucket = queue.limits.keyRate.map { RateBucket($0, fullAt: fullAt[key] ?? 0) }
            let permits = bucket?.permits(from: now * 1000, until: now * 1000) ?? .max
            let share = max(4 * Step.rows / keys.count, 1)
            return room > 0
                ? KeyLine(key: key, room: room, allowed: min(room, permits, share), bucket: bucket) : nil
        }
        var (taken, buckets) = ([JobRow](), [ScopedName: RateBucket]())
        // SQLite's LIMIT cannot differ by row, so the lines that want as many share a statement.
        for (count, lines) in Dictionary(grouping: lines, by: { min($0.allowed + 1, $0.room) }) {
            let heads = Dictionary(grouping: try first(count, ofKeys: lines.map(\.key.text))) {
                ScopedName($0.key ?? "")
            }
            for var line in lines {
                let jobs = (heads[line.key] ?? []).sorted(by: Self.isAhead)
                taken += jobs.prefix(line.allowed)
                if line.allowed > 0, !jobs.isEmpty {
                    line.bucket?.take(min(line.allowed, jobs.count), at: now * 1000)
                    buckets[line.key] = line.bucket
                }
                jobs.dropFirst(line.allowed).first?.dueAt = max(
                    ((line.bucket?.nextPermit ?? 0) + 999) / 1000, now)
            }
        }
        try rates.write(buckets)
        return taken.sorted(by: Self.isAhead)
    }

    private static func isAhead(_ job: JobRow, of other: JobRow) -> Bool {
        (job.lineAt ?? 0, job.seq) < (other.lineAt ?? 0, other.seq)
    }

    private struct KeyLine {
        let key: ScopedName
        /// Under its concurrency.
        let room: Int
        let allowed: Int
        var bucket: RateBucket?
    }

    private func holders(of keys: [String]) throws -> [ScopedName: Int] {
        guard queue.limits.keyConcurrency != nil else { return [:] }
        let rows = try sql.run(
            with: "name", keys.map { [$0.sql] },
            "SELECT v.name, (SELECT count(*) FROM warren_job WHERE holds_key = 1 AND queue = \(name) AND job_key = v.name) AS count FROM v"
        )
        return Dictionary(
            try rows.map { (ScopedName(try $0["name"]), try $0["count"]) },
            uniquingKeysWith: max)
    }

    private func first(_ count: Int, ofKeys keys: [String]) throws -> [JobRow] {
        let line: SQL =
            "SELECT seq FROM warren_job WHERE waits_for = 'key' AND queue = \(name) AND job_key = v.name ORDER BY line_at, seq LIMIT \(count)"
        return try table.load(
            where:
                "seq \(sql.dialect.isAny(in: "SELECT head.seq FROM v JOIN warren_job head ON head.seq \(sql.dialect.isAny(in: line))"))",
            with: "WITH v (name) AS (\(sql.dialect.rows(keys.map { [$0.sql] })))")
    }

    // MARK: The queue

    /// The jobs that the queue's own limits let through now.
    func takeFromQueue() throws -> [JobRow] {
        let line = try table.line(of: name)
        var (room, nextLook) = (Step.rows, Int?.some(now))
        func allow(_ count: Int, thenAt time: Int?) {
            if count < room { (room, nextLook) = (max(count, 0), time) }
        }
        if queue.heldUntil > now { allow(0, thenAt: queue.heldUntil) }
        if let rate = queue.limits.rate {
            let bucket = try rates.bucket(ofWholeQueue: rate)
            let permits = bucket.permits(from: now * 1000, until: (now + Self.lookahead.milliseconds) * 1000)
            // Each claim of a ready job comes here again.
            allow(
                permits - line.counts.ready,
                thenAt: permits > 0 ? nil : bucket.nextPermit / 1000 - Self.lookahead.milliseconds / 2)
        }
        if let most = queue.limits.concurrency {
            allow(most - line.counts.ready - line.counts.running, thenAt: nil)
        }

        guard room > 0 || nextLook != nil else { return [] }
        let front: SQL =
            "SELECT seq FROM warren_job WHERE waits_for = 'limit' AND queue = \(name) AND line_at >= \(line.head) ORDER BY line_at, seq LIMIT \(room + 1)"
        let jobs = try table.load(where: "seq \(sql.dialect.isAny(in: front))").sorted(by: Self.isAhead)
        let next = jobs.dropFirst(room).first
        line.head = next?.lineAt ?? .max
        if let nextLook { next?.dueAt = nextLook }
        return Array(jobs.prefix(room))
    }
}
