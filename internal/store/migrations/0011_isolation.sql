-- A build's memory fits one isolation too. It is a cache, and is made again.
-- +goose Up
DROP TABLE warm;
CREATE TABLE warm (
    build      TEXT NOT NULL REFERENCES builds ON DELETE CASCADE,
    node       TEXT NOT NULL,
    isolation  TEXT NOT NULL,
    resources  TEXT NOT NULL,
    runtime    TEXT NOT NULL,
    capture    TEXT NOT NULL UNIQUE,
    size       BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (build, node, isolation, resources)
);
