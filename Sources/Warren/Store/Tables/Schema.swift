import WarrenSQL

/// The store's tables, which docs/store-schema.md describes. Times are in milliseconds since 1970.
package enum Schema {
    /// A released migration never changes. A new one goes at the end, and raises the version.
    private static let migrations: [@Sendable (Dialect) -> [SQL]] = [first, second]

    package static var version: Int { migrations.count }

    /// The store's id, or `nil` if it must be migrated first. It needs no right to create anything.
    static func read(_ sql: Transaction) throws -> Int? {
        guard let (id, version) = try stored(in: sql), version == Self.version else { return nil }
        return id
    }

    /// Returns the store's id. Processes that race take turns, and the later ones find nothing to do.
    static func migrate(_ sql: Transaction) throws -> Int {
        try sql.lock([Lock.schema.number])
        let (id, version) = try stored(in: sql) ?? (Int.random(in: 1..<1 << 53), 0)
        for migration in migrations.dropFirst(version) {
            for statement in migration(sql.dialect) { try sql.run(statement) }
        }
        try sql.run(
            "INSERT INTO warren_store (id, version) VALUES (\(id), \(Self.version)) ON CONFLICT (id) DO UPDATE SET version = excluded.version"
        )
        return id
    }

    private static func stored(in sql: Transaction) throws -> (id: Int, version: Int)? {
        guard try sql.exists(sql.dialect.table(named: "warren_store")) else { return nil }
        let stored = try sql.first("SELECT id, version FROM warren_store") {
            (id: try $0.next(Int.self), version: try $0.next(Int.self))
        }
        if let stored, !(1...version).contains(stored.version) {
            throw SQLError(
                .refused,
                "its schema is version \(stored.version), and this Warren knows only up to \(version); upgrade Warren"
            )
        }
        return stored
    }

    private static func second(_ dialect: Dialect) -> [SQL] {
        let random: SQL = dialect == .postgres ? "CAST(random() * 9e15 AS BIGINT)" : "abs(random() / 2)"
        return [
            "ALTER TABLE warren_jobs ADD uid BIGINT", "UPDATE warren_jobs SET uid = \(random)",
            "ALTER TABLE warren_jobs ADD first_fingerprint BIGINT",
        ]
    }

    private static func first(_ dialect: Dialect) -> [SQL] {
        let (text, bytes) = (dialect.text, dialect.bytes)
        return [
            "CREATE TABLE warren_store (id BIGINT PRIMARY KEY, version BIGINT NOT NULL)",
            """
            CREATE TABLE warren_queues (
                name \(text) PRIMARY KEY, kind TEXT NOT NULL, format TEXT NOT NULL, is_tracked BIGINT NOT NULL DEFAULT 1,
                retention_ms BIGINT, rate_count BIGINT, rate_period_ms BIGINT, rate_burst BIGINT, concurrency BIGINT,
                key_rate_count BIGINT, key_rate_period_ms BIGINT, key_rate_burst BIGINT, key_concurrency BIGINT,
                dead_holds_key BIGINT NOT NULL DEFAULT 0, held_until BIGINT NOT NULL DEFAULT 0)
            """,
            """
            CREATE TABLE warren_jobs (
                seq \(dialect.serialKey), id \(text) NOT NULL, created_at BIGINT NOT NULL, job_key \(text), group_id \(text),
                unique_key \(text), unique_until BIGINT, after_group \(text), is_urgent BIGINT NOT NULL,
                queue \(text) NOT NULL, name \(text), size BIGINT NOT NULL, state \(text) NOT NULL, generation BIGINT NOT NULL,
                run_at BIGINT NOT NULL, due_at BIGINT, waits_for \(text), line_at BIGINT, is_blocked BIGINT NOT NULL,
                holds_key BIGINT NOT NULL, has_dependents BIGINT NOT NULL, attempts BIGINT NOT NULL, token BIGINT,
                process BIGINT, worker TEXT, started_at BIGINT, ended_at BIGINT, progress BIGINT, error TEXT,
                cancel_reason TEXT, has_checkpoint BIGINT NOT NULL, result_size BIGINT, runs TEXT)
            """,
            "CREATE UNIQUE INDEX warren_jobs_id ON warren_jobs (id, queue)",
            "CREATE INDEX warren_jobs_state ON warren_jobs (state, queue, created_at, seq)",
            "CREATE INDEX warren_jobs_name ON warren_jobs (name, created_at, seq) WHERE name IS NOT NULL",
            "CREATE INDEX warren_jobs_due ON warren_jobs (due_at, seq) WHERE due_at IS NOT NULL",
            "CREATE INDEX warren_jobs_ended ON warren_jobs (queue, ended_at, seq) WHERE ended_at IS NOT NULL",
            "CREATE INDEX warren_jobs_cancelling ON warren_jobs (seq) WHERE cancel_reason IS NOT NULL",
            "CREATE INDEX warren_jobs_unique ON warren_jobs (unique_key, queue, seq) WHERE unique_key IS NOT NULL",
            "CREATE INDEX warren_jobs_unique_unfinished ON warren_jobs (unique_key, queue, seq) WHERE unique_key IS NOT NULL AND ended_at IS NULL",
            "CREATE INDEX warren_jobs_key ON warren_jobs (job_key, created_at, seq) WHERE job_key IS NOT NULL",
            "CREATE INDEX warren_jobs_key_holders ON warren_jobs (queue, job_key) WHERE holds_key = 1",
            "CREATE INDEX warren_jobs_key_line ON warren_jobs (queue, job_key, seq) WHERE waits_for = 'key'",
            "CREATE INDEX warren_jobs_queue_line ON warren_jobs (queue, line_at, seq) WHERE waits_for = 'limit'",
            "CREATE INDEX warren_jobs_group ON warren_jobs (group_id, created_at, seq) WHERE group_id IS NOT NULL",
            "CREATE INDEX warren_jobs_group_unfinished ON warren_jobs (group_id, seq) WHERE group_id IS NOT NULL AND ended_at IS NULL",
            "CREATE INDEX warren_jobs_after_group ON warren_jobs (after_group) WHERE after_group IS NOT NULL",
            """
            CREATE TABLE warren_payloads (
                job \(dialect.integerKey), properties \(bytes) NOT NULL, checkpoint \(bytes), result_type TEXT, result \(bytes),
                body \(bytes) NOT NULL)
            """,
            "CREATE TABLE warren_dependencies (job BIGINT NOT NULL, needs BIGINT NOT NULL, PRIMARY KEY (job, needs))",
            "CREATE INDEX warren_dependencies_needs ON warren_dependencies (needs)",
            """
            CREATE TABLE warren_rates (
                queue \(text) NOT NULL, job_key \(text) NOT NULL, full_at_us BIGINT NOT NULL, PRIMARY KEY (queue, job_key))
            """,
            """
            CREATE TABLE warren_outgoing (
                seq \(dialect.serialKey), due_at BIGINT NOT NULL, queue TEXT NOT NULL, target TEXT NOT NULL,
                is_reply BIGINT NOT NULL, properties \(bytes) NOT NULL, body \(bytes) NOT NULL)
            """,
            "CREATE INDEX warren_outgoing_due ON warren_outgoing (due_at, seq)",
            """
            CREATE TABLE warren_outbox (
                seq \(dialect.serialKey), queue TEXT NOT NULL, job TEXT, body TEXT, body_bytes \(bytes), id TEXT,
                content_type TEXT, headers TEXT, priority TEXT, delay_ms BIGINT, job_key TEXT, unique_key TEXT,
                unique_ms BIGINT, debounce_ms BIGINT, group_id TEXT, after_id TEXT, after_group TEXT, error TEXT)
            """,
            "CREATE INDEX warren_outbox_new ON warren_outbox (seq) WHERE error IS NULL",
            "CREATE TABLE warren_workers (process BIGINT PRIMARY KEY, id TEXT NOT NULL, seen_at BIGINT NOT NULL)",
            """
            CREATE TABLE warren_history (
                minute BIGINT NOT NULL, queue \(text) NOT NULL, process BIGINT NOT NULL, acks BIGINT NOT NULL,
                failures BIGINT NOT NULL, runs BIGINT NOT NULL, run_us BIGINT NOT NULL, PRIMARY KEY (minute, queue, process))
            """,
        ] + dialect.notify(onInsertInto: "warren_outbox")
    }
}
