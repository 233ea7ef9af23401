-- +goose Up

CREATE TABLE approvals (
	id              TEXT   NOT NULL PRIMARY KEY,
	tenant          TEXT   NOT NULL,
	owner           TEXT   NOT NULL,
	tool            TEXT   NOT NULL,
	digest          TEXT   NOT NULL,
	reasons         TEXT   NOT NULL,
	sandbox_id      TEXT   NOT NULL,
	conversation_id TEXT   NOT NULL,
	run_id          TEXT   NOT NULL,
	created_at      BIGINT NOT NULL,
	expires_at      BIGINT NOT NULL,
	state           TEXT   NOT NULL,
	decided_at      BIGINT NOT NULL,
	decided_by      TEXT   NOT NULL,
	decision_reason TEXT   NOT NULL,
	used_at         BIGINT NOT NULL,
	used_by         TEXT   NOT NULL,
	closed_at       BIGINT NOT NULL,
	-- The large columns come last, so that SQLite need not read past them.
	destinations    TEXT   NOT NULL,
	arguments       TEXT   NOT NULL
);
CREATE INDEX approvals_of_tenant ON approvals (tenant, id);
CREATE INDEX approvals_of_tenant_by_state ON approvals (tenant, state, id);
CREATE INDEX approvals_of_owner ON approvals (tenant, owner, closed_at);
CREATE INDEX approvals_by_end ON approvals (closed_at, expires_at);

-- What webhooks have still to be told, of approvals that are pending.
CREATE TABLE notices (
	approval_id TEXT   NOT NULL,
	webhook     TEXT   NOT NULL,
	attempts    BIGINT NOT NULL,
	due_at      BIGINT NOT NULL,
	PRIMARY KEY (approval_id, webhook)
);
CREATE INDEX notices_by_time ON notices (due_at);
