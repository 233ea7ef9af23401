-- +goose Up

CREATE TABLE sandboxes (
	id               TEXT    NOT NULL PRIMARY KEY,
	tenant           TEXT    NOT NULL,
	owner            TEXT    NOT NULL,
	conversation_id  TEXT    NOT NULL,
	run_id           TEXT    NOT NULL,
	lease_epoch      BIGINT  NOT NULL,
	leased           BOOLEAN NOT NULL,
	labels           TEXT    NOT NULL,
	configuration_id TEXT    NOT NULL,
	from_built_in    BOOLEAN NOT NULL,
	resolved         TEXT    NOT NULL,
	has_egress       BOOLEAN NOT NULL,
	idle_timeout     BIGINT  NOT NULL,
	maximum_lifetime BIGINT  NOT NULL,
	node_id          TEXT    NOT NULL,
	volume_id        TEXT    NOT NULL,
	volume_is_new    BOOLEAN NOT NULL,
	state            TEXT    NOT NULL,
	end_reason       TEXT    NOT NULL,
	reset            TEXT    NOT NULL,
	reset_command_id TEXT    NOT NULL,
	created_at       BIGINT  NOT NULL,
	active_at        BIGINT  NOT NULL,
	deadline         BIGINT  NOT NULL,
	ended_at         BIGINT  NOT NULL
);
CREATE INDEX sandboxes_of_tenant ON sandboxes (tenant, id) WHERE ended_at = 0;
CREATE INDEX sandboxes_of_owner ON sandboxes (tenant, owner, id) WHERE ended_at = 0;
CREATE INDEX sandboxes_of_run ON sandboxes (tenant, owner, run_id) WHERE ended_at = 0;
CREATE INDEX sandboxes_on_node ON sandboxes (node_id, ended_at);
CREATE INDEX sandboxes_by_end ON sandboxes (ended_at);

-- The labels of live sandboxes, to list them by.
CREATE TABLE labels (
	sandbox_id TEXT NOT NULL,
	name       TEXT NOT NULL,
	value      TEXT NOT NULL,
	tenant     TEXT NOT NULL,
	owner      TEXT NOT NULL,
	PRIMARY KEY (sandbox_id, name)
);
CREATE INDEX labels_of_tenant ON labels (tenant, name, value, sandbox_id);
CREATE INDEX labels_of_owner ON labels (tenant, owner, name, value, sandbox_id);

CREATE TABLE conversations (
	tenant           TEXT   NOT NULL,
	owner            TEXT   NOT NULL,
	id               TEXT   NOT NULL,
	configuration_id TEXT   NOT NULL,
	sandbox_id       TEXT   NOT NULL,
	node_id          TEXT   NOT NULL,
	volume_id        TEXT   NOT NULL,
	reset            TEXT   NOT NULL,
	idle_since       BIGINT NOT NULL,
	PRIMARY KEY (tenant, owner, id)
);
CREATE INDEX conversations_by_idleness ON conversations (idle_since);
CREATE INDEX volumes_by_idleness ON conversations (idle_since) WHERE volume_id <> '';
CREATE INDEX volumes_of_tenant ON conversations (tenant) WHERE volume_id <> '';

-- Volumes that nothing names any more, until their nodes have erased them.
CREATE TABLE discarded_volumes (
	node_id   TEXT NOT NULL,
	volume_id TEXT NOT NULL,
	PRIMARY KEY (node_id, volume_id)
);

CREATE TABLE runs (
	tenant       TEXT   NOT NULL,
	owner        TEXT   NOT NULL,
	id           TEXT   NOT NULL,
	epoch        BIGINT NOT NULL,
	ttl          BIGINT NOT NULL,
	expires_at   BIGINT NOT NULL,
	deadline     BIGINT NOT NULL,
	operation_id TEXT   NOT NULL,
	PRIMARY KEY (tenant, owner, id)
);
CREATE INDEX runs_by_expiry ON runs (expires_at);

CREATE TABLE events (
	id         BIGINT NOT NULL,
	at         BIGINT NOT NULL,
	tenant     TEXT   NOT NULL,
	owner      TEXT   NOT NULL,
	sandbox_id TEXT   NOT NULL,
	type       TEXT   NOT NULL,
	actor      TEXT   NOT NULL,
	once       TEXT   NOT NULL,
	details    TEXT   NOT NULL,
	PRIMARY KEY (tenant, id)
);
-- Given an index of the bare id, PostgreSQL walks the whole trail by it to list a small tenant's.
CREATE UNIQUE INDEX events_in_order ON events ((id + 0));
CREATE INDEX events_of_sandbox ON events (sandbox_id, id);
CREATE INDEX events_of_sandbox_by_type ON events (sandbox_id, type, id);
CREATE INDEX events_of_tenant_by_type ON events (tenant, type, id);
CREATE INDEX events_of_owner ON events (tenant, owner, id);
CREATE INDEX events_of_owner_by_type ON events (tenant, owner, type, id);
CREATE UNIQUE INDEX events_once ON events (sandbox_id, once) WHERE once <> '';

-- A sequence would let a later id commit first, and a reader skip the earlier one.
CREATE TABLE event_counter (last_id BIGINT NOT NULL);
INSERT INTO event_counter VALUES (0);

-- How far each node's spool has been copied into events.
CREATE TABLE spool_cursors (
	node_id  TEXT   NOT NULL PRIMARY KEY,
	spool    TEXT   NOT NULL,
	position BIGINT NOT NULL,
	moved_at BIGINT NOT NULL
);

-- Requests that carried an Idempotency-Key.
CREATE TABLE operations (
	tenant      TEXT    NOT NULL,
	owner       TEXT    NOT NULL,
	key         TEXT    NOT NULL,
	id          TEXT    NOT NULL,
	fingerprint TEXT    NOT NULL,
	target      TEXT    NOT NULL,
	reply       TEXT    NOT NULL,
	repeated    BOOLEAN NOT NULL DEFAULT FALSE,
	created_at  BIGINT  NOT NULL,
	PRIMARY KEY (tenant, owner, key)
);
CREATE INDEX operations_by_age ON operations (created_at);
