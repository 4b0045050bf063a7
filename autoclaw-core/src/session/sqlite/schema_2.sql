ALTER TABLE sessions RENAME TO logs;
ALTER TABLE logs ADD COLUMN parent TEXT;
CREATE INDEX children ON logs (tenant, parent) WHERE parent IS NOT NULL;

-- The hash of the blob that holds a prompt event's prompt.
ALTER TABLE events ADD COLUMN prompt TEXT;

CREATE TABLE blobs (
    id INTEGER PRIMARY KEY,
    tenant TEXT NOT NULL,
    hash TEXT NOT NULL,
    bytes BLOB NOT NULL,
    UNIQUE (tenant, hash)
) STRICT;

CREATE TABLE blob_uses (
    session INTEGER NOT NULL REFERENCES logs ON DELETE CASCADE,
    blob INTEGER NOT NULL REFERENCES blobs,
    PRIMARY KEY (session, blob)
) STRICT, WITHOUT ROWID;
CREATE INDEX users_of_blobs ON blob_uses (blob);

CREATE TRIGGER delete_unused_blob AFTER DELETE ON blob_uses
WHEN NOT EXISTS (SELECT 1 FROM blob_uses WHERE blob = old.blob)
BEGIN
    DELETE FROM blobs WHERE id = old.blob;
END;

DELETE FROM snapshots;

-- A worker of format 1 that is still running reads `sessions` before all else that it does to a log.
-- It loses its leases, and gets these words as its error: a view cannot raise one in any other way.
UPDATE logs SET holder = NULL;
CREATE VIEW sessions AS SELECT * FROM logs WHERE json_extract(
    '{}', 'this store has been migrated to format 2, which this worker cannot use: upgrade AutoClaw'
);
