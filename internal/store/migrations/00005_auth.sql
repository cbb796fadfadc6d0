-- Credentials are not here, but encrypted in plugin_state. An account is one
-- connection's destination and auth plugin, for everyone or for one principal.

-- +goose Up
CREATE TABLE logins (
    account   TEXT PRIMARY KEY,
    principal TEXT NOT NULL,
    identity  TEXT NOT NULL,
    revision  TEXT NOT NULL
);

CREATE TABLE login_links (
    digest        TEXT PRIMARY KEY,
    connection_id TEXT   NOT NULL,
    account       TEXT   NOT NULL,
    principal     TEXT   NOT NULL,
    expires       BIGINT NOT NULL
);

CREATE TABLE account_leases (
    account TEXT PRIMARY KEY,
    holder  TEXT   NOT NULL,
    expires BIGINT NOT NULL
);
