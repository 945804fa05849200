PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE warren_store (id BIGINT PRIMARY KEY, version BIGINT NOT NULL, oldest_user BIGINT NOT NULL);
INSERT INTO warren_store VALUES(5565608079293645,2,2);
CREATE TABLE warren_queue (
    name TEXT PRIMARY KEY, kind TEXT NOT NULL, format TEXT NOT NULL, is_tracked BIGINT NOT NULL DEFAULT 1,
    retention_ms BIGINT, rate_count BIGINT, rate_period_ms BIGINT, rate_burst BIGINT, concurrency BIGINT,
    key_rate_count BIGINT, key_rate_period_ms BIGINT, key_rate_burst BIGINT, key_concurrency BIGINT,
    dead_holds_key BIGINT NOT NULL DEFAULT 0, held_until BIGINT NOT NULL DEFAULT 0, scanned_until BIGINT,
    resent_at BIGINT);
INSERT INTO warren_queue VALUES('release-3','quorum','warren',1,3153600000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1,0,0,NULL,NULL);
INSERT INTO warren_queue VALUES('release-3-celery','classic','celery',0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,0,NULL,NULL);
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
INSERT INTO warren_job VALUES(1,6511562190356485466,1798720360779,1798720360779,1,1,2,NULL,NULL,2017549402184385924,5519442701905054,1798720360941,1798720360953,'succeeded','release-3','done','chore','7@host',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,4,NULL,8,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO warren_job VALUES(2,6019420885665900307,1798720360852,1798720360852,1,1,16,NULL,NULL,2017549402184385925,5519442701905054,1798720360941,1798720360953,'dead','release-3','dead','chore','7@host',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'declined',NULL,4,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO warren_job VALUES(3,142309579688616815,1798720360944,1798724817391,2,1,17,1798724817391,NULL,2017549402184385926,5519442701905054,1798720360965,NULL,'retrying','release-3','retrying','chore','7@host',NULL,'time',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'busy',NULL,4,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO warren_job VALUES(4,5075917287042247616,1798720361029,1798720361098,4,0,2,1830256361136,NULL,2017549402184385929,5519442701905054,1798720361118,NULL,'waiting','release-3','flow','flow','7@host',NULL,'sleep',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,9,1,NULL,NULL,3,NULL,NULL,1830256361136,NULL);
INSERT INTO warren_job VALUES(5,8982750025820311501,1798720361053,1798720361053,1,1,2,NULL,NULL,2017549402184385928,5519442701905054,1798720361087,1798720361093,'succeeded','release-3','e383670d-8104-53c0-ad05-e32c5d2f2c28','chore','7@host',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,4,NULL,8,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO warren_job VALUES(6,418046114270422918,1798720361124,1798720361124,1,1,17,NULL,NULL,2017549402184385930,5519442701905054,1798720361139,NULL,'running','release-3','running','chore','7@host',NULL,NULL,NULL,'k',1,'g',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,4,1,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO warren_job VALUES(7,531868606604390232,1798720363014,1798720363014,1,0,2,NULL,NULL,NULL,NULL,NULL,NULL,'waiting','release-3','second','chore',NULL,5,'key',1798720363014000,'k',NULL,'g',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO warren_job VALUES(8,6534813907530988793,1798720363083,1798720363083,1,0,2,NULL,NULL,NULL,NULL,NULL,NULL,'waiting','release-3','report','chore',NULL,NULL,'jobs',NULL,NULL,NULL,NULL,'g',1,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO warren_job VALUES(9,4301798699244256316,1798720363147,1798720363147,1,0,2,NULL,1798720363156,NULL,NULL,NULL,NULL,'ready','release-3','ready','chore',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1,'r',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO warren_job VALUES(10,1408880745352925781,1798720363220,1798720363220,1,0,2,NULL,NULL,NULL,NULL,NULL,NULL,'waiting','release-3','after','chore',NULL,NULL,'jobs',NULL,NULL,NULL,NULL,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO warren_job VALUES(11,3966733991503569647,1798720363294,1830256363294,1,0,2,1830256363294,NULL,NULL,NULL,NULL,NULL,'waiting','release-3','delayed','chore',NULL,NULL,'time',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'u',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO warren_job VALUES(12,2031559071629766771,1798720363364,1798723963364,1,0,2,NULL,NULL,NULL,NULL,NULL,1798720363431,'cancelled','release-3','cancelled','chore',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'it was cancelled',NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE warren_message (
    job INTEGER PRIMARY KEY, published_at BIGINT NOT NULL, job_id TEXT NOT NULL, job_queue TEXT NOT NULL,
    job_name TEXT, properties BLOB NOT NULL, body BLOB NOT NULL);
INSERT INTO warren_message VALUES(1,1798720360779,'done','release-3','chore',X'90a0106170706c69636174696f6e2f6a736f6e0204646f6e650563686f7265',X'7b7d');
INSERT INTO warren_message VALUES(2,1798720360852,'dead','release-3','chore',X'90a0106170706c69636174696f6e2f6a736f6e0204646561640563686f7265',X'7b2266617465223a202264696573227d');
INSERT INTO warren_message VALUES(3,1798720360944,'retrying','release-3','chore',X'b0a0106170706c69636174696f6e2f6a736f6e000000620f77617272656e2d617474656d7074736c00000000000000010c77617272656e2d6572726f725300000004627573791077617272656e2d6661696c65642d61746c000001a2cc16920c0d77617272656e2d776f726b657253000000063740686f737402087265747279696e670563686f7265',X'7b2266617465223a20226661696c73227d');
INSERT INTO warren_message VALUES(4,1798720361029,'flow','release-3','flow',X'90a0106170706c69636174696f6e2f6a736f6e0204666c6f7704666c6f77',X'7b7d');
INSERT INTO warren_message VALUES(5,1798720361053,'e383670d-8104-53c0-ad05-e32c5d2f2c28','release-3','chore',X'90a0106170706c69636174696f6e2f6a736f6e022465333833363730642d383130342d353363302d616430352d6533326335643266326332380563686f7265',X'7b7d');
INSERT INTO warren_message VALUES(6,1798720361124,'running','release-3','chore',X'b0a0106170706c69636174696f6e2f6a736f6e000000240a77617272656e2d6b657953000000016b0c77617272656e2d67726f7570530000000167020772756e6e696e670563686f7265',X'7b2266617465223a202268616e6773227d');
INSERT INTO warren_message VALUES(7,1798720363014,'second','release-3','chore',X'b8a0106170706c69636174696f6e2f6a736f6e000000240a77617272656e2d6b657953000000016b0c77617272656e2d67726f75705300000001670205067365636f6e640563686f7265',X'7b7d');
INSERT INTO warren_message VALUES(8,1798720363083,'report','release-3','chore',X'90a0106170706c69636174696f6e2f6a736f6e02067265706f72740563686f7265',X'7b7d');
INSERT INTO warren_message VALUES(9,1798720363147,'ready','release-3','chore',X'90a0106170706c69636174696f6e2f6a736f6e020572656164790563686f7265',X'7b7d');
INSERT INTO warren_message VALUES(10,1798720363220,'after','release-3','chore',X'90a0106170706c69636174696f6e2f6a736f6e020561667465720563686f7265',X'7b7d');
INSERT INTO warren_message VALUES(11,1798720363294,'delayed','release-3','chore',X'90a0106170706c69636174696f6e2f6a736f6e020764656c617965640563686f7265',X'7b7d');
INSERT INTO warren_message VALUES(12,1798720363364,'cancelled','release-3','chore',X'90a0106170706c69636174696f6e2f6a736f6e020963616e63656c6c65640563686f7265',X'7b7d');
CREATE TABLE warren_journal (
    job BIGINT NOT NULL, entry BIGINT NOT NULL, at BIGINT NOT NULL, kind TEXT NOT NULL, name TEXT,
    detail TEXT, value BLOB NOT NULL, PRIMARY KEY (job, entry));
INSERT INTO warren_journal VALUES(1,1,1798720360945,'attempt','2017549402184385924:0',NULL,X'31');
INSERT INTO warren_journal VALUES(1,2,1798720360945,'log',NULL,'info',X'576f726b696e67');
INSERT INTO warren_journal VALUES(1,3,1798720360945,'output',NULL,NULL,X'68616c66');
INSERT INTO warren_journal VALUES(2,1,1798720360947,'attempt','2017549402184385925:0',NULL,X'31');
INSERT INTO warren_journal VALUES(2,2,1798720360947,'log',NULL,'info',X'576f726b696e67');
INSERT INTO warren_journal VALUES(2,3,1798720360947,'output',NULL,NULL,X'68616c66');
INSERT INTO warren_journal VALUES(1,4,1798720360953,'result',NULL,'application/json',X'2231204e6f6e6522');
INSERT INTO warren_journal VALUES(2,4,1798720360953,'run',NULL,NULL,X'7b22617474656d7074223a312c22656e6465644174223a22323032362d31322d33315431323a33323a34302e3935335a222c226572726f72223a226465636c696e6564222c226f7574636f6d65223a226661696c6564222c22737461727465644174223a22323032362d31322d33315431323a33323a34302e3934315a222c22776f726b6572223a223740686f7374227d');
INSERT INTO warren_journal VALUES(3,1,1798720360968,'attempt','2017549402184385926:0',NULL,X'31');
INSERT INTO warren_journal VALUES(3,2,1798720360968,'log',NULL,'info',X'576f726b696e67');
INSERT INTO warren_journal VALUES(3,3,1798720360968,'output',NULL,NULL,X'68616c66');
INSERT INTO warren_journal VALUES(3,4,1798720360972,'run',NULL,NULL,X'7b22617474656d7074223a312c22656e6465644174223a22323032362d31322d33315431323a33323a34302e3937325a222c226572726f72223a2262757379222c226f7574636f6d65223a226661696c6564222c22737461727465644174223a22323032362d31322d33315431323a33323a34302e3936355a222c22776f726b6572223a223740686f7374227d');
INSERT INTO warren_journal VALUES(4,1,1798720361048,'step','first',NULL,X'74727565');
INSERT INTO warren_journal VALUES(4,2,1798720361056,'step','child','{"children":[5],"kind":"child","state":"done"}',X'7b226964223a2265333833363730642d383130342d353363302d616430352d653332633564326632633238222c227175657565223a2272656c656173652d33227d');
INSERT INTO warren_journal VALUES(4,5,1798720361132,'step','both','{"kind":"join","state":"done"}',X'5b7b226964223a2265333833363730642d383130342d353363302d616430352d653332633564326632633238222c227175657565223a2272656c656173652d33222c22726573756c74223a225c2231204e6f6e655c22222c22726573756c745f626173653634223a6e756c6c2c227374617465223a22737563636565646564227d5d');
INSERT INTO warren_journal VALUES(4,4,1798720361076,'run',NULL,NULL,X'7b22617474656d7074223a312c22656e6465644174223a22323032362d31322d33315431323a33323a34312e3037365a222c226f7574636f6d65223a2273757370656e646564222c22737461727465644174223a22323032362d31322d33315431323a33323a34312e3033395a222c22776f726b6572223a223740686f7374227d');
INSERT INTO warren_journal VALUES(5,1,1798720361091,'attempt','2017549402184385928:0',NULL,X'31');
INSERT INTO warren_journal VALUES(5,2,1798720361091,'log',NULL,'info',X'576f726b696e67');
INSERT INTO warren_journal VALUES(5,3,1798720361091,'output',NULL,NULL,X'68616c66');
INSERT INTO warren_journal VALUES(5,4,1798720361093,'result',NULL,'application/json',X'2231204e6f6e6522');
INSERT INTO warren_journal VALUES(4,6,1798720361136,'step','nap','{"deadline":1830256361136,"kind":"sleep","state":"waiting"}',X'');
INSERT INTO warren_journal VALUES(4,7,1798720361144,'run',NULL,NULL,X'7b22617474656d7074223a312c22656e6465644174223a22323032362d31322d33315431323a33323a34312e3134345a222c226f7574636f6d65223a2273757370656e646564222c22737461727465644174223a22323032362d31322d33315431323a33323a34312e3131385a222c22776f726b6572223a223740686f7374227d');
INSERT INTO warren_journal VALUES(6,1,1798720361156,'checkpoint','',NULL,X'37');
INSERT INTO warren_journal VALUES(6,2,1798720361147,'attempt','2017549402184385930:0',NULL,X'31');
INSERT INTO warren_journal VALUES(6,3,1798720361147,'log',NULL,'info',X'576f726b696e67');
INSERT INTO warren_journal VALUES(6,4,1798720361147,'output',NULL,NULL,X'68616c66');
INSERT INTO warren_journal VALUES(4,8,1798720362947,'signal','entry:7','early',X'31');
INSERT INTO warren_journal VALUES(4,9,1798720362947,'action',NULL,'root@vm',X'7369676e616c6c656420276561726c7927');
INSERT INTO warren_journal VALUES(12,1,1798720363431,'action',NULL,'root@vm',X'63616e63656c6c6564');
CREATE TABLE warren_alias (alias TEXT NOT NULL, queue TEXT NOT NULL, job BIGINT NOT NULL, PRIMARY KEY (alias, queue));
CREATE TABLE warren_dependency (job BIGINT NOT NULL, needs BIGINT NOT NULL, role TEXT, is_joined BIGINT, PRIMARY KEY (job, needs));
INSERT INTO warren_dependency VALUES(4,5,'child',1);
INSERT INTO warren_dependency VALUES(10,9,NULL,NULL);
CREATE TABLE warren_member (group_id TEXT NOT NULL, job BIGINT NOT NULL, at BIGINT NOT NULL, PRIMARY KEY (group_id, job));
CREATE TABLE warren_wake (seq INTEGER PRIMARY KEY AUTOINCREMENT, needs BIGINT, group_id TEXT, after_seq BIGINT NOT NULL, parent BIGINT, last_seq BIGINT, is_at_once BIGINT);
CREATE TABLE warren_follow_up (
    run BIGINT NOT NULL, position BIGINT NOT NULL, at BIGINT NOT NULL, uid BIGINT NOT NULL,
    queue TEXT NOT NULL, delay_ms BIGINT NOT NULL, properties BLOB NOT NULL, body BLOB NOT NULL,
    PRIMARY KEY (run, position));
CREATE TABLE warren_line (
    queue TEXT NOT NULL, version BIGINT NOT NULL, ready BIGINT NOT NULL, running BIGINT NOT NULL,
    head BIGINT NOT NULL, tail BIGINT NOT NULL, counted_at BIGINT NOT NULL, PRIMARY KEY (queue, version));
INSERT INTO warren_line VALUES('release-3',1,0,0,9223372036854775807,0,1798720360546);
CREATE TABLE warren_rate (
    queue TEXT NOT NULL, job_key TEXT NOT NULL, full_at_us BIGINT NOT NULL, PRIMARY KEY (queue, job_key));
CREATE TABLE warren_named_rate (
    name TEXT PRIMARY KEY, rate_count BIGINT, rate_period_ms BIGINT, rate_burst BIGINT,
    key_rate_count BIGINT, key_rate_period_ms BIGINT, key_rate_burst BIGINT);
INSERT INTO warren_named_rate VALUES('crm',20,1000,4,NULL,NULL,NULL);
CREATE TABLE warren_schedule (
    name TEXT PRIMARY KEY, queue TEXT NOT NULL, expression TEXT NOT NULL, zone TEXT NOT NULL, overlap TEXT NOT NULL,
    starts_at BIGINT, ends_at BIGINT, jitter_ms BIGINT NOT NULL, catch_up_ms BIGINT NOT NULL, is_urgent BIGINT NOT NULL,
    expire_ms BIGINT, job_key TEXT, unique_key TEXT, properties BLOB NOT NULL, body BLOB NOT NULL,
    next_at BIGINT, due_at BIGINT, last_at BIGINT, skipped TEXT, skips_in_a_row BIGINT NOT NULL, is_paused BIGINT NOT NULL,
    last_job BIGINT, last_job_id TEXT, last_state TEXT, declared_by BIGINT, declared_with TEXT, retired_at BIGINT, is_orphaned BIGINT NOT NULL);
INSERT INTO warren_schedule VALUES('yearly','release-3','0 0 1 1 *','Europe/Berlin','skip',NULL,NULL,0,600000,0,NULL,NULL,NULL,X'8020106170706c69636174696f6e2f6a736f6e0563686f7265',X'7b7d',1798758000000,NULL,NULL,NULL,0,1,NULL,NULL,NULL,NULL,NULL,NULL,0);
CREATE TABLE warren_audit (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, at BIGINT NOT NULL, who TEXT NOT NULL, action TEXT NOT NULL, queue TEXT,
    fields TEXT NOT NULL, count BIGINT, error TEXT);
INSERT INTO warren_audit VALUES(1,1798720360200,'root@vm','declare','release-3','{"retention":"36500d"}',1,NULL);
INSERT INTO warren_audit VALUES(2,1798720360387,'root@vm','declare','release-3-celery','{"format":"celery"}',1,NULL);
INSERT INTO warren_audit VALUES(3,1798720360543,'root@vm','limit','release-3','{"key_concurrency":"1"}',1,NULL);
INSERT INTO warren_audit VALUES(4,1798720360595,'root@vm','rate',NULL,'{"name":"crm","rate":"20/s"}',1,NULL);
INSERT INTO warren_audit VALUES(5,1798720360650,'root@vm','schedules/set','release-3','{"job":"chore","name":"yearly","when":"@yearly","zone":"Europe/Berlin"}',1,NULL);
INSERT INTO warren_audit VALUES(6,1798720360707,'root@vm','schedules/pause','release-3','{"name":"yearly"}',1,NULL);
INSERT INTO warren_audit VALUES(7,1798720362940,'root@vm','jobs/signal','release-3','{"body":"(replaced)","id":"flow","name":"early"}',1,NULL);
INSERT INTO warren_audit VALUES(8,1798720363424,'root@vm','jobs/cancel','release-3','{"id":"cancelled"}',1,NULL);
CREATE TABLE warren_worker (process BIGINT PRIMARY KEY, id TEXT NOT NULL, virtual_host TEXT, seen_at BIGINT NOT NULL, broker TEXT, presence TEXT);
INSERT INTO warren_worker VALUES(5519442701905054,'7@host','/',1798720360903,NULL,NULL);
CREATE TABLE warren_outgoing (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, due_at BIGINT NOT NULL, queue TEXT NOT NULL, target TEXT NOT NULL,
    is_reply BIGINT NOT NULL, properties BLOB NOT NULL, body BLOB NOT NULL);
CREATE TABLE warren_history (
    minute BIGINT NOT NULL, queue TEXT NOT NULL, process BIGINT NOT NULL, acks BIGINT NOT NULL,
    failures BIGINT NOT NULL, runs BIGINT NOT NULL, run_us BIGINT NOT NULL, PRIMARY KEY (minute, queue, process));
CREATE TABLE warren_outbox (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, queue TEXT NOT NULL, job TEXT, body TEXT, body_bytes BLOB, id TEXT,
    content_type TEXT, headers TEXT, priority TEXT, delay_ms BIGINT, job_key TEXT, unique_key TEXT,
    unique_ms BIGINT, debounce_ms BIGINT, group_id TEXT, after_id TEXT, after_group TEXT, error TEXT,
    debounce_max_ms BIGINT, action TEXT DEFAULT 'publish', expire_ms BIGINT, after_ids TEXT, signal TEXT, signal_id TEXT, inserted_at BIGINT DEFAULT (CAST((julianday('now') - 2440587.5) * 86400000 AS BIGINT)));
INSERT INTO warren_outbox VALUES(1,'release-3','chore','{}',NULL,'outbox',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'publish',NULL,NULL,NULL,NULL,1798720368138);
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('warren_audit',8);
INSERT INTO sqlite_sequence VALUES('warren_job',12);
INSERT INTO sqlite_sequence VALUES('warren_outbox',1);
CREATE INDEX warren_outbox_new ON warren_outbox (seq) WHERE error IS NULL;
CREATE INDEX warren_outbox_steering ON warren_outbox (queue, lower(action)) WHERE lower(action) IN ('cancel', 'signal') AND error || '' IS NULL;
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
CREATE INDEX warren_outgoing_due ON warren_outgoing (due_at, seq);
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
COMMIT;
