-- +goose Up
-- document is NULL for a deleted version, whose number is never used again.
CREATE TABLE workflow_artifacts (
    name        TEXT    NOT NULL,
    version     BIGINT  NOT NULL,
    owner       TEXT    NOT NULL,
    by_admin    BOOLEAN NOT NULL,
    description TEXT    NOT NULL,
    created     BIGINT  NOT NULL,
    document    TEXT,
    PRIMARY KEY (name, version)
);

CREATE TABLE workflow_deployments (
    name     TEXT PRIMARY KEY,
    owner    TEXT    NOT NULL,
    workflow TEXT    NOT NULL,
    served   BOOLEAN NOT NULL,
    data     TEXT    NOT NULL
);

-- fence grows with each change of status. due is when a lease or a wait ends, or 0.
-- job is River's, whose tables are made when the first run starts.
CREATE TABLE workflow_runs (
    id         TEXT PRIMARY KEY,
    owner      TEXT    NOT NULL,
    profile    TEXT    NOT NULL,
    workflow   TEXT    NOT NULL,
    version    BIGINT  NOT NULL,
    deployment TEXT    NOT NULL,
    queue      TEXT    NOT NULL,
    status     TEXT    NOT NULL,
    finished   BOOLEAN NOT NULL,
    fence      BIGINT  NOT NULL,
    due        BIGINT  NOT NULL,
    job        BIGINT  NOT NULL,
    size       BIGINT  NOT NULL,
    created    BIGINT  NOT NULL,
    updated    BIGINT  NOT NULL
);
CREATE INDEX workflow_runs_by_age ON workflow_runs (finished, updated, size);

-- Apart, so that a lease is renewed without writing these again.
CREATE TABLE workflow_run_data (
    run   TEXT PRIMARY KEY REFERENCES workflow_runs (id) ON DELETE CASCADE,
    state BYTEA NOT NULL,
    setup BYTEA NOT NULL
);

CREATE TABLE workflow_steps (
    run  TEXT   NOT NULL REFERENCES workflow_runs (id) ON DELETE CASCADE,
    seq  BIGINT NOT NULL,
    data BYTEA  NOT NULL,
    PRIMARY KEY (run, seq)
);
