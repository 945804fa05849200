import WarrenSQL

/// The usual claim and the usual success, each as one statement that loads no row.
///
/// They change only the rows for which the gate would have nothing to decide, and leave all others to it. Joining
/// the state with nothing keeps the planner from its index, which is the slower way to these rows.
struct Shortcuts {
    let gate: Gate

    private var table: JobTable { gate.table }
    private var sql: Transaction { table.sql }

    /// Returns the claims that it granted, by their tokens. The requests must have this store's tickets.
    func claim(_ requests: [ClaimRequest], for worker: (id: String, process: Int)) throws -> [Int: Claim] {
        var claims: [Int: Claim] = [:]
        for (queue, requests) in Dictionary(grouping: requests, by: { $0.layout.name })
        where try !table.queue(queue).isLimited(at: table.now) {
            let rows = try sql.run(
                with: "job, number, ticket, run, attempt",
                requests.map {
                    [
                        $0.id.sql, ($0.ticket?.uid).sql, ($0.ticket?.generation).sql, $0.token.sql,
                        $0.attempt.sql,
                    ]
                },
                """
                UPDATE warren_jobs SET state = 'running', token = v.run, attempts = v.attempt, started_at = \(table.now),
                    worker = \(worker.id), process = \(worker.process), due_at = NULL, progress = NULL
                FROM v WHERE id = v.job AND queue = \(queue) AND uid = v.number AND generation = v.ticket AND state || '' = 'ready'
                    AND has_checkpoint = 0 AND cancel_reason IS NULL
                RETURNING token, seq, uid, generation, job_key, group_id, after_group
                """)
            for var row in rows {
                let token: Int = try row.next()
                claims[token] = try Claim(
                    seq: row.next(), uid: row.next(), generation: row.next(), token: token,
                    startedAt: table.now,
                    placement: Placement(
                        key: row.next(), group: row.next(), after: Prerequisite(group: row.next())))
            }
        }
        return claims
    }

    /// Returns the tokens of the completions that it recorded. The caller has the locks of their keys.
    func succeed(_ completions: [Completion]) throws -> Set<Int> {
        let plain = try completions.filter {
            try $0.isSuccess && $0.followUps.isEmpty && $0.messages.isEmpty && $0.result == nil
                && $0.progress == nil
                && $0.claim.placement.group == nil
                && !table.queue($0.queue).isLimited(at: table.now)
        }
        for completion in plain {
            if let key = completion.claim.placement.key, try table.queue(completion.queue).limits.limitsKeys {
                gate.stirLine(ofKey: key, in: completion.queue)
            }
        }
        var rows = try sql.run(
            with: "job, run", plain.map { [$0.claim.seq.sql, $0.claim.token.sql] },
            """
            UPDATE warren_jobs SET state = 'succeeded', ended_at = \(table.now), error = NULL, due_at = NULL,
                cancel_reason = NULL, holds_key = 0
            FROM v WHERE seq = v.job AND token = v.run AND state || '' = 'running' AND has_dependents = 0 RETURNING token
            """)
        return Set(try rows.indices.map { try rows[$0].next(Int.self) })
    }
}
