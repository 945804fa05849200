import Foundation
import WarrenAMQP
import WarrenSQL
import WarrenSupport

/// Finds jobs, and locks none. A page costs the same however many jobs there are.
struct JobSearch {
    /// The last job of a page.
    struct Cursor: Sendable {
        let createdAt: Int
        let seq: Int

        var text: String { "\(createdAt)-\(seq)" }
    }

    let sql: Transaction

    /// The newest first.
    func rows(matching query: JobQuery, before cursor: Cursor?, limit: Int) throws -> [JobRow] {
        let start: SQL = cursor.map { "(created_at, seq) < (\($0.createdAt), \($0.seq))" } ?? "true"
        var found: [(createdAt: Int, seq: Int)] = []
        // All of a queue's ranges share a statement, since a job may move from one to another.
        for ranges in try ranges(of: query).chunks(of: 25) {
            let parts: [SQL] = ranges.joined().map {
                "SELECT * FROM (SELECT created_at, seq FROM warren_jobs WHERE \($0) AND \(start) ORDER BY created_at DESC, seq DESC LIMIT \(limit)) AS part"
            }
            found += try sql.map("\(parts.joined(by: " UNION ALL ")) ORDER BY 1 DESC, 2 DESC LIMIT \(limit)")
            { (try $0.next(), try $0.next()) }
        }
        return try rows("seq", in: found.sorted(by: >).prefix(limit).map(\.seq)).sorted {
            ($0.createdAt, $0.seq) > ($1.createdAt, $1.seq)
        }
    }

    func rows(_ column: SQL, in values: [some SQLConvertible]) throws -> [JobRow] {
        try values.chunks(of: JobTable.step).flatMap {
            try sql.map(
                "SELECT \(JobRow.columns) FROM warren_jobs WHERE \(column) \(sql.dialect.isAny(of: $0))",
                JobRow.init)
        }
    }

    func counts(matching query: JobQuery) throws -> JobCounts {
        var counts = JobCounts()
        for range in try ranges(of: query) {
            let parts: [SQL] = range.map {
                "SELECT state, count(*) FROM warren_jobs WHERE \($0) GROUP BY state"
            }
            for var row in try sql.run(parts.joined(by: " UNION ALL ")) {
                let state: JobState = try row.next()
                counts.counts[state, default: 0] += try row.next()
            }
        }
        return counts
    }

    /// The jobs, with their results.
    func snapshots(of rows: [JobRow]) throws -> [TrackedJob] {
        var results: [Int: Message] = [:]
        for part in rows.filter({ $0.resultSize != nil }).map(\.seq).chunks(of: JobTable.step) {
            for var row in try sql.run(
                "SELECT job, result, result_type FROM warren_payloads WHERE job \(sql.dialect.isAny(of: part))"
            ) {
                let seq: Int = try row.next()
                results[seq] = try row.next(Data?.self).map { Message(body: $0) }
                results[seq]?.contentType = try row.next()
            }
        }
        return rows.map { row in
            var job = row.snapshot
            job.result = results[row.seq]
            return job
        }
    }

    func message(of row: JobRow) throws -> Message? {
        try sql.first("SELECT properties, body FROM warren_payloads WHERE job = \(row.seq)") {
            try Envelope(properties: $0.next(), body: $0.next()).map(Message.init)
        } ?? nil
    }

    /// Conditions that each pick one range of an index, in the order of publishing. Each list is for one queue, or for all.
    private func ranges(of query: JobQuery) throws -> [[SQL]] {
        var conditions: [SQL] = [
            query.id.map { "id = \($0)" }, query.name.map { "name = \($0)" },
            query.key.map { "job_key = \($0)" },
            query.group.map { "group_id = \($0)" },
            query.since.map { "created_at >= \($0.millisecondsSince1970)" },
            query.until.map { "created_at < \($0.millisecondsSince1970)" },
            query.neededBy.map { job in
                job.group.map { "group_id = \($0)" }
                    ?? "seq \(sql.dialect.isAny(in: "SELECT needs FROM warren_dependencies JOIN warren_jobs needing ON needing.seq = job WHERE job = \(job.seq) AND needing.uid = \(job.uid)"))"
            },
        ].compactMap { $0 }
        if query.id ?? query.key ?? query.group != nil || query.neededBy != nil
            || (query.name != nil && query.states.isEmpty)
        {
            // Joining with nothing keeps the planner from the index of states.
            if !query.states.isEmpty {
                conditions.append("state || '' \(sql.dialect.isAny(of: query.states))")
            }
            if let queue = query.queue { conditions.append("queue = \(queue)") }
            return [[conditions.joined(by: " AND ")]]
        }
        return try (query.queue.map { [$0] } ?? sql.column("SELECT name FROM warren_queues")).map { queue in
            JobState.allCases.filter { query.states.isEmpty || query.states.contains($0) }.map {
                (["state = \($0)", "queue = \(queue)"] + conditions).joined(by: " AND ")
            }
        }
    }
}

extension JobSearch.Cursor {
    init(_ row: JobRow) {
        self.init(createdAt: row.createdAt, seq: row.seq)
    }

    init(text: String) throws(WarrenError) {
        let numbers = text.split(separator: "-").map { Int($0) }
        guard numbers.count == 2, let createdAt = numbers[0], let seq = numbers[1] else {
            throw WarrenError(.invalidSetting, "'\(text.shortened(to: 80))' is not where a page begins")
        }
        self.init(createdAt: createdAt, seq: seq)
    }
}
