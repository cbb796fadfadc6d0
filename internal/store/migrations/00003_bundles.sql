-- +goose Up
-- role is installed, previous (what a rollback returns to) or pinned (by a config).
CREATE TABLE bundles (
    role      TEXT   NOT NULL,
    digest    TEXT   NOT NULL,
    name      TEXT   NOT NULL,
    source    TEXT   NOT NULL,
    added     BIGINT NOT NULL,
    manifest  BYTEA  NOT NULL,
    signature BYTEA  NOT NULL,
    PRIMARY KEY (role, digest)
);

-- Apart from bundles, so that a start reads no module.
CREATE TABLE bundle_modules (
    bundle TEXT  NOT NULL,
    digest TEXT  NOT NULL,
    data   BYTEA NOT NULL,
    PRIMARY KEY (bundle, digest)
);

-- plugins holds names with spaces between them.
CREATE TABLE bundle_keys (
    public_key TEXT PRIMARY KEY,
    label      TEXT NOT NULL,
    state      TEXT NOT NULL,
    plugins    TEXT NOT NULL
);
