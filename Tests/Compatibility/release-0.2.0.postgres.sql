SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE FUNCTION public.warren_notify() RETURNS trigger
    LANGUAGE plpgsql
    AS $$BEGIN NOTIFY warren; RETURN NULL; END$$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.warren_dependencies (
    job bigint NOT NULL,
    needs bigint NOT NULL
);
CREATE TABLE public.warren_history (
    minute bigint NOT NULL,
    queue text NOT NULL COLLATE pg_catalog."C",
    process bigint NOT NULL,
    acks bigint NOT NULL,
    failures bigint NOT NULL,
    runs bigint NOT NULL,
    run_us bigint NOT NULL
);
CREATE TABLE public.warren_jobs (
    seq bigint NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    created_at bigint NOT NULL,
    job_key text COLLATE pg_catalog."C",
    group_id text COLLATE pg_catalog."C",
    unique_key text COLLATE pg_catalog."C",
    unique_until bigint,
    after_group text COLLATE pg_catalog."C",
    is_urgent bigint NOT NULL,
    queue text NOT NULL COLLATE pg_catalog."C",
    name text COLLATE pg_catalog."C",
    size bigint NOT NULL,
    state text NOT NULL COLLATE pg_catalog."C",
    generation bigint NOT NULL,
    run_at bigint NOT NULL,
    due_at bigint,
    waits_for text COLLATE pg_catalog."C",
    line_at bigint,
    is_blocked bigint NOT NULL,
    holds_key bigint NOT NULL,
    has_dependents bigint NOT NULL,
    attempts bigint NOT NULL,
    token bigint,
    process bigint,
    worker text,
    started_at bigint,
    ended_at bigint,
    progress bigint,
    error text,
    cancel_reason text,
    has_checkpoint bigint NOT NULL,
    result_size bigint,
    runs text
);
ALTER TABLE public.warren_jobs ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.warren_jobs_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.warren_outbox (
    seq bigint NOT NULL,
    queue text NOT NULL,
    job text,
    body text,
    body_bytes bytea,
    id text,
    content_type text,
    headers text,
    priority text,
    delay_ms bigint,
    job_key text,
    unique_key text,
    unique_ms bigint,
    debounce_ms bigint,
    group_id text,
    after_id text,
    after_group text,
    error text
);
ALTER TABLE public.warren_outbox ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.warren_outbox_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.warren_outgoing (
    seq bigint NOT NULL,
    due_at bigint NOT NULL,
    queue text NOT NULL,
    target text NOT NULL,
    is_reply bigint NOT NULL,
    properties bytea NOT NULL,
    body bytea NOT NULL
);
ALTER TABLE public.warren_outgoing ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.warren_outgoing_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.warren_payloads (
    job bigint NOT NULL,
    properties bytea NOT NULL,
    checkpoint bytea,
    result_type text,
    result bytea,
    body bytea NOT NULL
);
CREATE TABLE public.warren_queues (
    name text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL,
    format text NOT NULL,
    is_tracked bigint DEFAULT 1 NOT NULL,
    retention_ms bigint,
    rate_count bigint,
    rate_period_ms bigint,
    rate_burst bigint,
    concurrency bigint,
    key_rate_count bigint,
    key_rate_period_ms bigint,
    key_rate_burst bigint,
    key_concurrency bigint,
    dead_holds_key bigint DEFAULT 0 NOT NULL,
    held_until bigint DEFAULT 0 NOT NULL
);
CREATE TABLE public.warren_rates (
    queue text NOT NULL COLLATE pg_catalog."C",
    job_key text NOT NULL COLLATE pg_catalog."C",
    full_at_us bigint NOT NULL
);
CREATE TABLE public.warren_store (
    id bigint NOT NULL,
    version bigint NOT NULL
);
CREATE TABLE public.warren_workers (
    process bigint NOT NULL,
    id text NOT NULL,
    seen_at bigint NOT NULL
);
INSERT INTO public.warren_dependencies VALUES (10, 8);
INSERT INTO public.warren_history VALUES (29977031, 'release-2', 8350248544776063, 1, 1, 1, 1423);
INSERT INTO public.warren_jobs OVERRIDING SYSTEM VALUE VALUES (5, 'running', 1798621870935, 'k', 'g', NULL, NULL, NULL, 0, 'release-2', NULL, 14, 'running', 1, 1798621870935, NULL, NULL, NULL, 0, 1, 0, 1, 3377824685660066, 3062347663321131, '32093@vm', 1798621871344, NULL, NULL, NULL, NULL, 1, NULL, NULL);
INSERT INTO public.warren_jobs OVERRIDING SYSTEM VALUE VALUES (3, 'dead', 1798621870645, NULL, NULL, NULL, NULL, NULL, 0, 'release-2', NULL, 11, 'dead', 1, 1798621870645, NULL, NULL, NULL, 0, 0, 0, 1, 3377824685660064, 3062347663321131, '32093@vm', 1798621871344, 1798621871367, NULL, 'declined', NULL, 0, NULL, '[{"attempt":1,"endedAt":"2026-12-30T09:11:11.367Z","error":"declined","outcome":"failed","startedAt":"2026-12-30T09:11:11.344Z","worker":"32093@vm"}]');
INSERT INTO public.warren_jobs OVERRIDING SYSTEM VALUE VALUES (2, 'done', 1798621870447, NULL, NULL, NULL, NULL, NULL, 0, 'release-2', NULL, 11, 'succeeded', 1, 1798621870447, NULL, NULL, NULL, 0, 0, 0, 1, 3377824685660063, 3062347663321131, '32093@vm', 1798621871344, 1798621871367, NULL, NULL, NULL, 0, 6, NULL);
INSERT INTO public.warren_jobs OVERRIDING SYSTEM VALUE VALUES (4, 'retrying', 1798621870782, NULL, NULL, NULL, NULL, NULL, 0, 'release-2', NULL, 15, 'retrying', 2, 1798625471367, 1798625471367, 'time', NULL, 0, 0, 0, 1, 3377824685660065, 3062347663321131, '32093@vm', 1798621871344, NULL, NULL, 'busy', NULL, 0, NULL, '[{"attempt":1,"endedAt":"2026-12-30T09:11:11.367Z","error":"busy","outcome":"failed","startedAt":"2026-12-30T09:11:11.344Z","worker":"32093@vm"}]');
INSERT INTO public.warren_jobs OVERRIDING SYSTEM VALUE VALUES (6, 'second', 1798621872822, 'k', 'g', NULL, NULL, NULL, 0, 'release-2', NULL, 13, 'waiting', 1, 1798621872822, NULL, 'key', NULL, 0, 0, 0, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL);
INSERT INTO public.warren_jobs OVERRIDING SYSTEM VALUE VALUES (7, 'third', 1798621872917, 'k', 'g', NULL, NULL, NULL, 0, 'release-2', NULL, 12, 'waiting', 1, 1798621872917, NULL, 'key', NULL, 0, 0, 0, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL);
INSERT INTO public.warren_jobs OVERRIDING SYSTEM VALUE VALUES (9, 'report', 1798621873203, NULL, NULL, NULL, NULL, 'g', 0, 'release-2', NULL, 13, 'waiting', 1, 1798621873203, NULL, 'jobs', NULL, 1, 0, 0, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL);
INSERT INTO public.warren_jobs OVERRIDING SYSTEM VALUE VALUES (10, 'after', 1798621873373, NULL, NULL, NULL, NULL, NULL, 0, 'release-2', NULL, 12, 'waiting', 1, 1798621873373, NULL, 'jobs', NULL, 1, 0, 0, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL);
INSERT INTO public.warren_jobs OVERRIDING SYSTEM VALUE VALUES (8, 'ready', 1798621873027, NULL, 'g', NULL, NULL, NULL, 0, 'release-2', NULL, 12, 'ready', 1, 1798621873027, NULL, NULL, NULL, 0, 0, 1, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL);
INSERT INTO public.warren_jobs OVERRIDING SYSTEM VALUE VALUES (11, 'delayed', 1798621873521, NULL, NULL, 'u', NULL, NULL, 0, 'release-2', NULL, 14, 'waiting', 1, 1798625473521, 1798625473521, 'time', NULL, 0, 0, 0, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL);
INSERT INTO public.warren_outbox OVERRIDING SYSTEM VALUE VALUES (1, 'release-2', NULL, 'outbox''s body', NULL, 'outbox', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.warren_payloads VALUES (3, '\x1080020464656164', NULL, NULL, NULL, '\x64656164277320626f6479');
INSERT INTO public.warren_payloads VALUES (5, '\x3080000000240a77617272656e2d6b657953000000016b0c77617272656e2d67726f7570530000000167020772756e6e696e67', '\x7b2270616765223a20377d', NULL, NULL, '\x72756e6e696e67277320626f6479');
INSERT INTO public.warren_payloads VALUES (4, '\x3080000000640f77617272656e2d617474656d7074736c00000000000000010c77617272656e2d6572726f725300000004627573791077617272656e2d6661696c65642d61746c000001a2c637bd010d77617272656e2d776f726b65725300000008333230393340766d02087265747279696e67', NULL, NULL, NULL, '\x7265747279696e67277320626f6479');
INSERT INTO public.warren_payloads VALUES (2, '\x10800204646f6e65', NULL, NULL, '\x726573756c74', '\x646f6e65277320626f6479');
INSERT INTO public.warren_payloads VALUES (6, '\x3080000000240a77617272656e2d6b657953000000016b0c77617272656e2d67726f757053000000016702067365636f6e64', NULL, NULL, NULL, '\x7365636f6e64277320626f6479');
INSERT INTO public.warren_payloads VALUES (7, '\x3080000000240a77617272656e2d6b657953000000016b0c77617272656e2d67726f757053000000016702057468697264', NULL, NULL, NULL, '\x7468697264277320626f6479');
INSERT INTO public.warren_payloads VALUES (8, '\x3080000000130c77617272656e2d67726f757053000000016702057265616479', NULL, NULL, NULL, '\x7265616479277320626f6479');
INSERT INTO public.warren_payloads VALUES (9, '\x108002067265706f7274', NULL, NULL, NULL, '\x7265706f7274277320626f6479');
INSERT INTO public.warren_payloads VALUES (10, '\x108002056166746572', NULL, NULL, NULL, '\x6166746572277320626f6479');
INSERT INTO public.warren_payloads VALUES (11, '\x1080020764656c61796564', NULL, NULL, NULL, '\x64656c61796564277320626f6479');
INSERT INTO public.warren_queues VALUES ('release-2', 'quorum', 'warren', 1, 3153600000000, 50, 1000, 10, NULL, NULL, NULL, NULL, 1, 0, 0);
INSERT INTO public.warren_rates VALUES ('release-2', '', 1798621871424000);
INSERT INTO public.warren_store VALUES (2543421396458897, 1);
INSERT INTO public.warren_workers VALUES (8350248544776063, '31954@vm', 1798621870108);
INSERT INTO public.warren_workers VALUES (3062347663321131, '32093@vm', 1798621871108);
SELECT pg_catalog.setval('public.warren_jobs_seq_seq', 11, true);
SELECT pg_catalog.setval('public.warren_outbox_seq_seq', 1, true);
SELECT pg_catalog.setval('public.warren_outgoing_seq_seq', 2, true);
ALTER TABLE ONLY public.warren_dependencies
    ADD CONSTRAINT warren_dependencies_pkey PRIMARY KEY (job, needs);
ALTER TABLE ONLY public.warren_history
    ADD CONSTRAINT warren_history_pkey PRIMARY KEY (minute, queue, process);
ALTER TABLE ONLY public.warren_jobs
    ADD CONSTRAINT warren_jobs_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY public.warren_outbox
    ADD CONSTRAINT warren_outbox_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY public.warren_outgoing
    ADD CONSTRAINT warren_outgoing_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY public.warren_payloads
    ADD CONSTRAINT warren_payloads_pkey PRIMARY KEY (job);
ALTER TABLE ONLY public.warren_queues
    ADD CONSTRAINT warren_queues_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.warren_rates
    ADD CONSTRAINT warren_rates_pkey PRIMARY KEY (queue, job_key);
ALTER TABLE ONLY public.warren_store
    ADD CONSTRAINT warren_store_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.warren_workers
    ADD CONSTRAINT warren_workers_pkey PRIMARY KEY (process);
CREATE INDEX warren_dependencies_needs ON public.warren_dependencies USING btree (needs);
CREATE INDEX warren_jobs_after_group ON public.warren_jobs USING btree (after_group) WHERE (after_group IS NOT NULL);
CREATE INDEX warren_jobs_cancelling ON public.warren_jobs USING btree (seq) WHERE (cancel_reason IS NOT NULL);
CREATE INDEX warren_jobs_due ON public.warren_jobs USING btree (due_at, seq) WHERE (due_at IS NOT NULL);
CREATE INDEX warren_jobs_ended ON public.warren_jobs USING btree (queue, ended_at, seq) WHERE (ended_at IS NOT NULL);
CREATE INDEX warren_jobs_group ON public.warren_jobs USING btree (group_id, created_at, seq) WHERE (group_id IS NOT NULL);
CREATE INDEX warren_jobs_group_unfinished ON public.warren_jobs USING btree (group_id, seq) WHERE ((group_id IS NOT NULL) AND (ended_at IS NULL));
CREATE UNIQUE INDEX warren_jobs_id ON public.warren_jobs USING btree (id, queue);
CREATE INDEX warren_jobs_key ON public.warren_jobs USING btree (job_key, created_at, seq) WHERE (job_key IS NOT NULL);
CREATE INDEX warren_jobs_key_holders ON public.warren_jobs USING btree (queue, job_key) WHERE (holds_key = 1);
CREATE INDEX warren_jobs_key_line ON public.warren_jobs USING btree (queue, job_key, seq) WHERE (waits_for = 'key'::text);
CREATE INDEX warren_jobs_name ON public.warren_jobs USING btree (name, created_at, seq) WHERE (name IS NOT NULL);
CREATE INDEX warren_jobs_queue_line ON public.warren_jobs USING btree (queue, line_at, seq) WHERE (waits_for = 'limit'::text);
CREATE INDEX warren_jobs_state ON public.warren_jobs USING btree (state, queue, created_at, seq);
CREATE INDEX warren_jobs_unique ON public.warren_jobs USING btree (unique_key, queue, seq) WHERE (unique_key IS NOT NULL);
CREATE INDEX warren_jobs_unique_unfinished ON public.warren_jobs USING btree (unique_key, queue, seq) WHERE ((unique_key IS NOT NULL) AND (ended_at IS NULL));
CREATE INDEX warren_outbox_new ON public.warren_outbox USING btree (seq) WHERE (error IS NULL);
CREATE INDEX warren_outgoing_due ON public.warren_outgoing USING btree (due_at, seq);
CREATE TRIGGER warren_notify AFTER INSERT ON public.warren_outbox FOR EACH STATEMENT EXECUTE FUNCTION public.warren_notify();
