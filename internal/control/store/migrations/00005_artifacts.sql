-- +goose Up

CREATE TABLE artifacts (
	tenant          TEXT    NOT NULL,
	id              TEXT    NOT NULL,
	owner           TEXT    NOT NULL,
	run_id          TEXT    NOT NULL,
	sandbox_id      TEXT    NOT NULL,
	conversation_id TEXT    NOT NULL,
	claimed         BOOLEAN NOT NULL,
	origin          TEXT    NOT NULL,
	filename        TEXT    NOT NULL,
	media_type      TEXT    NOT NULL,
	size_bytes      BIGINT  NOT NULL,
	sha256          TEXT    NOT NULL,
	trust           TEXT    NOT NULL,
	created_at      BIGINT  NOT NULL,
	stored          BOOLEAN NOT NULL,
	holder          TEXT    NOT NULL,
	expires_at      BIGINT  NOT NULL,
	charged_bytes   BIGINT  NOT NULL,
	PRIMARY KEY (tenant, id)
);
CREATE INDEX artifacts_of_owner ON artifacts (tenant, owner, id);
CREATE INDEX artifacts_of_run ON artifacts (tenant, run_id, id);
CREATE INDEX artifacts_of_conversation ON artifacts (tenant, conversation_id, id);
CREATE INDEX artifacts_of_origin ON artifacts (tenant, origin, id);
CREATE INDEX artifacts_by_expiry ON artifacts (expires_at) WHERE expires_at > 0;

-- The sum of each tenant's charged_bytes.
CREATE TABLE artifact_usage (
	tenant        TEXT   NOT NULL PRIMARY KEY,
	charged_bytes BIGINT NOT NULL
);
