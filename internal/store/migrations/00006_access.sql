-- +goose Up
-- A token has a hash. A caller of an issuer has none, and is noted when first
-- seen. A time of 0 is never.
CREATE TABLE callers (
    name    TEXT PRIMARY KEY,
    hash    TEXT    NOT NULL,
    profile TEXT    NOT NULL,
    admin   BOOLEAN NOT NULL,
    created BIGINT  NOT NULL,
    expires BIGINT  NOT NULL,
    revoked BIGINT  NOT NULL
);
CREATE INDEX callers_by_hash ON callers (hash);

-- One row for each definition of a tool, and each revision that it was listed in.
CREATE TABLE pins (
    connection TEXT    NOT NULL,
    tool       TEXT    NOT NULL,
    hash       TEXT    NOT NULL,
    version    TEXT    NOT NULL,
    approved   BOOLEAN NOT NULL,
    seen       BIGINT  NOT NULL,
    definition BYTEA   NOT NULL,
    PRIMARY KEY (connection, tool, hash, version)
);
