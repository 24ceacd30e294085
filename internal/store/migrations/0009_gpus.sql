-- +goose Up
-- GPUs, for quotas and for usage.
ALTER TABLE sandboxes ADD COLUMN gpus BIGINT NOT NULL DEFAULT 0;
ALTER TABLE spans ADD COLUMN gpus BIGINT NOT NULL DEFAULT 0;
