CREATE TABLE warren_old_outbox AS SELECT * FROM warren_outbox;

DROP TABLE warren_outbox;

CREATE TABLE warren_outbox (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, queue TEXT NOT NULL, job TEXT, body TEXT, body_bytes BLOB, id TEXT,
    content_type TEXT, headers TEXT, priority TEXT, delay_ms BIGINT, job_key TEXT, unique_key TEXT,
    unique_ms BIGINT, debounce_ms BIGINT, group_id TEXT, after_id TEXT, after_group TEXT, error TEXT,
    debounce_max_ms BIGINT, action TEXT DEFAULT 'publish', expire_ms BIGINT, after_ids TEXT, signal TEXT, signal_id TEXT, inserted_at BIGINT DEFAULT (CAST((julianday('now') - 2440587.5) * 86400000 AS BIGINT)));

CREATE INDEX warren_outbox_new ON warren_outbox (seq) WHERE error IS NULL;

CREATE INDEX warren_outbox_steering ON warren_outbox (queue, lower(action)) WHERE lower(action) IN ('cancel', 'signal') AND error || '' IS NULL;

INSERT INTO warren_outbox (seq, queue, job, body, body_bytes, id, content_type, headers, priority, delay_ms, job_key, unique_key,
    unique_ms, debounce_ms, group_id, after_id, after_group, error) SELECT * FROM warren_old_outbox;

DROP TABLE warren_old_outbox;

CREATE TABLE warren_old_store AS SELECT id FROM warren_store;

DROP TABLE warren_store;

CREATE TABLE warren_store (id BIGINT PRIMARY KEY, version BIGINT NOT NULL, oldest_user BIGINT NOT NULL);

CREATE TABLE warren_queue (
    name TEXT PRIMARY KEY, kind TEXT NOT NULL, format TEXT NOT NULL, is_tracked BIGINT NOT NULL DEFAULT 1,
    retention_ms BIGINT, rate_count BIGINT, rate_period_ms BIGINT, rate_burst BIGINT, concurrency BIGINT,
    key_rate_count BIGINT, key_rate_period_ms BIGINT, key_rate_burst BIGINT, key_concurrency BIGINT,
    dead_holds_key BIGINT NOT NULL DEFAULT 0, held_until BIGINT NOT NULL DEFAULT 0, scanned_until BIGINT,
    resent_at BIGINT);

CREATE TABLE warren_job (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, uid BIGINT NOT NULL, created_at BIGINT NOT NULL, run_at BIGINT NOT NULL,
    generation BIGINT NOT NULL, attempts BIGINT NOT NULL, size BIGINT NOT NULL, due_at BIGINT, sent_at BIGINT,
    token BIGINT, process BIGINT, started_at BIGINT, ended_at BIGINT, state TEXT NOT NULL,
    queue TEXT NOT NULL, id TEXT NOT NULL, name TEXT, worker TEXT,
    priority BIGINT, waits_for TEXT, line_at BIGINT, job_key TEXT, holds_key BIGINT, group_id TEXT,
    after_group TEXT, is_blocked BIGINT, has_dependents BIGINT, unique_key TEXT, unique_until BIGINT,
    debounce_until BIGINT, first_fingerprint BIGINT, resends BIGINT, resend_at BIGINT, progress BIGINT,
    error TEXT, cancel_reason TEXT, entries BIGINT, has_records BIGINT, result_size BIGINT,
    has_tried_step BIGINT, recorded_in BIGINT, round BIGINT, step_cancel TEXT, wakes_at BIGINT, signals TEXT);

CREATE TABLE warren_message (
    job INTEGER PRIMARY KEY, published_at BIGINT NOT NULL, job_id TEXT NOT NULL, job_queue TEXT NOT NULL,
    job_name TEXT, properties BLOB NOT NULL, body BLOB NOT NULL);

CREATE TABLE warren_journal (
    job BIGINT NOT NULL, entry BIGINT NOT NULL, at BIGINT NOT NULL, kind TEXT NOT NULL, name TEXT,
    detail TEXT, value BLOB NOT NULL, PRIMARY KEY (job, entry));

CREATE TABLE warren_alias (alias TEXT NOT NULL, queue TEXT NOT NULL, job BIGINT NOT NULL, PRIMARY KEY (alias, queue));

CREATE TABLE warren_dependency (job BIGINT NOT NULL, needs BIGINT NOT NULL, role TEXT, is_joined BIGINT, PRIMARY KEY (job, needs));

CREATE TABLE warren_member (group_id TEXT NOT NULL, job BIGINT NOT NULL, at BIGINT NOT NULL, PRIMARY KEY (group_id, job));

CREATE TABLE warren_wake (seq INTEGER PRIMARY KEY AUTOINCREMENT, needs BIGINT, group_id TEXT, after_seq BIGINT NOT NULL, parent BIGINT, last_seq BIGINT, is_at_once BIGINT);

CREATE TABLE warren_follow_up (
    run BIGINT NOT NULL, position BIGINT NOT NULL, at BIGINT NOT NULL, uid BIGINT NOT NULL,
    queue TEXT NOT NULL, delay_ms BIGINT NOT NULL, properties BLOB NOT NULL, body BLOB NOT NULL,
    PRIMARY KEY (run, position));

CREATE TABLE warren_line (
    queue TEXT NOT NULL, version BIGINT NOT NULL, ready BIGINT NOT NULL, running BIGINT NOT NULL,
    head BIGINT NOT NULL, tail BIGINT NOT NULL, counted_at BIGINT NOT NULL, PRIMARY KEY (queue, version));

CREATE TABLE warren_rate (
    queue TEXT NOT NULL, job_key TEXT NOT NULL, full_at_us BIGINT NOT NULL, PRIMARY KEY (queue, job_key));

CREATE TABLE warren_named_rate (
    name TEXT PRIMARY KEY, rate_count BIGINT, rate_period_ms BIGINT, rate_burst BIGINT,
    key_rate_count BIGINT, key_rate_period_ms BIGINT, key_rate_burst BIGINT);

CREATE TABLE warren_schedule (
    name TEXT PRIMARY KEY, queue TEXT NOT NULL, expression TEXT NOT NULL, zone TEXT NOT NULL, overlap TEXT NOT NULL,
    starts_at BIGINT, ends_at BIGINT, jitter_ms BIGINT NOT NULL, catch_up_ms BIGINT NOT NULL, is_urgent BIGINT NOT NULL,
    expire_ms BIGINT, job_key TEXT, unique_key TEXT, properties BLOB NOT NULL, body BLOB NOT NULL,
    next_at BIGINT, due_at BIGINT, last_at BIGINT, skipped TEXT, skips_in_a_row BIGINT NOT NULL, is_paused BIGINT NOT NULL,
    last_job BIGINT, last_job_id TEXT, last_state TEXT, declared_by BIGINT, declared_with TEXT, retired_at BIGINT, is_orphaned BIGINT NOT NULL);

CREATE TABLE warren_audit (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, at BIGINT NOT NULL, who TEXT NOT NULL, action TEXT NOT NULL, queue TEXT,
    fields TEXT NOT NULL, count BIGINT, error TEXT);

CREATE TABLE warren_worker (process BIGINT PRIMARY KEY, id TEXT NOT NULL, virtual_host TEXT, seen_at BIGINT NOT NULL, broker TEXT, presence TEXT);

CREATE TABLE IF NOT EXISTS warren_outgoing (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, due_at BIGINT NOT NULL, queue TEXT NOT NULL, target TEXT NOT NULL,
    is_reply BIGINT NOT NULL, properties BLOB NOT NULL, body BLOB NOT NULL);

CREATE TABLE IF NOT EXISTS warren_history (
    minute BIGINT NOT NULL, queue TEXT NOT NULL, process BIGINT NOT NULL, acks BIGINT NOT NULL,
    failures BIGINT NOT NULL, runs BIGINT NOT NULL, run_us BIGINT NOT NULL, PRIMARY KEY (minute, queue, process));

INSERT INTO warren_queue SELECT *, NULL, NULL FROM warren_queues;

UPDATE warren_queue SET is_tracked = 0 WHERE format = 'celery' AND coalesce(rate_count, concurrency, key_rate_count, key_concurrency) IS NULL;

INSERT INTO warren_job (
    seq, uid, created_at, run_at, generation, attempts, size, due_at, sent_at, token, process, started_at, ended_at,
    state, queue, id, name, worker, priority, waits_for, line_at, job_key, holds_key, group_id, after_group,
    is_blocked, has_dependents, unique_key, unique_until, progress, error, cancel_reason, entries, has_records,
    result_size)
SELECT seq, abs(random() / 1025), created_at, run_at, generation, attempts, size, CASE WHEN state <> 'running' THEN due_at END,
    CASE WHEN state = 'ready' AND due_at IS NULL THEN CAST((julianday('now') - 2440587.5) * 86400000 AS BIGINT) END, token, process, started_at, ended_at,
    state, queue, id, name, worker, CASE WHEN is_urgent = 1 THEN 5 END, waits_for,
    CASE WHEN waits_for = 'key' THEN created_at * 1000 ELSE line_at END, job_key, nullif(holds_key, 0), group_id, after_group,
    CASE WHEN is_blocked = 1 AND (ended_at IS NULL OR error LIKE 'the job ''%'' that it waited for %') THEN 1 END,
    nullif(has_dependents, 0), unique_key, unique_until, progress, error, cancel_reason,
    CASE WHEN runs IS NOT NULL OR has_checkpoint = 1 OR result_size IS NOT NULL THEN 52 END,
    nullif(has_checkpoint, 0), result_size
FROM warren_jobs;

INSERT INTO warren_message SELECT seq, created_at, id, queue, name, properties, body FROM warren_jobs JOIN warren_payloads ON job = seq;

INSERT INTO warren_journal (job, entry, at, kind, value) SELECT seq, each.key + 1, created_at, 'run', CAST(each.value AS BLOB) FROM warren_jobs, json_each(runs) AS each WHERE runs IS NOT NULL;

INSERT INTO warren_journal SELECT job, 51, CAST((julianday('now') - 2440587.5) * 86400000 AS BIGINT), 'checkpoint', '', NULL, checkpoint FROM warren_payloads
WHERE checkpoint IS NOT NULL;

INSERT INTO warren_journal SELECT job, 52, CAST((julianday('now') - 2440587.5) * 86400000 AS BIGINT), 'result', NULL, result_type, result FROM warren_payloads WHERE result IS NOT NULL;

INSERT INTO warren_dependency (job, needs) SELECT job, needs FROM warren_dependencies;

INSERT INTO warren_rate SELECT * FROM warren_rates;

DROP TABLE warren_queues;

DROP TABLE warren_jobs;

DROP TABLE warren_payloads;

DROP TABLE warren_dependencies;

DROP TABLE warren_rates;

DROP TABLE warren_workers;

INSERT INTO warren_store SELECT id, 2, 2 FROM warren_old_store;

DROP TABLE warren_old_store;

CREATE INDEX warren_job_state ON warren_job (state, queue, created_at, seq);

CREATE INDEX warren_job_due ON warren_job (due_at, seq) WHERE due_at IS NOT NULL;

CREATE INDEX warren_job_sent ON warren_job (queue, sent_at) WHERE sent_at IS NOT NULL;

CREATE INDEX warren_job_dead ON warren_job (queue, ended_at, seq) WHERE state = 'dead';

CREATE INDEX warren_job_cancelling ON warren_job (uid) WHERE cancel_reason IS NOT NULL;

CREATE INDEX warren_job_unique ON warren_job (unique_key, queue, seq) WHERE unique_key IS NOT NULL;

CREATE INDEX warren_job_unique_unfinished ON warren_job (unique_key, queue, seq) WHERE unique_key IS NOT NULL AND ended_at IS NULL;

CREATE INDEX warren_job_key ON warren_job (job_key, created_at, seq) WHERE job_key IS NOT NULL;

CREATE INDEX warren_job_key_holders ON warren_job (queue, job_key) WHERE holds_key = 1;

CREATE INDEX warren_job_key_line ON warren_job (queue, job_key, line_at, seq) WHERE waits_for = 'key';

CREATE INDEX warren_job_queue_line ON warren_job (queue, line_at, seq) WHERE waits_for = 'limit';

CREATE INDEX warren_job_group ON warren_job (group_id, created_at, seq) WHERE group_id IS NOT NULL;

CREATE INDEX warren_job_group_unfinished ON warren_job (group_id, seq) WHERE group_id IS NOT NULL AND ended_at IS NULL;

CREATE INDEX warren_job_after_group ON warren_job (after_group, seq) WHERE after_group IS NOT NULL;

CREATE UNIQUE INDEX warren_message_id ON warren_message (job_id, job_queue);

CREATE INDEX warren_message_name ON warren_message (job_name, published_at, job) WHERE job_name IS NOT NULL;

CREATE UNIQUE INDEX warren_journal_name ON warren_journal (job, kind, name) WHERE name IS NOT NULL;

CREATE INDEX warren_dependency_needs ON warren_dependency (needs, job);

CREATE INDEX warren_schedule_due ON warren_schedule (due_at) WHERE due_at IS NOT NULL;

CREATE INDEX warren_schedule_queue ON warren_schedule (queue, name);

CREATE INDEX warren_schedule_job ON warren_schedule (last_job) WHERE last_job IS NOT NULL;

CREATE INDEX warren_schedule_skipping ON warren_schedule (skips_in_a_row) WHERE skips_in_a_row > 0;

CREATE INDEX warren_schedule_declared ON warren_schedule (declared_by) WHERE declared_by IS NOT NULL;

CREATE INDEX warren_audit_time ON warren_audit (at);

CREATE INDEX warren_audit_queue ON warren_audit (queue, seq);

CREATE INDEX warren_alias_job ON warren_alias (job);

CREATE INDEX warren_member_job ON warren_member (job);

CREATE INDEX IF NOT EXISTS warren_outgoing_due ON warren_outgoing (due_at, seq);

CREATE VIEW warren_job_status AS
SELECT job_queue AS queue, job_id AS id, name AS job, state, waits_for, attempts, progress / 1000.0 AS progress, error, job_key, group_id AS group_id,
    created_at AS published_at, ended_at AS finished_at,
    (SELECT value FROM warren_journal WHERE warren_journal.job = seq AND kind = 'result' AND result_size IS NOT NULL
        ORDER BY entry DESC LIMIT 1) AS result
FROM warren_message JOIN warren_job ON seq = warren_message.job
UNION ALL
SELECT warren_alias.queue, alias, name AS job, state, waits_for, attempts, progress / 1000.0 AS progress, error, job_key, NULL AS group_id,
    created_at AS published_at, ended_at AS finished_at,
    (SELECT value FROM warren_journal WHERE warren_journal.job = seq AND kind = 'result' AND result_size IS NOT NULL
        ORDER BY entry DESC LIMIT 1) AS result
FROM warren_alias JOIN warren_job ON seq = warren_alias.job
WHERE NOT EXISTS (SELECT 1 FROM warren_message WHERE job_id = alias AND job_queue = warren_alias.queue)
UNION ALL
SELECT queue, id, job, CASE WHEN error IS NULL THEN 'waiting' ELSE 'rejected' END, CASE WHEN error IS NULL THEN 'outbox' END,
    0, NULL, error, job_key, group_id, NULL, NULL, NULL
FROM warren_outbox WHERE coalesce(action, '') IN ('', 'publish')
    AND NOT EXISTS (SELECT 1 FROM warren_message WHERE job_id = warren_outbox.id AND job_queue = warren_outbox.queue);
