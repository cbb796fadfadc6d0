-- +goose Up
-- The process that serves at each address. An id is never used again.
CREATE TABLE replicas (
    address     TEXT PRIMARY KEY,
    id          TEXT NOT NULL,
    certificate TEXT NOT NULL
);

-- The replica that holds a principal's one session with a connection.
CREATE TABLE replica_homes (
    name    TEXT PRIMARY KEY,
    replica TEXT NOT NULL
);
