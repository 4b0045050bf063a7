ALTER TABLE autoclaw_sessions RENAME TO autoclaw_logs;
ALTER TABLE autoclaw_logs ADD COLUMN parent text COLLATE "C";
CREATE INDEX autoclaw_children ON autoclaw_logs (tenant, parent) WHERE parent IS NOT NULL;

-- The hash of the blob that holds a prompt event's prompt.
ALTER TABLE autoclaw_events ADD COLUMN prompt text COLLATE "C";

CREATE TABLE autoclaw_blobs (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant text COLLATE "C" NOT NULL,
    hash text COLLATE "C" NOT NULL,
    bytes bytea NOT NULL,
    UNIQUE (tenant, hash)
);

CREATE TABLE autoclaw_blob_uses (
    session bigint NOT NULL REFERENCES autoclaw_logs ON DELETE CASCADE,
    blob bigint NOT NULL REFERENCES autoclaw_blobs,
    PRIMARY KEY (session, blob)
);
CREATE INDEX autoclaw_users_of_blobs ON autoclaw_blob_uses (blob);

-- The lock waits for whoever else is adding or deleting a use, and the next statement then sees what
-- they did.
CREATE FUNCTION autoclaw_delete_unused_blob() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM autoclaw_blobs WHERE id = old.blob FOR UPDATE;
    DELETE FROM autoclaw_blobs
        WHERE id = old.blob AND NOT EXISTS (SELECT FROM autoclaw_blob_uses WHERE blob = old.blob);
    RETURN NULL;
END $$;
CREATE TRIGGER delete_unused_blob AFTER DELETE ON autoclaw_blob_uses
    FOR EACH ROW EXECUTE FUNCTION autoclaw_delete_unused_blob();

DELETE FROM autoclaw_snapshots;

-- A worker of format 1 that is still running names `autoclaw_sessions` in all that it does to a log.
-- It loses its leases, and gets this error.
UPDATE autoclaw_logs SET holder = NULL WHERE holder IS NOT NULL;
CREATE FUNCTION autoclaw_refuse_format_1() RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'this store has been migrated to format 2, which this worker cannot use: upgrade AutoClaw';
END $$;
CREATE VIEW autoclaw_sessions AS SELECT * FROM autoclaw_logs WHERE autoclaw_refuse_format_1()
    WITH CHECK OPTION;
