-- +goose Up
-- scope names the config that a row belongs to, or is '' for every config.
CREATE TABLE source_switches (
    scope   TEXT    NOT NULL,
    id      TEXT    NOT NULL,
    enabled BOOLEAN NOT NULL,
    PRIMARY KEY (scope, id)
);

-- definition names a secret in the vault. It is NULL for a seed that has been removed.
CREATE TABLE stored_connections (
    scope      TEXT   NOT NULL,
    id         TEXT   NOT NULL,
    version    BIGINT NOT NULL,
    definition BYTEA,
    PRIMARY KEY (scope, id)
);
