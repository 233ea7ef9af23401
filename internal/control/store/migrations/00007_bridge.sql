-- +goose Up

-- Commands with a bridge, so that any replica can serve their calls.
CREATE TABLE bridges (
	sandbox_id TEXT    NOT NULL,
	command_id TEXT    NOT NULL,
	place      TEXT    NOT NULL,
	script     TEXT    NOT NULL,
	journal_id TEXT    NOT NULL,
	terms      TEXT    NOT NULL,
	suspension TEXT    NOT NULL,
	finished   BOOLEAN NOT NULL,
	created_at BIGINT  NOT NULL,
	PRIMARY KEY (sandbox_id, command_id)
);
CREATE INDEX bridges_by_place ON bridges (place);
CREATE INDEX bridges_by_age ON bridges (created_at);

-- The calls of a script that is running, or is suspended.
CREATE TABLE bridge_calls (
	id          TEXT    NOT NULL PRIMARY KEY,
	journal_id  TEXT    NOT NULL,
	digest      TEXT    NOT NULL,
	script      TEXT    NOT NULL,
	sandbox_id  TEXT    NOT NULL,
	command_id  TEXT    NOT NULL,
	entered_at  BIGINT  NOT NULL,
	approval_id TEXT    NOT NULL,
	suspended   BOOLEAN NOT NULL,
	relayed     BOOLEAN NOT NULL,
	busy_until  BIGINT  NOT NULL,
	answer      TEXT    NOT NULL
);
CREATE UNIQUE INDEX bridge_calls_of_journal ON bridge_calls (journal_id, digest);
CREATE INDEX bridge_calls_suspended ON bridge_calls (script) WHERE suspended;
CREATE INDEX bridge_calls_by_age ON bridge_calls (entered_at);
