import Warren
import WarrenSQL
import WarrenSupport

/// The jobs and groups that other jobs wait for. Both are read from their rows each time, and never counted down.
struct Prerequisites {
    enum Verdict {
        case met, pending
        case failed(String)
    }

    let table: JobTable

    private var sql: Transaction { table.sql }
    private var groups: Groups { Groups(sql: sql) }

    /// The job's locks must be held.
    func verdict(on job: JobRow) throws -> Verdict {
        let obstacle = try sql.run(
            """
            SELECT id, state, error FROM warren_dependency LEFT JOIN warren_job ON seq = needs
            WHERE job = \(job.seq) AND coalesce(state, '') <> 'succeeded' ORDER BY seq IS NOT NULL AND ended_at IS NULL LIMIT 1
            """
        ).first
        guard let obstacle else {
            return try job.afterGroup.map(groups.hasUnfinishedMembers) == true ? .pending : .met
        }
        guard let state: JobState = try obstacle["state"] else {
            return .failed("a job that it waited for has been pruned")
        }
        guard state.isFinished else { return .pending }
        let (id, error): (String, String?) = try (obstacle["id"], obstacle["error"])
        return .failed(
            "the job '\(id)' that it waited for \(state == .dead ? "died" : "was \(state.rawValue)")"
                + (error.map { ": \($0)" } ?? ""))
    }

    /// Makes the jobs due that may have waited only for these, whose ends are saved. If there are many, it leaves a
    /// row in `warren_wake`, from which the relays do that in steps.
    func wakeThoseWaiting(for ended: [JobRow]) throws {
        var names = Set(ended.compactMap { $0.group.map { ScopedName($0) } })
        for needed in ended.filter(\.hasDependents).map(\.seq).chunks(of: Step.rows) {
            names.formUnion(try groups.merged(needed).map { ScopedName($0) })
            guard
                try !wakeIfFew(
                    "SELECT job FROM warren_dependency WHERE needs \(sql.dialect.isAny(of: needed))")
            else { continue }
            try sql.run(
                with: "needs", needed.map { [$0.sql] },
                "INSERT INTO warren_wake (needs, after_seq) SELECT needs, 0 FROM v")
        }
        try table.lock(names.map { .group($0.text) }, in: [])
        for group in names.map(\.text) where try !groups.hasUnfinishedMembers(group) {
            guard try !wakeIfFew("SELECT seq FROM warren_job WHERE after_group = \(group)") else { continue }
            try sql.run("INSERT INTO warren_wake (group_id, after_seq) VALUES (\(group), 0)")
        }
    }

    /// Takes one step with a row of `warren_wake`, and returns whether there was one.
    func wakeMore(atMost limit: Int) throws -> Bool {
        guard
            let row = try sql.run(
                "SELECT * FROM warren_wake ORDER BY seq LIMIT 1 \(sql.dialect.unlessLocked)"
            ).first
        else { return false }
        let (seq, last, group): (Int, Int, String?) = try (row["seq"], row["after_seq"], row["group_id"])
        let waiting: [Int] = try sql.column(
            group == nil
                ? "SELECT job FROM warren_dependency WHERE needs = \(row["needs", as: Int.self]) AND job > \(last) ORDER BY job LIMIT \(limit)"
                : "SELECT seq FROM warren_job WHERE after_group = \(group) AND seq > \(last) ORDER BY seq LIMIT \(limit)"
        )
        try makeDue(waiting)
        try sql.run(
            waiting.count < limit
                ? "DELETE FROM warren_wake WHERE seq = \(seq)"
                : "UPDATE warren_wake SET after_seq = \(waiting.last) WHERE seq = \(seq)")
        return true
    }

    private func wakeIfFew(_ query: SQL) throws -> Bool {
        let waiting: [Int] = try sql.column("\(query) LIMIT \(Step.rows + 1)")
        if !waiting.isEmpty { table.noteDue(at: table.now) }
        if waiting.count <= Step.rows { try makeDue(waiting) }
        return waiting.count <= Step.rows
    }

    private func makeDue(_ numbers: [Int]) throws {
        guard !numbers.isEmpty else { return }
        let rows: SQL =
            "SELECT seq FROM warren_job WHERE seq \(sql.dialect.isAny(of: numbers)) AND waits_for = 'jobs' ORDER BY seq \(sql.dialect.forUpdate)"
        try sql.run("UPDATE warren_job SET due_at = \(table.now) WHERE seq \(sql.dialect.isAny(in: rows))")
        table.noteDue(at: table.now)
    }
}
