SET check_function_bodies = false;
CREATE FUNCTION autoclaw_is_alive(worker bigint) RETURNS boolean
    LANGUAGE sql
    AS $$
    SELECT EXISTS (SELECT FROM autoclaw_workers WHERE id = worker AND expires > now())
        AND (pg_postmaster_start_time() > now() - interval '3 seconds'
            OR NOT pg_try_advisory_xact_lock_shared(worker))
$$;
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
    checksum bigint NOT NULL
);
CREATE TABLE autoclaw_format (
    format bigint
);
CREATE TABLE autoclaw_sessions (
    id bigint NOT NULL,
    tenant text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    len bigint DEFAULT 0 NOT NULL,
    running boolean DEFAULT false NOT NULL,
    holder bigint,
    token bigint NOT NULL
);
ALTER TABLE autoclaw_sessions ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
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
INSERT INTO autoclaw_events VALUES (1, 0, '{"seq":0,"at":1798892053025,"writer":2270096365,"event":{"type":"state","writes":{"autoclaw:read-only":true}}}', 501133594);
INSERT INTO autoclaw_events VALUES (1, 1, '{"seq":1,"at":1798892053045,"writer":2804901934,"event":{"type":"prompt","tools":[{"name":"ask_user_question","description":"Ask the user something that only they can tell you.","parameters":{"additionalProperties":false,"properties":{"multi_select":{"default":false,"description":"Whether several may be chosen.","type":"boolean"},"options":{"default":[],"description":"Answers to choose from.","items":{"type":"string"},"maxItems":20,"type":"array"},"question":{"description":"The question.","minLength":1,"type":"string"}},"required":["question"],"type":"object"}},{"name":"recall","description":"Get back earlier text that was cut, pruned or summarized.","parameters":{"additionalProperties":false,"properties":{"handle":{"description":"Or the handle to read.","minimum":0,"type":"integer"},"offset":{"minimum":0,"type":"integer"},"query":{"description":"Words to search for.","type":"string"}},"type":"object"}}]}}', 2067462917);
INSERT INTO autoclaw_events VALUES (1, 2, '{"seq":2,"at":1798892053045,"writer":2804901934,"event":{"type":"turn_started"}}', 2067936654);
INSERT INTO autoclaw_events VALUES (1, 3, '{"seq":3,"at":1798892053045,"writer":2804901934,"event":{"type":"user","text":"Hello."}}', 3634245163);
INSERT INTO autoclaw_events VALUES (1, 4, '{"seq":4,"at":1798892053048,"writer":2804901934,"event":{"type":"route","model":"openai/scripted","tool_mode":"native"}}', 41666818);
INSERT INTO autoclaw_events VALUES (1, 5, '{"seq":5,"at":1798892053059,"writer":2804901934,"timing":{"total_us":3705,"first_token_us":3609},"event":{"type":"reply","parts":[{"text":"Done."}],"raw_finish":"stop"}}', 3910864072);
INSERT INTO autoclaw_events VALUES (1, 6, '{"seq":6,"at":1798892053063,"writer":2804901934,"event":{"type":"turn_ended","outcome":"answered"}}', 167546911);
INSERT INTO autoclaw_events VALUES (3, 0, '{"seq":0,"at":1798892053444,"writer":754439952,"event":{"type":"prompt","tools":[{"name":"ask_user_question","description":"Ask the user something that only they can tell you.","parameters":{"additionalProperties":false,"properties":{"multi_select":{"default":false,"description":"Whether several may be chosen.","type":"boolean"},"options":{"default":[],"description":"Answers to choose from.","items":{"type":"string"},"maxItems":20,"type":"array"},"question":{"description":"The question.","minLength":1,"type":"string"}},"required":["question"],"type":"object"}},{"name":"code_execute","description":"Run a script in the workspace folder, and get its output. It has no network, and can write only there.","parameters":{"additionalProperties":false,"properties":{"code":{"description":"The script.","type":"string"},"language":{"description":"The script''s language.","enum":["python","bash"],"type":"string"},"timeout_seconds":{"description":"How long it may run. The default is 60.","maximum":600,"minimum":1,"type":["integer","null"]}},"required":["language","code"],"type":"object"}},{"name":"file_edit","description":"Replace a piece of a text file.","parameters":{"additionalProperties":false,"properties":{"new_text":{"description":"What to put there.","type":"string"},"old_text":{"description":"The exact text to replace. It has to occur once.","minLength":1,"type":"string"},"path":{"description":"The file.","type":"string"},"replace_all":{"default":false,"description":"Replace it however often it occurs.","type":"boolean"}},"required":["path","old_text","new_text"],"type":"object"}},{"name":"file_find","description":"Find files by name, by content, or by both. Case does not matter.","parameters":{"additionalProperties":false,"properties":{"contains":{"description":"Text to look for inside the files.","minLength":1,"type":["string","null"]},"path":{"description":"The folder to search. The default is the workspace.","type":["string","null"]},"pattern":{"description":"A glob for the name, such as `*.xlsx`, or for the path, such as `src/**/*.rs`.","type":["string","null"]}},"type":"object"}},{"name":"file_read","description":"Read a page of a text file, look at an image, or list a folder.","parameters":{"additionalProperties":false,"properties":{"limit":{"description":"How many lines at most. The default is 1000.","minimum":1,"type":["integer","null"]},"offset":{"description":"The first line to read, counting from 1.","minimum":1,"type":["integer","null"]},"path":{"description":"The file or folder.","type":"string"},"skip_bytes":{"description":"How many bytes of the first line to skip.","minimum":0,"type":["integer","null"]}},"required":["path"],"type":"object"}},{"name":"file_write","description":"Write a text file, in place of any that is there. Its folders are made.","parameters":{"additionalProperties":false,"properties":{"content":{"description":"Its whole content.","type":"string"},"path":{"description":"The file.","type":"string"}},"required":["path","content"],"type":"object"}},{"name":"recall","description":"Get back earlier text that was cut, pruned or summarized.","parameters":{"additionalProperties":false,"properties":{"handle":{"description":"Or the handle to read.","minimum":0,"type":"integer"},"offset":{"minimum":0,"type":"integer"},"query":{"description":"Words to search for.","type":"string"}},"type":"object"}}]}}', 1951348345);
INSERT INTO autoclaw_events VALUES (3, 1, '{"seq":1,"at":1798892053444,"writer":754439952,"event":{"type":"turn_started"}}', 4288543802);
INSERT INTO autoclaw_events VALUES (3, 2, '{"seq":2,"at":1798892053444,"writer":754439952,"event":{"type":"user","text":"Look at the dot."}}', 3362787969);
INSERT INTO autoclaw_events VALUES (3, 3, '{"seq":3,"at":1798892053455,"writer":754439952,"event":{"type":"route","model":"openai/scripted","tool_mode":"native"}}', 668416907);
INSERT INTO autoclaw_events VALUES (3, 4, '{"seq":4,"at":1798892053462,"writer":754439952,"timing":{"total_us":4441,"first_token_us":4329},"event":{"type":"reply","parts":[{"call":{"id":"c1","name":"file_read","arguments":"{\"path\":\"dot.png\"}"}}],"raw_finish":"stop"}}', 648047765);
INSERT INTO autoclaw_events VALUES (3, 5, '{"seq":5,"at":1798892053465,"writer":754439952,"timing":{"total_us":908},"event":{"type":"result","call":3,"skill":"file_read","output":"dot.png","images":[{"media_type":"image/png","base64":"iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="}]}}', 3536517010);
INSERT INTO autoclaw_events VALUES (3, 6, '{"seq":6,"at":1798892053473,"writer":754439952,"timing":{"total_us":4522,"first_token_us":4395},"event":{"type":"reply","parts":[{"text":"Done."}],"raw_finish":"stop"}}', 3914169886);
INSERT INTO autoclaw_events VALUES (3, 7, '{"seq":7,"at":1798892053478,"writer":754439952,"event":{"type":"turn_ended","outcome":"answered"}}', 2669540244);
INSERT INTO autoclaw_events VALUES (4, 0, '{"seq":0,"at":1798892053817,"writer":2915632321,"event":{"type":"prompt","tools":[{"name":"ask_user_question","description":"Ask the user something that only they can tell you.","parameters":{"additionalProperties":false,"properties":{"multi_select":{"default":false,"description":"Whether several may be chosen.","type":"boolean"},"options":{"default":[],"description":"Answers to choose from.","items":{"type":"string"},"maxItems":20,"type":"array"},"question":{"description":"The question.","minLength":1,"type":"string"}},"required":["question"],"type":"object"}},{"name":"recall","description":"Get back earlier text that was cut, pruned or summarized.","parameters":{"additionalProperties":false,"properties":{"handle":{"description":"Or the handle to read.","minimum":0,"type":"integer"},"offset":{"minimum":0,"type":"integer"},"query":{"description":"Words to search for.","type":"string"}},"type":"object"}}]}}', 3856877972);
INSERT INTO autoclaw_events VALUES (4, 1, '{"seq":1,"at":1798892053817,"writer":2915632321,"event":{"type":"turn_started"}}', 3747259296);
INSERT INTO autoclaw_events VALUES (4, 2, '{"seq":2,"at":1798892053817,"writer":2915632321,"event":{"type":"user","text":"Hello."}}', 165356047);
INSERT INTO autoclaw_events VALUES (4, 3, '{"seq":3,"at":1798892053830,"writer":2915632321,"event":{"type":"route","model":"openai/scripted","tool_mode":"native"}}', 1045324573);
INSERT INTO autoclaw_events VALUES (4, 4, '{"seq":4,"at":1798892053841,"writer":2915632321,"timing":{"total_us":5221,"first_token_us":5109},"event":{"type":"reply","parts":[{"text":"Done."}],"raw_finish":"stop"}}', 3438295467);
INSERT INTO autoclaw_events VALUES (4, 5, '{"seq":5,"at":1798892053848,"writer":2915632321,"event":{"type":"turn_ended","outcome":"answered"}}', 2786456404);
INSERT INTO autoclaw_events VALUES (5, 0, '{"seq":0,"at":1798892054237,"writer":476717343,"event":{"type":"prompt","tools":[{"name":"ask_user_question","description":"Ask the user something that only they can tell you.","parameters":{"additionalProperties":false,"properties":{"multi_select":{"default":false,"description":"Whether several may be chosen.","type":"boolean"},"options":{"default":[],"description":"Answers to choose from.","items":{"type":"string"},"maxItems":20,"type":"array"},"question":{"description":"The question.","minLength":1,"type":"string"}},"required":["question"],"type":"object"}},{"name":"recall","description":"Get back earlier text that was cut, pruned or summarized.","parameters":{"additionalProperties":false,"properties":{"handle":{"description":"Or the handle to read.","minimum":0,"type":"integer"},"offset":{"minimum":0,"type":"integer"},"query":{"description":"Words to search for.","type":"string"}},"type":"object"}}]}}', 2648694303);
INSERT INTO autoclaw_events VALUES (5, 1, '{"seq":1,"at":1798892054237,"writer":476717343,"event":{"type":"turn_started"}}', 1128285562);
INSERT INTO autoclaw_events VALUES (5, 2, '{"seq":2,"at":1798892054237,"writer":476717343,"event":{"type":"user","text":"Hello."}}', 3672628656);
INSERT INTO autoclaw_events VALUES (5, 3, '{"seq":3,"at":1798892054242,"writer":476717343,"event":{"type":"route","model":"openai/scripted","tool_mode":"native"}}', 1770218566);
INSERT INTO autoclaw_events VALUES (5, 4, '{"seq":4,"at":1798892054251,"writer":476717343,"timing":{"total_us":3179,"first_token_us":3081},"event":{"type":"reply","parts":[{"text":"Done."}],"raw_finish":"stop"}}', 962407204);
INSERT INTO autoclaw_events VALUES (5, 5, '{"seq":5,"at":1798892054256,"writer":476717343,"event":{"type":"turn_ended","outcome":"answered"}}', 3508438005);
INSERT INTO autoclaw_events VALUES (6, 0, '{"seq":0,"at":1798892054549,"writer":3381943585,"event":{"type":"prompt","tools":[{"name":"ask_user_question","description":"Ask the user something that only they can tell you.","parameters":{"additionalProperties":false,"properties":{"multi_select":{"default":false,"description":"Whether several may be chosen.","type":"boolean"},"options":{"default":[],"description":"Answers to choose from.","items":{"type":"string"},"maxItems":20,"type":"array"},"question":{"description":"The question.","minLength":1,"type":"string"}},"required":["question"],"type":"object"}},{"name":"pay","description":"Pay the bill.","parameters":{"additionalProperties":false,"properties":{},"required":[],"type":"object"}},{"name":"workflow_agent","description":"Run a turn of the agent.","parameters":{"additionalProperties":false,"properties":{"answer":{"additionalProperties":true,"type":["object","null"]},"number":{"default":0,"description":"The same for every try at one step or item, which therefore goes on in one session.","minimum":0,"type":"integer"},"prompt":{"type":"string"}},"required":["prompt"],"type":"object"}},{"name":"workflow_ask","description":"Ask a person.","parameters":{"additionalProperties":false,"properties":{"multiple":{"default":false,"type":"boolean"},"options":{"items":true,"type":["array","null"]},"question":{"type":"string"}},"required":["question"],"type":"object"}},{"name":"workflow_recover","description":"Ask a person what to do about a step that failed.","parameters":{"additionalProperties":false,"properties":{"error":{"type":"string"},"step":{"type":"string"}},"required":["step","error"],"type":"object"}}]}}', 2257899305);
INSERT INTO autoclaw_events VALUES (6, 1, '{"seq":1,"at":1798892054549,"writer":3381943585,"event":{"type":"turn_started"}}', 461547790);
INSERT INTO autoclaw_events VALUES (6, 2, '{"seq":2,"at":1798892054549,"writer":3381943585,"event":{"type":"user","text":"{\"workflow\":\"bills\"}"}}', 379110228);
INSERT INTO autoclaw_events VALUES (6, 3, '{"seq":3,"at":1798892054560,"writer":3381943585,"event":{"type":"custom","name":"workflow","data":{"begun":"settle"}}}', 2246457833);
INSERT INTO autoclaw_events VALUES (6, 4, '{"seq":4,"at":1798892054565,"writer":3381943585,"event":{"type":"reply","parts":[{"call":{"name":"workflow_agent","arguments":"{\"answer\":null,\"number\":1,\"prompt\":\"Pay the bill.\"}"}}]}}', 2688929137);
INSERT INTO autoclaw_events VALUES (6, 5, '{"seq":5,"at":1798892054568,"writer":3381943585,"event":{"type":"call_started","call":3}}', 796902039);
INSERT INTO autoclaw_events VALUES (7, 0, '{"seq":0,"at":1798892054585,"writer":1983873246,"event":{"type":"prompt","tools":[{"name":"ask_user_question","description":"Ask the user something that only they can tell you.","parameters":{"additionalProperties":false,"properties":{"multi_select":{"default":false,"description":"Whether several may be chosen.","type":"boolean"},"options":{"default":[],"description":"Answers to choose from.","items":{"type":"string"},"maxItems":20,"type":"array"},"question":{"description":"The question.","minLength":1,"type":"string"}},"required":["question"],"type":"object"}},{"name":"pay","description":"Pay the bill.","parameters":{"additionalProperties":false,"properties":{},"required":[],"type":"object"}},{"name":"recall","description":"Get back earlier text that was cut, pruned or summarized.","parameters":{"additionalProperties":false,"properties":{"handle":{"description":"Or the handle to read.","minimum":0,"type":"integer"},"offset":{"minimum":0,"type":"integer"},"query":{"description":"Words to search for.","type":"string"}},"type":"object"}}]}}', 56956215);
INSERT INTO autoclaw_events VALUES (7, 1, '{"seq":1,"at":1798892054585,"writer":1983873246,"event":{"type":"turn_started"}}', 3096825262);
INSERT INTO autoclaw_events VALUES (7, 2, '{"seq":2,"at":1798892054585,"writer":1983873246,"event":{"type":"user","text":"Pay the bill."}}', 1596427674);
INSERT INTO autoclaw_events VALUES (7, 3, '{"seq":3,"at":1798892054593,"writer":1983873246,"event":{"type":"route","model":"openai/scripted","tool_mode":"native"}}', 127435238);
INSERT INTO autoclaw_events VALUES (7, 4, '{"seq":4,"at":1798892054599,"writer":1983873246,"timing":{"total_us":3686,"first_token_us":3592},"event":{"type":"reply","parts":[{"call":{"id":"c1","name":"pay","arguments":"{}"}}],"raw_finish":"stop"}}', 94393843);
INSERT INTO autoclaw_events VALUES (7, 5, '{"seq":5,"at":1798892054604,"writer":1983873246,"event":{"type":"approval_asked","call":3,"skill":"pay","arguments":{},"reason":"the skill needs approval"}}', 1666530965);
INSERT INTO autoclaw_events VALUES (6, 6, '{"seq":6,"at":1798892054608,"writer":3381943585,"event":{"type":"question_asked","call":3,"text":"Run `pay` with {}?\n(call #3: the skill needs approval)","options":["yes","no"],"can_wait":true}}', 1555451668);
INSERT INTO autoclaw_events VALUES (7, 6, '{"seq":6,"at":1798892054612,"writer":1983873246,"event":{"type":"turn_paused"}}', 3946135806);
INSERT INTO autoclaw_events VALUES (6, 7, '{"seq":7,"at":1798892054622,"writer":3381943585,"event":{"type":"turn_paused"}}', 2268831605);
INSERT INTO autoclaw_format VALUES (1);
INSERT INTO autoclaw_sessions OVERRIDING SYSTEM VALUE VALUES (1, 'default', 'guarded', 7, false, NULL, 3);
INSERT INTO autoclaw_sessions OVERRIDING SYSTEM VALUE VALUES (3, 'default', 'picture', 8, false, NULL, 4);
INSERT INTO autoclaw_sessions OVERRIDING SYSTEM VALUE VALUES (4, 'default', 'gift', 6, false, NULL, 5);
INSERT INTO autoclaw_sessions OVERRIDING SYSTEM VALUE VALUES (5, 'default', 'gift~for-mum', 6, false, NULL, 6);
INSERT INTO autoclaw_sessions OVERRIDING SYSTEM VALUE VALUES (7, 'default', 'bills~for-step-1-fed7f615', 7, false, NULL, 8);
INSERT INTO autoclaw_sessions OVERRIDING SYSTEM VALUE VALUES (6, 'default', 'bills', 8, false, NULL, 7);
INSERT INTO autoclaw_workers VALUES (-3823503157131944729, '2027-01-02 12:14:42.996603+00');
INSERT INTO autoclaw_workers VALUES (-7499342059209606529, '2027-01-02 12:14:43.419467+00');
INSERT INTO autoclaw_workers VALUES (1372459404555028037, '2027-01-02 12:14:43.77992+00');
INSERT INTO autoclaw_workers VALUES (-6857753515065400230, '2027-01-02 12:14:44.217331+00');
INSERT INTO autoclaw_workers VALUES (-3673357173980337503, '2027-01-02 12:14:44.526628+00');
INSERT INTO autoclaw_workers VALUES (1714551705794115964, '2027-01-02 12:14:44.8581+00');
SELECT pg_catalog.setval('autoclaw_sessions_id_seq', 7, true);
SELECT pg_catalog.setval('autoclaw_tokens', 8, true);
ALTER TABLE ONLY autoclaw_counters
    ADD CONSTRAINT autoclaw_counters_pkey PRIMARY KEY (tenant, name);
ALTER TABLE ONLY autoclaw_events
    ADD CONSTRAINT autoclaw_events_pkey PRIMARY KEY (session, seq);
ALTER TABLE ONLY autoclaw_sessions
    ADD CONSTRAINT autoclaw_sessions_pkey PRIMARY KEY (id);
ALTER TABLE ONLY autoclaw_sessions
    ADD CONSTRAINT autoclaw_sessions_tenant_name_key UNIQUE (tenant, name);
ALTER TABLE ONLY autoclaw_snapshots
    ADD CONSTRAINT autoclaw_snapshots_pkey PRIMARY KEY (session);
ALTER TABLE ONLY autoclaw_tenant_values
    ADD CONSTRAINT autoclaw_tenant_values_pkey PRIMARY KEY (tenant, key);
ALTER TABLE ONLY autoclaw_workers
    ADD CONSTRAINT autoclaw_workers_pkey PRIMARY KEY (id);
CREATE INDEX autoclaw_running_sessions ON autoclaw_sessions USING btree (id) WHERE running;
ALTER TABLE ONLY autoclaw_events
    ADD CONSTRAINT autoclaw_events_session_fkey FOREIGN KEY (session) REFERENCES autoclaw_sessions(id) ON DELETE CASCADE;
ALTER TABLE ONLY autoclaw_snapshots
    ADD CONSTRAINT autoclaw_snapshots_session_fkey FOREIGN KEY (session) REFERENCES autoclaw_sessions(id) ON DELETE CASCADE;
