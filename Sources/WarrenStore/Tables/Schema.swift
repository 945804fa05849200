import WarrenSQL

/// The store's tables, which docs/internals/store-schema.md describes. Most times are in milliseconds since 1970, and a job's flags are 1 or null.
enum Schema {
    static let version = 2
    /// The oldest schema whose programs may still use a store of this one.
    static let oldestUser = 2

    /// Returns the store's id, and throws if this release cannot use it as it is. It needs no right to create anything.
    static func check(_ sql: Transaction) throws -> Int {
        guard let stored = try stored(in: sql) else { throw SQLError(.missing, "it has no tables yet") }
        guard stored.version >= version else {
            throw SQLError(
                .outdated,
                "its schema is version \(stored.version), and this Warren needs \(version); "
                    + "stop its older workers, and then start a new one or run 'warren store migrate'")
        }
        guard stored.version == version || stored.oldestUser ?? .max <= version else {
            throw SQLError(
                .refused,
                "its schema is version \(stored.version), and this Warren knows only up to \(version); upgrade Warren"
            )
        }
        return stored.id
    }

    static func stored(in sql: Transaction) throws -> (id: Int, version: Int, oldestUser: Int?)? {
        guard try sql.exists(sql.dialect.table(named: "warren_store")),
            let row = try sql.run("SELECT * FROM warren_store").first
        else { return nil }
        return try (row["id"], row["version"], try? row["oldest_user", as: Int.self])
    }

    /// A migration from schema 1 keeps `warren_outgoing` and `warren_history`, so those two may exist.
    static func tables(_ dialect: Dialect) -> [SQL] {
        let (text, bytes) = (dialect.text, dialect.bytes)
        return [
            "CREATE TABLE warren_store (id BIGINT PRIMARY KEY, version BIGINT NOT NULL, oldest_user BIGINT NOT NULL)",
            """
            CREATE TABLE warren_queue (
                name \(text) PRIMARY KEY, kind TEXT NOT NULL, format TEXT NOT NULL, is_tracked BIGINT NOT NULL DEFAULT 1,
                retention_ms BIGINT, rate_count BIGINT, rate_period_ms BIGINT, rate_burst BIGINT, concurrency BIGINT,
                key_rate_count BIGINT, key_rate_period_ms BIGINT, key_rate_burst BIGINT, key_concurrency BIGINT,
                dead_holds_key BIGINT NOT NULL DEFAULT 0, held_until BIGINT NOT NULL DEFAULT 0, scanned_until BIGINT,
                resent_at BIGINT)
            """,
            // A plain job leaves all from `priority` on null.
            """
            CREATE TABLE warren_job (
                seq \(dialect.serialKey), uid BIGINT NOT NULL, created_at BIGINT NOT NULL, run_at BIGINT NOT NULL,
                generation BIGINT NOT NULL, attempts BIGINT NOT NULL, size BIGINT NOT NULL, due_at BIGINT, sent_at BIGINT,
                token BIGINT, process BIGINT, started_at BIGINT, ended_at BIGINT, state \(text) NOT NULL,
                queue \(text) NOT NULL, id \(text) NOT NULL, name \(text), worker TEXT,
                priority BIGINT, waits_for \(text), line_at BIGINT, job_key \(text), holds_key BIGINT, group_id \(text),
                after_group \(text), is_blocked BIGINT, has_dependents BIGINT, unique_key \(text), unique_until BIGINT,
                debounce_until BIGINT, first_fingerprint BIGINT, resends BIGINT, resend_at BIGINT, progress BIGINT,
                error TEXT, cancel_reason TEXT, entries BIGINT, has_records BIGINT, result_size BIGINT,
                has_tried_step BIGINT, recorded_in BIGINT, round BIGINT, step_cancel TEXT, wakes_at BIGINT, signals TEXT)
            """,
            """
            CREATE TABLE warren_message (
                job \(dialect.integerKey), published_at BIGINT NOT NULL, job_id \(text) NOT NULL, job_queue \(text) NOT NULL,
                job_name \(text), properties \(bytes) NOT NULL, body \(bytes) NOT NULL)
            """,
            """
            CREATE TABLE warren_journal (
                job BIGINT NOT NULL, entry BIGINT NOT NULL, at BIGINT NOT NULL, kind \(text) NOT NULL, name \(text),
                detail TEXT, value \(bytes) NOT NULL, PRIMARY KEY (job, entry))
            """,
            "CREATE TABLE warren_alias (alias \(text) NOT NULL, queue \(text) NOT NULL, job BIGINT NOT NULL, PRIMARY KEY (alias, queue))",
            "CREATE TABLE warren_dependency (job BIGINT NOT NULL, needs BIGINT NOT NULL, role TEXT, is_joined BIGINT, PRIMARY KEY (job, needs))",
            "CREATE TABLE warren_member (group_id \(text) NOT NULL, job BIGINT NOT NULL, at BIGINT NOT NULL, PRIMARY KEY (group_id, job))",
            "CREATE TABLE warren_wake (seq \(dialect.serialKey), needs BIGINT, group_id \(text), after_seq BIGINT NOT NULL, parent BIGINT, last_seq BIGINT, is_at_once BIGINT)",
            """
            CREATE TABLE warren_follow_up (
                run BIGINT NOT NULL, position BIGINT NOT NULL, at BIGINT NOT NULL, uid BIGINT NOT NULL,
                queue TEXT NOT NULL, delay_ms BIGINT NOT NULL, properties \(bytes) NOT NULL, body \(bytes) NOT NULL,
                PRIMARY KEY (run, position))
            """,
            """
            CREATE TABLE warren_line (
                queue \(text) NOT NULL, version BIGINT NOT NULL, ready BIGINT NOT NULL, running BIGINT NOT NULL,
                head BIGINT NOT NULL, tail BIGINT NOT NULL, counted_at BIGINT NOT NULL, PRIMARY KEY (queue, version))
            """,
            """
            CREATE TABLE warren_rate (
                queue \(text) NOT NULL, job_key \(text) NOT NULL, full_at_us BIGINT NOT NULL, PRIMARY KEY (queue, job_key))
            """,
            """
            CREATE TABLE warren_named_rate (
                name \(text) PRIMARY KEY, rate_count BIGINT, rate_period_ms BIGINT, rate_burst BIGINT,
                key_rate_count BIGINT, key_rate_period_ms BIGINT, key_rate_burst BIGINT)
            """,
            """
            CREATE TABLE warren_schedule (
                name \(text) PRIMARY KEY, queue \(text) NOT NULL, expression TEXT NOT NULL, zone TEXT NOT NULL, overlap TEXT NOT NULL,
                starts_at BIGINT, ends_at BIGINT, jitter_ms BIGINT NOT NULL, catch_up_ms BIGINT NOT NULL, is_urgent BIGINT NOT NULL,
                expire_ms BIGINT, job_key TEXT, unique_key TEXT, properties \(bytes) NOT NULL, body \(bytes) NOT NULL,
                next_at BIGINT, due_at BIGINT, last_at BIGINT, skipped TEXT, skips_in_a_row BIGINT NOT NULL, is_paused BIGINT NOT NULL,
                last_job BIGINT, last_job_id TEXT, last_state TEXT, declared_by BIGINT, declared_with TEXT, retired_at BIGINT, is_orphaned BIGINT NOT NULL)
            """,
            """
            CREATE TABLE warren_audit (
                seq \(dialect.serialKey), at BIGINT NOT NULL, who \(text) NOT NULL, action TEXT NOT NULL, queue \(text),
                fields TEXT NOT NULL, count BIGINT, error TEXT)
            """,
            "CREATE TABLE warren_worker (process BIGINT PRIMARY KEY, id TEXT NOT NULL, virtual_host TEXT, seen_at BIGINT NOT NULL, broker TEXT, presence TEXT)",
            """
            CREATE TABLE IF NOT EXISTS warren_outgoing (
                seq \(dialect.serialKey), due_at BIGINT NOT NULL, queue TEXT NOT NULL, target TEXT NOT NULL,
                is_reply BIGINT NOT NULL, properties \(bytes) NOT NULL, body \(bytes) NOT NULL)
            """,
            """
            CREATE TABLE IF NOT EXISTS warren_history (
                minute BIGINT NOT NULL, queue \(text) NOT NULL, process BIGINT NOT NULL, acks BIGINT NOT NULL,
                failures BIGINT NOT NULL, runs BIGINT NOT NULL, run_us BIGINT NOT NULL, PRIMARY KEY (minute, queue, process))
            """,
        ]
    }

    /// The columns of `warren_outbox` that schema 1 lacks.
    static func newOutboxColumns(_ dialect: Dialect) -> [SQL] {
        [
            "debounce_max_ms BIGINT", "action TEXT DEFAULT 'publish'", "expire_ms BIGINT", "after_ids TEXT",
            "signal TEXT", "signal_id TEXT", "inserted_at BIGINT DEFAULT (\(dialect.ownTime))",
        ]
    }

    static let newOutboxIndex: SQL =
        "CREATE INDEX warren_outbox_steering ON warren_outbox (queue, lower(action)) WHERE \(Outbox.steers)"

    /// Applications write to it, so it has no trigger and as little else as can be.
    static func outbox(_ dialect: Dialect) -> [SQL] {
        [
            """
            CREATE TABLE warren_outbox (
                seq \(dialect.serialKey), queue TEXT NOT NULL, job TEXT, body TEXT, body_bytes \(dialect.bytes), id TEXT,
                content_type TEXT, headers TEXT, priority TEXT, delay_ms BIGINT, job_key TEXT, unique_key TEXT,
                unique_ms BIGINT, debounce_ms BIGINT, group_id TEXT, after_id TEXT, after_group TEXT, error TEXT,
                \(newOutboxColumns(dialect).joined(by: ", ")))
            """,
            "CREATE INDEX warren_outbox_new ON warren_outbox (seq) WHERE error IS NULL", newOutboxIndex,
        ]
    }

    /// What applications read. The id and the queue are those of the message, since that has their index.
    static let statusView: SQL = """
        CREATE VIEW warren_job_status AS
        SELECT job_queue AS queue, job_id AS id, \(statusColumns("group_id"))
        FROM warren_message JOIN warren_job ON seq = warren_message.job
        UNION ALL
        SELECT warren_alias.queue, alias, \(statusColumns("NULL"))
        FROM warren_alias JOIN warren_job ON seq = warren_alias.job
        WHERE NOT EXISTS (SELECT 1 FROM warren_message WHERE job_id = alias AND job_queue = warren_alias.queue)
        UNION ALL
        SELECT queue, id, job, CASE WHEN error IS NULL THEN 'waiting' ELSE 'rejected' END, CASE WHEN error IS NULL THEN 'outbox' END,
            0, NULL, error, job_key, group_id, NULL, NULL, NULL
        FROM warren_outbox WHERE coalesce(action, '') IN ('', 'publish')
            AND NOT EXISTS (SELECT 1 FROM warren_message WHERE job_id = warren_outbox.id AND job_queue = warren_outbox.queue)
        """

    private static func statusColumns(_ group: SQL) -> SQL {
        """
        name AS job, state, waits_for, attempts, progress / 1000.0 AS progress, error, job_key, \(group) AS group_id,
            created_at AS published_at, ended_at AS finished_at,
            (SELECT value FROM warren_journal WHERE warren_journal.job = seq AND kind = 'result' AND result_size IS NOT NULL
                ORDER BY entry DESC LIMIT 1) AS result
        """
    }

    /// Each change of a row writes to every index that has the row. So those by id and name are on the message, which
    /// is written once, and a plain job that runs or has finished is only in the first here and the primary key.
    static let indexes: [SQL] = [
        "CREATE INDEX warren_job_state ON warren_job (state, queue, created_at, seq)",
        "CREATE INDEX warren_job_due ON warren_job (due_at, seq) WHERE due_at IS NOT NULL",
        "CREATE INDEX warren_job_sent ON warren_job (queue, sent_at) WHERE sent_at IS NOT NULL",
        "CREATE INDEX warren_job_dead ON warren_job (queue, ended_at, seq) WHERE state = 'dead'",
        "CREATE INDEX warren_job_cancelling ON warren_job (uid) WHERE cancel_reason IS NOT NULL",
        "CREATE INDEX warren_job_unique ON warren_job (unique_key, queue, seq) WHERE unique_key IS NOT NULL",
        "CREATE INDEX warren_job_unique_unfinished ON warren_job (unique_key, queue, seq) WHERE unique_key IS NOT NULL AND ended_at IS NULL",
        "CREATE INDEX warren_job_key ON warren_job (job_key, created_at, seq) WHERE job_key IS NOT NULL",
        "CREATE INDEX warren_job_key_holders ON warren_job (queue, job_key) WHERE holds_key = 1",
        "CREATE INDEX warren_job_key_line ON warren_job (queue, job_key, line_at, seq) WHERE waits_for = 'key'",
        "CREATE INDEX warren_job_queue_line ON warren_job (queue, line_at, seq) WHERE waits_for = 'limit'",
        "CREATE INDEX warren_job_group ON warren_job (group_id, created_at, seq) WHERE group_id IS NOT NULL",
        "CREATE INDEX warren_job_group_unfinished ON warren_job (group_id, seq) WHERE group_id IS NOT NULL AND ended_at IS NULL",
        "CREATE INDEX warren_job_after_group ON warren_job (after_group, seq) WHERE after_group IS NOT NULL",
        "CREATE UNIQUE INDEX warren_message_id ON warren_message (job_id, job_queue)",
        "CREATE INDEX warren_message_name ON warren_message (job_name, published_at, job) WHERE job_name IS NOT NULL",
        "CREATE UNIQUE INDEX warren_journal_name ON warren_journal (job, kind, name) WHERE name IS NOT NULL",
        "CREATE INDEX warren_dependency_needs ON warren_dependency (needs, job)",
        "CREATE INDEX warren_schedule_due ON warren_schedule (due_at) WHERE due_at IS NOT NULL",
        "CREATE INDEX warren_schedule_queue ON warren_schedule (queue, name)",
        "CREATE INDEX warren_schedule_job ON warren_schedule (last_job) WHERE last_job IS NOT NULL",
        "CREATE INDEX warren_schedule_skipping ON warren_schedule (skips_in_a_row) WHERE skips_in_a_row > 0",
        "CREATE INDEX warren_schedule_declared ON warren_schedule (declared_by) WHERE declared_by IS NOT NULL",
        "CREATE INDEX warren_audit_time ON warren_audit (at)",
        "CREATE INDEX warren_audit_queue ON warren_audit (queue, seq)",
        "CREATE INDEX warren_alias_job ON warren_alias (job)",
        "CREATE INDEX warren_member_job ON warren_member (job)",
        "CREATE INDEX IF NOT EXISTS warren_outgoing_due ON warren_outgoing (due_at, seq)",
    ]
}
