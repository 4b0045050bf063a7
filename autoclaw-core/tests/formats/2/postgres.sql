SET check_function_bodies = false;
CREATE FUNCTION autoclaw_delete_unused_blob() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM FROM autoclaw_blobs WHERE id = old.blob FOR UPDATE;
    DELETE FROM autoclaw_blobs
        WHERE id = old.blob AND NOT EXISTS (SELECT FROM autoclaw_blob_uses WHERE blob = old.blob);
    RETURN NULL;
END $$;
CREATE FUNCTION autoclaw_is_alive(worker bigint) RETURNS boolean
    LANGUAGE sql
    AS $$
    SELECT EXISTS (SELECT FROM autoclaw_workers WHERE id = worker AND expires > now())
        AND (pg_postmaster_start_time() > now() - interval '3 seconds'
            OR NOT pg_try_advisory_xact_lock_shared(worker))
$$;
CREATE FUNCTION autoclaw_refuse_format_1() RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RAISE 'this store has been migrated to format 2, which this worker cannot use: upgrade AutoClaw';
END $$;
CREATE TABLE autoclaw_blob_uses (
    session bigint NOT NULL,
    blob bigint NOT NULL
);
CREATE TABLE autoclaw_blobs (
    id bigint NOT NULL,
    tenant text NOT NULL COLLATE pg_catalog."C",
    hash text NOT NULL COLLATE pg_catalog."C",
    bytes bytea NOT NULL
);
ALTER TABLE autoclaw_blobs ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME autoclaw_blobs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE autoclaw_counters (
    tenant text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    period bigint NOT NULL,
    total bigint NOT NULL
);
CREATE TABLE autoclaw_events (
    session bigint NOT NULL,
    seq bigint NOT NULL,
    body text NOT NULL,
    checksum bigint NOT NULL,
    prompt text COLLATE pg_catalog."C"
);
CREATE TABLE autoclaw_format (
    format bigint
);
CREATE TABLE autoclaw_logs (
    id bigint CONSTRAINT autoclaw_sessions_id_not_null NOT NULL,
    tenant text CONSTRAINT autoclaw_sessions_tenant_not_null NOT NULL COLLATE pg_catalog."C",
    name text CONSTRAINT autoclaw_sessions_name_not_null NOT NULL COLLATE pg_catalog."C",
    len bigint DEFAULT 0 CONSTRAINT autoclaw_sessions_len_not_null NOT NULL,
    running boolean DEFAULT false CONSTRAINT autoclaw_sessions_running_not_null NOT NULL,
    holder bigint,
    token bigint CONSTRAINT autoclaw_sessions_token_not_null NOT NULL,
    parent text COLLATE pg_catalog."C"
);
CREATE VIEW autoclaw_sessions AS
 SELECT id,
    tenant,
    name,
    len,
    running,
    holder,
    token,
    parent
   FROM autoclaw_logs
  WHERE autoclaw_refuse_format_1()
  WITH CASCADED CHECK OPTION;
ALTER TABLE autoclaw_logs ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME autoclaw_sessions_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE autoclaw_snapshots (
    session bigint NOT NULL,
    body text NOT NULL,
    checksum bigint NOT NULL
);
CREATE TABLE autoclaw_tenant_values (
    tenant text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL
);
CREATE SEQUENCE autoclaw_tokens
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE autoclaw_workers (
    id bigint NOT NULL,
    expires timestamp with time zone NOT NULL
);
INSERT INTO autoclaw_blob_uses VALUES (1, 1);
INSERT INTO autoclaw_blob_uses VALUES (1, 2);
INSERT INTO autoclaw_blob_uses VALUES (1, 3);
INSERT INTO autoclaw_blobs OVERRIDING SYSTEM VALUE VALUES (1, 'default', '92b2fa58028958317e408bd84ecfa70f5ee35b121991dbc232c49d166353708b', '\x612070696374757265');
INSERT INTO autoclaw_blobs OVERRIDING SYSTEM VALUE VALUES (2, 'default', '1fac913789aba9dfc1a4c0e6e3998ae097eda2c86ab38e08b5db7069b77fa138', '\x7b22746f6f6c73223a5b7b226e616d65223a226e6f7465222c226465736372697074696f6e223a224120736b696c6c20666f72206120746573742e222c22706172616d6574657273223a7b2270726f70657274696573223a7b7d2c2274797065223a226f626a656374227d7d2c7b226e616d65223a22706179222c226465736372697074696f6e223a224120736b696c6c20666f72206120746573742e222c22706172616d6574657273223a7b2270726f70657274696573223a7b7d2c2274797065223a226f626a656374227d7d2c7b226e616d65223a22726563616c6c222c226465736372697074696f6e223a22476574206261636b206561726c6965722074657874207468617420776173206375742c207072756e6564206f722073756d6d6172697a65642e222c22706172616d6574657273223a7b226164646974696f6e616c50726f70657274696573223a66616c73652c2270726f70657274696573223a7b2268616e646c65223a7b226465736372697074696f6e223a224f72207468652068616e646c6520746f20726561642e222c226d696e696d756d223a302c2274797065223a22696e7465676572227d2c226f6666736574223a7b226d696e696d756d223a302c2274797065223a22696e7465676572227d2c227175657279223a7b226465736372697074696f6e223a22576f72647320746f2073656172636820666f722e222c2274797065223a22737472696e67227d7d2c2274797065223a226f626a656374227d2c2273746f636b223a747275657d2c7b226e616d65223a227363616e222c226465736372697074696f6e223a224120736b696c6c20666f72206120746573742e222c22706172616d6574657273223a7b2270726f70657274696573223a7b7d2c2274797065223a226f626a656374227d2c226b696e64223a226465666572726564227d2c7b226e616d65223a22736561726368222c226465736372697074696f6e223a22222c22706172616d6574657273223a7b2274797065223a227765625f736561726368227d2c226b696e64223a22686f73746564227d5d7d');
INSERT INTO autoclaw_blobs OVERRIDING SYSTEM VALUE VALUES (3, 'default', '51c6408eb52e17b2ca4e30b211ec0a861eca7f0cf88d9369d7caf3fa58d3278f', '\x255044462d312e340a2562696c6c2e7064660a312030206f626a0a3c3c202f54797065202f436174616c6f67202f5061676573203220302052203e3e0a656e646f626a0a322030206f626a0a3c3c202f54797065202f5061676573202f4b696473205b3320302052203420302052205d202f436f756e742032203e3e0a656e646f626a0a332030206f626a0a3c3c202f54797065202f50616765202f506172656e74203220302052202f4d65646961426f78205b302030203920395d203e3e0a656e646f626a0a342030206f626a0a3c3c202f54797065202f50616765202f506172656e74203220302052202f4d65646961426f78205b302030203920395d203e3e0a656e646f626a0a787265660a3020350a303030303030303030302036353533352066200a30303030303030303139203030303030206e200a30303030303030303638203030303030206e200a30303030303030313332203030303030206e200a30303030303030313939203030303030206e200a747261696c65720a3c3c202f53697a652035202f526f6f74203120302052203e3e0a7374617274787265660a3236360a2525454f460a');
INSERT INTO autoclaw_events VALUES (1, 0, '{"format":2,"seq":0,"at":1798893906351,"writer":3631306073,"event":{"type":"permissions","limit":"workspace"}}', 2084960287, NULL);
INSERT INTO autoclaw_events VALUES (1, 1, '{"format":2,"seq":1,"at":1798893906358,"writer":2676866468,"event":{"type":"prompt"}}', 2107767171, '1fac913789aba9dfc1a4c0e6e3998ae097eda2c86ab38e08b5db7069b77fa138');
INSERT INTO autoclaw_events VALUES (1, 2, '{"format":2,"seq":2,"at":1798893906358,"writer":2676866468,"event":{"type":"turn_started","context":"ada"}}', 640649907, NULL);
INSERT INTO autoclaw_events VALUES (1, 3, '{"format":2,"seq":3,"at":1798893906358,"writer":2676866468,"event":{"type":"user","content":[{"text":"Note this."},{"image":{"media_type":"image/png","sha256":"92b2fa58028958317e408bd84ecfa70f5ee35b121991dbc232c49d166353708b","size":9}}]}}', 1103289762, NULL);
INSERT INTO autoclaw_events VALUES (1, 4, '{"format":2,"seq":4,"at":1798893906366,"writer":2676866468,"event":{"type":"skills_loaded","names":["scan"]}}', 1554116098, NULL);
INSERT INTO autoclaw_events VALUES (1, 5, '{"format":2,"seq":5,"at":1798893906367,"writer":2676866468,"event":{"type":"route","model":"scripted/model","tool_mode":"native"}}', 345624940, NULL);
INSERT INTO autoclaw_events VALUES (1, 6, '{"format":2,"seq":6,"at":1798893906370,"writer":2676866468,"timing":{"total_us":62},"event":{"type":"reply","parts":[{"opaque":{"by":"scripted/model","kind":"web_search_call","data":"{\"query\":\"bills\"}","size":17}},{"call":{"name":"note","arguments":"{}"}},{"call":{"name":"note","arguments":"{}"}},{"call":{"name":"note","arguments":"{}"}},{"call":{"name":"note","arguments":"{}"}}],"usage":{"input":700,"output":40,"cache_read":300,"cache_write":0,"reasoning":12,"cost":0.0012},"id":"reply-1"}}', 1088409524, NULL);
INSERT INTO autoclaw_events VALUES (1, 7, '{"format":2,"seq":7,"at":1798893906372,"writer":2676866468,"timing":{"total_us":833},"event":{"type":"result","call":3,"skill":"note","output":"ada","state":{"notes":["word word word word word word word word word word word word word word word word word word word word word word word word word word word word word word "]}}}', 1893436602, NULL);
INSERT INTO autoclaw_events VALUES (1, 8, '{"format":2,"seq":8,"at":1798893906374,"writer":2676866468,"timing":{"total_us":634},"event":{"type":"result","call":4,"skill":"note","output":"ada","state":{"notes":["word word word word word word word word word word word word word word word word word word word word word word word word word word word word word word ","word word word word word word word word word word word word word word word word word word word word word word word word word word word word word word "]}}}', 1293993391, NULL);
INSERT INTO autoclaw_events VALUES (1, 9, '{"format":2,"seq":9,"at":1798893906375,"writer":2676866468,"timing":{"total_us":487},"event":{"type":"result","call":5,"skill":"note","output":"ada","patches":{"notes":[{"op":"splice","start":2,"remove":0,"items":["word word word word word word word word word word word word word word word word word word word word word word word word word word word word word word "]}]}}}', 3548172520, NULL);
INSERT INTO autoclaw_events VALUES (1, 10, '{"format":2,"seq":10,"at":1798893906376,"writer":2676866468,"timing":{"total_us":335},"event":{"type":"result","call":6,"skill":"note","output":"ada","patches":{"notes":[{"op":"splice","start":3,"remove":0,"items":["word word word word word word word word word word word word word word word word word word word word word word word word word word word word word word "]}]}}}', 1520108713, NULL);
INSERT INTO autoclaw_events VALUES (1, 11, '{"format":2,"seq":11,"at":1798893906378,"writer":2676866468,"timing":{"total_us":53,"first_token_us":45},"event":{"type":"reply","parts":[{"text":"Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. Noted. "}]}}', 1642456058, NULL);
INSERT INTO autoclaw_events VALUES (1, 12, '{"format":2,"seq":12,"at":1798893906379,"writer":2676866468,"event":{"type":"turn_ended","outcome":"answered"}}', 2973062741, NULL);
INSERT INTO autoclaw_events VALUES (1, 13, '{"format":2,"seq":13,"at":1798893906384,"writer":3070027280,"timing":{"total_us":73,"first_token_us":65},"event":{"type":"aside","purpose":"summary","keep":3,"instruction":"Do not call a tool. Summarize the conversation so far, and any earlier summary, in at most 743 words. You will go on from the summary alone, so keep the user''s wishes, the decisions, the exact names and figures, what failed, and what is left to do.","stock":true,"model":"scripted/model","response":{"parts":[{"text":"Four notes were made."}]}}}', 2719852409, NULL);
INSERT INTO autoclaw_events VALUES (1, 14, '{"format":2,"seq":14,"at":1798893906385,"writer":3070027280,"event":{"type":"compacted","method":"summary","summary":{"before":7,"carried":"[Messages 1 to 6 have left the window. `recall` finds them.]\n\nThe user''s first request:\nNote this.\n\nKeys in the session''s state:\nnotes\n\nHandles of the latest results:\n#1 the user''s attachments\n#3 note({})\n#4 note({})\n#5 note({})\n#6 note({})\n\nSummary so far:\n","text":"Four notes were made."},"stock":true}}', 1042988508, NULL);
INSERT INTO autoclaw_events VALUES (1, 15, '{"format":2,"seq":15,"at":1798893906390,"writer":2141563832,"event":{"type":"turn_started","origin":{"custom":"timer"},"context":"ada"}}', 2963654791, NULL);
INSERT INTO autoclaw_events VALUES (1, 16, '{"format":2,"seq":16,"at":1798893906390,"writer":2141563832,"event":{"type":"user","text":"Pay the bill."}}', 700076170, NULL);
INSERT INTO autoclaw_events VALUES (1, 17, '{"format":2,"seq":17,"at":1798893906391,"writer":2141563832,"timing":{"total_us":57,"first_token_us":45},"event":{"type":"request_failed","error":{"code":"ERROR_BAD_RESPONSE","message":"scripted/model stopped with ``","retryable":true},"partial":{"model":"scripted/model","text":"Half a","usage":{"input":678,"output":2,"cache_read":0,"cache_write":0,"estimated":true}}}}', 35255996, NULL);
INSERT INTO autoclaw_events VALUES (1, 18, '{"format":2,"seq":18,"at":1798893906392,"writer":2141563832,"event":{"type":"turn_failed","error":{"code":"ERROR_BAD_RESPONSE","message":"scripted/model stopped with ``","retryable":true}}}', 1177110554, NULL);
INSERT INTO autoclaw_events VALUES (1, 19, '{"format":2,"seq":19,"at":1798893906396,"writer":1376245227,"event":{"type":"turn_resumed"}}', 2561525618, NULL);
INSERT INTO autoclaw_events VALUES (1, 20, '{"format":2,"seq":20,"at":1798893906397,"writer":1376245227,"timing":{"total_us":63,"first_token_us":54},"event":{"type":"draft","model":"scripted/model","response":{"parts":[{"text":"Hm."},{"call":{"name":"scan","arguments":"{}"}}]}}}', 2114303282, NULL);
INSERT INTO autoclaw_events VALUES (1, 21, '{"format":2,"seq":21,"at":1798893906398,"writer":1376245227,"event":{"type":"reply","parts":[{"call":{"name":"scan","arguments":"{}"}}]}}', 113939770, NULL);
INSERT INTO autoclaw_events VALUES (1, 22, '{"format":2,"seq":22,"at":1798893906403,"writer":1376245227,"timing":{"total_us":828},"event":{"type":"result","call":10,"skill":"scan","output":"Scanned.","attachments":[{"document":{"name":"bill.pdf","pages":2,"sha256":"51c6408eb52e17b2ca4e30b211ec0a861eca7f0cf88d9369d7caf3fa58d3278f","size":429}}]}}', 1897015627, NULL);
INSERT INTO autoclaw_events VALUES (1, 23, '{"format":2,"seq":23,"at":1798893906407,"writer":1376245227,"timing":{"total_us":90},"event":{"type":"reply","parts":[{"call":{"name":"pay","arguments":"{}"}}]}}', 2546111498, NULL);
INSERT INTO autoclaw_events VALUES (1, 24, '{"format":2,"seq":24,"at":1798893906409,"writer":1376245227,"event":{"type":"approval_asked","call":12,"skill":"pay","arguments":{},"reason":"the skill needs approval"}}', 2350102853, NULL);
INSERT INTO autoclaw_events VALUES (1, 25, '{"format":2,"seq":25,"at":1798893906410,"writer":1376245227,"event":{"type":"turn_paused"}}', 4132636847, NULL);
INSERT INTO autoclaw_events VALUES (6, 0, '{"format":2,"seq":0,"at":0,"writer":0,"event":{"type":"turn_started","origin":"delegate","parent":"kept"}}', 855316712, NULL);
INSERT INTO autoclaw_format VALUES (2);
INSERT INTO autoclaw_logs OVERRIDING SYSTEM VALUE VALUES (1, 'default', 'kept', 26, false, NULL, 9, NULL);
INSERT INTO autoclaw_logs OVERRIDING SYSTEM VALUE VALUES (6, 'default', 'helper', 1, true, NULL, 10, 'kept');
INSERT INTO autoclaw_workers VALUES (880689198017490862, '2027-01-02 12:45:36.341801+00');
SELECT pg_catalog.setval('autoclaw_blobs_id_seq', 3, true);
SELECT pg_catalog.setval('autoclaw_sessions_id_seq', 6, true);
SELECT pg_catalog.setval('autoclaw_tokens', 10, true);
ALTER TABLE ONLY autoclaw_blob_uses
    ADD CONSTRAINT autoclaw_blob_uses_pkey PRIMARY KEY (session, blob);
ALTER TABLE ONLY autoclaw_blobs
    ADD CONSTRAINT autoclaw_blobs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY autoclaw_blobs
    ADD CONSTRAINT autoclaw_blobs_tenant_hash_key UNIQUE (tenant, hash);
ALTER TABLE ONLY autoclaw_counters
    ADD CONSTRAINT autoclaw_counters_pkey PRIMARY KEY (tenant, name);
ALTER TABLE ONLY autoclaw_events
    ADD CONSTRAINT autoclaw_events_pkey PRIMARY KEY (session, seq);
ALTER TABLE ONLY autoclaw_logs
    ADD CONSTRAINT autoclaw_sessions_pkey PRIMARY KEY (id);
ALTER TABLE ONLY autoclaw_logs
    ADD CONSTRAINT autoclaw_sessions_tenant_name_key UNIQUE (tenant, name);
ALTER TABLE ONLY autoclaw_snapshots
    ADD CONSTRAINT autoclaw_snapshots_pkey PRIMARY KEY (session);
ALTER TABLE ONLY autoclaw_tenant_values
    ADD CONSTRAINT autoclaw_tenant_values_pkey PRIMARY KEY (tenant, key);
ALTER TABLE ONLY autoclaw_workers
    ADD CONSTRAINT autoclaw_workers_pkey PRIMARY KEY (id);
CREATE INDEX autoclaw_children ON autoclaw_logs USING btree (tenant, parent) WHERE (parent IS NOT NULL);
CREATE INDEX autoclaw_running_sessions ON autoclaw_logs USING btree (id) WHERE running;
CREATE INDEX autoclaw_users_of_blobs ON autoclaw_blob_uses USING btree (blob);
CREATE TRIGGER delete_unused_blob AFTER DELETE ON autoclaw_blob_uses FOR EACH ROW EXECUTE FUNCTION autoclaw_delete_unused_blob();
ALTER TABLE ONLY autoclaw_blob_uses
    ADD CONSTRAINT autoclaw_blob_uses_blob_fkey FOREIGN KEY (blob) REFERENCES autoclaw_blobs(id);
ALTER TABLE ONLY autoclaw_blob_uses
    ADD CONSTRAINT autoclaw_blob_uses_session_fkey FOREIGN KEY (session) REFERENCES autoclaw_logs(id) ON DELETE CASCADE;
ALTER TABLE ONLY autoclaw_events
    ADD CONSTRAINT autoclaw_events_session_fkey FOREIGN KEY (session) REFERENCES autoclaw_logs(id) ON DELETE CASCADE;
ALTER TABLE ONLY autoclaw_snapshots
    ADD CONSTRAINT autoclaw_snapshots_session_fkey FOREIGN KEY (session) REFERENCES autoclaw_logs(id) ON DELETE CASCADE;
