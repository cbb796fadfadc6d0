-- Types are those that SQLite and PostgreSQL both take. Times are Unix milliseconds.

-- +goose Up
CREATE TABLE facts (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

CREATE TABLE snapshots (
    fingerprint TEXT   NOT NULL,
    profile     TEXT   NOT NULL,
    updated     BIGINT NOT NULL,
    data        BYTEA  NOT NULL,
    PRIMARY KEY (fingerprint, profile)
);

-- Apart from snapshots, so that noting a use does not rewrite their data.
CREATE TABLE snapshot_uses (
    fingerprint TEXT PRIMARY KEY,
    used        BIGINT NOT NULL
);

-- One row. Updating it puts the writers of event_batches in order.
CREATE TABLE event_totals (
    events BIGINT NOT NULL,
    bytes  BIGINT NOT NULL
);
INSERT INTO event_totals (events, bytes) VALUES (0, 0);

-- last_event and last_byte are the totals just after the batch.
CREATE TABLE event_batches (
    last_event BIGINT PRIMARY KEY,
    last_byte  BIGINT NOT NULL,
    data       BYTEA  NOT NULL
);
CREATE INDEX event_batches_by_byte ON event_batches (last_byte);
