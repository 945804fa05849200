PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE warren_store (id BIGINT PRIMARY KEY, version BIGINT NOT NULL);
INSERT INTO warren_store VALUES(5038335969569481,1);
CREATE TABLE warren_queues (
    name TEXT PRIMARY KEY, kind TEXT NOT NULL, format TEXT NOT NULL, is_tracked BIGINT NOT NULL DEFAULT 1,
    retention_ms BIGINT, rate_count BIGINT, rate_period_ms BIGINT, rate_burst BIGINT, concurrency BIGINT,
    key_rate_count BIGINT, key_rate_period_ms BIGINT, key_rate_burst BIGINT, key_concurrency BIGINT,
    dead_holds_key BIGINT NOT NULL DEFAULT 0, held_until BIGINT NOT NULL DEFAULT 0);
INSERT INTO warren_queues VALUES('release-2','quorum','warren',1,3153600000000,50,1000,10,NULL,NULL,NULL,NULL,1,0,0);
CREATE TABLE warren_jobs (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL, created_at BIGINT NOT NULL, job_key TEXT, group_id TEXT,
    unique_key TEXT, unique_until BIGINT, after_group TEXT, is_urgent BIGINT NOT NULL,
    queue TEXT NOT NULL, name TEXT, size BIGINT NOT NULL, state TEXT NOT NULL, generation BIGINT NOT NULL,
    run_at BIGINT NOT NULL, due_at BIGINT, waits_for TEXT, line_at BIGINT, is_blocked BIGINT NOT NULL,
    holds_key BIGINT NOT NULL, has_dependents BIGINT NOT NULL, attempts BIGINT NOT NULL, token BIGINT,
    process BIGINT, worker TEXT, started_at BIGINT, ended_at BIGINT, progress BIGINT, error TEXT,
    cancel_reason TEXT, has_checkpoint BIGINT NOT NULL, result_size BIGINT, runs TEXT);
INSERT INTO warren_jobs VALUES(2,'done',1798621865175,NULL,NULL,NULL,NULL,NULL,0,'release-2',NULL,11,'succeeded',1,1798621865175,NULL,NULL,NULL,0,0,0,1,2616579865000565,4360282652686601,'31796@vm',1798621865700,1798621865710,NULL,NULL,NULL,0,6,NULL);
INSERT INTO warren_jobs VALUES(3,'dead',1798621865247,NULL,NULL,NULL,NULL,NULL,0,'release-2',NULL,11,'dead',1,1798621865247,NULL,NULL,NULL,0,0,0,1,2616579865000566,4360282652686601,'31796@vm',1798621865700,1798621865707,NULL,'declined',NULL,0,NULL,'[{"attempt":1,"endedAt":"2026-12-30T09:11:05.707Z","error":"declined","outcome":"failed","startedAt":"2026-12-30T09:11:05.700Z","worker":"31796@vm"}]');
INSERT INTO warren_jobs VALUES(4,'retrying',1798621865312,NULL,NULL,NULL,NULL,NULL,0,'release-2',NULL,15,'retrying',2,1798625465707,1798625465707,'time',NULL,0,0,0,1,2616579865000567,4360282652686601,'31796@vm',1798621865700,NULL,NULL,'busy',NULL,0,NULL,'[{"attempt":1,"endedAt":"2026-12-30T09:11:05.707Z","error":"busy","outcome":"failed","startedAt":"2026-12-30T09:11:05.700Z","worker":"31796@vm"}]');
INSERT INTO warren_jobs VALUES(5,'running',1798621865387,'k','g',NULL,NULL,NULL,0,'release-2',NULL,14,'running',1,1798621865387,NULL,NULL,NULL,0,1,0,1,2616579865000568,4360282652686601,'31796@vm',1798621865700,NULL,NULL,NULL,NULL,1,NULL,NULL);
INSERT INTO warren_jobs VALUES(6,'second',1798621866835,'k','g',NULL,NULL,NULL,0,'release-2',NULL,13,'waiting',1,1798621866835,NULL,'key',NULL,0,0,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL);
INSERT INTO warren_jobs VALUES(7,'third',1798621866889,'k','g',NULL,NULL,NULL,0,'release-2',NULL,12,'waiting',1,1798621866889,NULL,'key',NULL,0,0,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL);
INSERT INTO warren_jobs VALUES(8,'ready',1798621866940,NULL,'g',NULL,NULL,NULL,0,'release-2',NULL,12,'ready',1,1798621866940,NULL,NULL,NULL,0,0,1,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL);
INSERT INTO warren_jobs VALUES(9,'report',1798621867002,NULL,NULL,NULL,NULL,'g',0,'release-2',NULL,13,'waiting',1,1798621867002,NULL,'jobs',NULL,1,0,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL);
INSERT INTO warren_jobs VALUES(10,'after',1798621867049,NULL,NULL,NULL,NULL,NULL,0,'release-2',NULL,12,'waiting',1,1798621867049,NULL,'jobs',NULL,1,0,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL);
INSERT INTO warren_jobs VALUES(11,'delayed',1798621867104,NULL,NULL,'u',NULL,NULL,0,'release-2',NULL,14,'waiting',1,1798625467104,1798625467104,'time',NULL,0,0,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL);
CREATE TABLE warren_payloads (
    job INTEGER PRIMARY KEY, properties BLOB NOT NULL, checkpoint BLOB, result_type TEXT, result BLOB,
    body BLOB NOT NULL);
INSERT INTO warren_payloads VALUES(2,X'10800204646f6e65',NULL,NULL,X'726573756c74',X'646f6e65277320626f6479');
INSERT INTO warren_payloads VALUES(3,X'1080020464656164',NULL,NULL,NULL,X'64656164277320626f6479');
INSERT INTO warren_payloads VALUES(4,X'3080000000640f77617272656e2d617474656d7074736c00000000000000010c77617272656e2d6572726f725300000004627573791077617272656e2d6661696c65642d61746c000001a2c637a6e90d77617272656e2d776f726b65725300000008333137393640766d02087265747279696e67',NULL,NULL,NULL,X'7265747279696e67277320626f6479');
INSERT INTO warren_payloads VALUES(5,X'3080000000240a77617272656e2d6b657953000000016b0c77617272656e2d67726f7570530000000167020772756e6e696e67',X'7b2270616765223a20377d',NULL,NULL,X'72756e6e696e67277320626f6479');
INSERT INTO warren_payloads VALUES(6,X'3080000000240a77617272656e2d6b657953000000016b0c77617272656e2d67726f757053000000016702067365636f6e64',NULL,NULL,NULL,X'7365636f6e64277320626f6479');
INSERT INTO warren_payloads VALUES(7,X'3080000000240a77617272656e2d6b657953000000016b0c77617272656e2d67726f757053000000016702057468697264',NULL,NULL,NULL,X'7468697264277320626f6479');
INSERT INTO warren_payloads VALUES(8,X'3080000000130c77617272656e2d67726f757053000000016702057265616479',NULL,NULL,NULL,X'7265616479277320626f6479');
INSERT INTO warren_payloads VALUES(9,X'108002067265706f7274',NULL,NULL,NULL,X'7265706f7274277320626f6479');
INSERT INTO warren_payloads VALUES(10,X'108002056166746572',NULL,NULL,NULL,X'6166746572277320626f6479');
INSERT INTO warren_payloads VALUES(11,X'1080020764656c61796564',NULL,NULL,NULL,X'64656c61796564277320626f6479');
CREATE TABLE warren_dependencies (job BIGINT NOT NULL, needs BIGINT NOT NULL, PRIMARY KEY (job, needs));
INSERT INTO warren_dependencies VALUES(10,8);
CREATE TABLE warren_rates (
    queue TEXT NOT NULL, job_key TEXT NOT NULL, full_at_us BIGINT NOT NULL, PRIMARY KEY (queue, job_key));
INSERT INTO warren_rates VALUES('release-2','',1798621865780000);
CREATE TABLE warren_outgoing (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, due_at BIGINT NOT NULL, queue TEXT NOT NULL, target TEXT NOT NULL,
    is_reply BIGINT NOT NULL, properties BLOB NOT NULL, body BLOB NOT NULL);
CREATE TABLE warren_outbox (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, queue TEXT NOT NULL, job TEXT, body TEXT, body_bytes BLOB, id TEXT,
    content_type TEXT, headers TEXT, priority TEXT, delay_ms BIGINT, job_key TEXT, unique_key TEXT,
    unique_ms BIGINT, debounce_ms BIGINT, group_id TEXT, after_id TEXT, after_group TEXT, error TEXT);
INSERT INTO warren_outbox VALUES(1,'release-2',NULL,'outbox''s body',NULL,'outbox',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE warren_workers (process BIGINT PRIMARY KEY, id TEXT NOT NULL, seen_at BIGINT NOT NULL);
INSERT INTO warren_workers VALUES(5266180555079167,'31674@vm',1798621865012);
INSERT INTO warren_workers VALUES(4360282652686601,'31796@vm',1798621865463);
CREATE TABLE warren_history (
    minute BIGINT NOT NULL, queue TEXT NOT NULL, process BIGINT NOT NULL, acks BIGINT NOT NULL,
    failures BIGINT NOT NULL, runs BIGINT NOT NULL, run_us BIGINT NOT NULL, PRIMARY KEY (minute, queue, process));
INSERT INTO warren_history VALUES(29977031,'release-2',5266180555079167,1,1,1,1603);
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('warren_jobs',11);
INSERT INTO sqlite_sequence VALUES('warren_outgoing',2);
INSERT INTO sqlite_sequence VALUES('warren_outbox',1);
CREATE UNIQUE INDEX warren_jobs_id ON warren_jobs (id, queue);
CREATE INDEX warren_jobs_state ON warren_jobs (state, queue, created_at, seq);
CREATE INDEX warren_jobs_name ON warren_jobs (name, created_at, seq) WHERE name IS NOT NULL;
CREATE INDEX warren_jobs_due ON warren_jobs (due_at, seq) WHERE due_at IS NOT NULL;
CREATE INDEX warren_jobs_ended ON warren_jobs (queue, ended_at, seq) WHERE ended_at IS NOT NULL;
CREATE INDEX warren_jobs_cancelling ON warren_jobs (seq) WHERE cancel_reason IS NOT NULL;
CREATE INDEX warren_jobs_unique ON warren_jobs (unique_key, queue, seq) WHERE unique_key IS NOT NULL;
CREATE INDEX warren_jobs_unique_unfinished ON warren_jobs (unique_key, queue, seq) WHERE unique_key IS NOT NULL AND ended_at IS NULL;
CREATE INDEX warren_jobs_key ON warren_jobs (job_key, created_at, seq) WHERE job_key IS NOT NULL;
CREATE INDEX warren_jobs_key_holders ON warren_jobs (queue, job_key) WHERE holds_key = 1;
CREATE INDEX warren_jobs_key_line ON warren_jobs (queue, job_key, seq) WHERE waits_for = 'key';
CREATE INDEX warren_jobs_queue_line ON warren_jobs (queue, line_at, seq) WHERE waits_for = 'limit';
CREATE INDEX warren_jobs_group ON warren_jobs (group_id, created_at, seq) WHERE group_id IS NOT NULL;
CREATE INDEX warren_jobs_group_unfinished ON warren_jobs (group_id, seq) WHERE group_id IS NOT NULL AND ended_at IS NULL;
CREATE INDEX warren_jobs_after_group ON warren_jobs (after_group) WHERE after_group IS NOT NULL;
CREATE INDEX warren_dependencies_needs ON warren_dependencies (needs);
CREATE INDEX warren_outgoing_due ON warren_outgoing (due_at, seq);
CREATE INDEX warren_outbox_new ON warren_outbox (seq) WHERE error IS NULL;
COMMIT;
