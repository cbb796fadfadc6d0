-- +goose Up
-- Updating a scope's totals puts its writers in order.
CREATE TABLE plugin_scopes (
    id        TEXT PRIMARY KEY,
    principal TEXT   NOT NULL,
    secret    BIGINT NOT NULL,
    entries   BIGINT NOT NULL,
    bytes     BIGINT NOT NULL
);
CREATE INDEX plugin_scopes_by_principal ON plugin_scopes (principal);

CREATE TABLE plugin_state (
    scope TEXT   NOT NULL REFERENCES plugin_scopes (id) ON DELETE CASCADE,
    name  TEXT   NOT NULL,
    size  BIGINT NOT NULL,
    value BYTEA  NOT NULL,
    PRIMARY KEY (scope, name)
);
