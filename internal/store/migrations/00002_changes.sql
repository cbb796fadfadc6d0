-- +goose Up
-- version counts the changes to a topic. A topic with no row has had none.
CREATE TABLE changes (
    topic   TEXT PRIMARY KEY,
    version BIGINT NOT NULL
);
