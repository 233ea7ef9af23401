-- +goose Up

-- In timeout_at, 0 is never.
ALTER TABLE sandboxes ADD COLUMN timeout_at BIGINT NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN has_variables BOOLEAN NOT NULL DEFAULT FALSE;

-- Credentials that are good for one sandbox. They go with its record.
CREATE TABLE sandbox_tokens (
	id         TEXT   NOT NULL PRIMARY KEY,
	sandbox_id TEXT   NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
	node_id    TEXT   NOT NULL,
	tenant     TEXT   NOT NULL,
	owner      TEXT   NOT NULL,
	delegate   TEXT   NOT NULL,
	key_id     TEXT   NOT NULL,
	scopes     TEXT   NOT NULL,
	hash       TEXT   NOT NULL,
	created_at BIGINT NOT NULL
);
CREATE INDEX tokens_of_sandbox ON sandbox_tokens (sandbox_id);
CREATE INDEX tokens_by_age ON sandbox_tokens (created_at);
