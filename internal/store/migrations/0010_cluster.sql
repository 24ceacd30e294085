-- A sandbox or a volume whose node is empty is in the bucket alone. The node of a build or a job is the replica that runs it.
-- +goose Up
ALTER TABLE installation ADD COLUMN clustered BOOLEAN NOT NULL DEFAULT FALSE;

-- The nodes of a cluster. session is the one of its lease in which a node last joined. At least spare of its places are free.
CREATE TABLE fleet (
    id            TEXT PRIMARY KEY,
    name          TEXT NOT NULL,
    session       TEXT NOT NULL,
    lost          BOOLEAN NOT NULL,
    draining      BOOLEAN NOT NULL,
    leaving       BOOLEAN NOT NULL,
    max_sandboxes BIGINT NOT NULL,
    gpus          BIGINT NOT NULL,
    since         BIGINT NOT NULL,
    spare         BIGINT NOT NULL DEFAULT 0
);

-- Captures of the disks of workspaces and volumes, in the bucket. A subject has one that is ready at most.
CREATE TABLE copies (
    capture TEXT PRIMARY KEY,
    tenant  TEXT NOT NULL REFERENCES tenants,
    subject TEXT NOT NULL,
    ready   BOOLEAN NOT NULL,
    as_of   BIGINT NOT NULL
);
CREATE INDEX copies_subject ON copies (subject);

-- Blobs that a replica is about to put in a record.
CREATE TABLE holds (
    lease   TEXT NOT NULL,
    blob    TEXT NOT NULL,
    replica TEXT NOT NULL,
    since   BIGINT NOT NULL,
    PRIMARY KEY (lease, blob)
);

-- A disk gets a new ID on each node that it comes to, so that an old one is never taken for it.
ALTER TABLE volumes ADD COLUMN disk TEXT NOT NULL DEFAULT '';
ALTER TABLE volumes ADD COLUMN step TEXT NOT NULL DEFAULT '';
UPDATE volumes SET disk = id;
CREATE INDEX volumes_disk ON volumes (disk);
CREATE INDEX volumes_node ON volumes (node);

ALTER TABLE snapshots ADD COLUMN machine TEXT NOT NULL DEFAULT '';

-- With these no call reads all of a fleet's sandboxes.
CREATE INDEX sandboxes_asleep ON sandboxes (node, since) WHERE state IN ('paused', 'stopped');
CREATE INDEX sandboxes_durable ON sandboxes (node) WHERE disk <> '';
CREATE INDEX sandboxes_ending ON sandboxes (node) WHERE state = 'ending';
CREATE INDEX sandboxes_watched ON sandboxes (node) WHERE state = 'running' AND watched;
CREATE INDEX sandboxes_step_capture ON sandboxes (step_capture) WHERE step_capture <> '';
CREATE INDEX sandboxes_step_disk ON sandboxes (step_disk) WHERE step_disk <> '';
CREATE INDEX tasks_next ON tasks (due);
CREATE INDEX sandbox_labels_value ON sandbox_labels (key, SUBSTR(value, 1, 64));
CREATE INDEX snapshots_image ON snapshots (image);
CREATE INDEX cache_blob ON cache (blob);
CREATE INDEX artifacts_blob ON artifacts (blob);
CREATE INDEX jobs_blob ON jobs (blob);
