-- +goose Up

-- Watches of live sandboxes' directories that their callers poll, through any replica.
CREATE TABLE watchers (
	sandbox_id TEXT    NOT NULL,
	id         TEXT    NOT NULL,
	path       TEXT    NOT NULL,
	deep       BOOLEAN NOT NULL,
	version    BIGINT  NOT NULL,
	snapshot   TEXT    NOT NULL,
	PRIMARY KEY (sandbox_id, id)
);
