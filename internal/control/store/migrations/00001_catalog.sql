-- +goose Up

-- Throughout, a time is microseconds since 1970, and a duration is nanoseconds.
-- In the catalog, the built-ins belong to the tenant ''.

CREATE TABLE classes (
	tenant     TEXT   NOT NULL,
	name       TEXT   NOT NULL,
	revision   BIGINT NOT NULL,
	-- That of the image.
	digest     TEXT   NOT NULL,
	content    TEXT   NOT NULL,
	created_at BIGINT NOT NULL,
	PRIMARY KEY (tenant, name, revision)
);

CREATE TABLE policies (
	tenant     TEXT   NOT NULL,
	name       TEXT   NOT NULL,
	revision   BIGINT NOT NULL,
	-- That of the content.
	digest     TEXT   NOT NULL,
	content    TEXT   NOT NULL,
	created_at BIGINT NOT NULL,
	PRIMARY KEY (tenant, name, revision)
);

-- A row outlives its name's revisions, so that no number is given twice.
CREATE TABLE revision_counters (
	tenant        TEXT   NOT NULL,
	kind          TEXT   NOT NULL,
	name          TEXT   NOT NULL,
	last_revision BIGINT NOT NULL,
	PRIMARY KEY (tenant, kind, name)
);

CREATE TABLE configurations (
	tenant           TEXT   NOT NULL,
	id               TEXT   NOT NULL,
	idle_timeout     BIGINT NOT NULL,
	maximum_lifetime BIGINT NOT NULL,
	class_tenant     TEXT   NOT NULL,
	class_name       TEXT   NOT NULL,
	class_revision   BIGINT NOT NULL,
	policy_tenant    TEXT   NOT NULL,
	policy_name      TEXT   NOT NULL,
	policy_revision  BIGINT NOT NULL,
	etag             TEXT   NOT NULL,
	operation_id     TEXT   NOT NULL,
	created_at       BIGINT NOT NULL,
	updated_at       BIGINT NOT NULL,
	PRIMARY KEY (tenant, id),
	FOREIGN KEY (class_tenant, class_name, class_revision) REFERENCES classes (tenant, name, revision),
	FOREIGN KEY (policy_tenant, policy_name, policy_revision) REFERENCES policies (tenant, name, revision)
);

CREATE INDEX configurations_by_class ON configurations (class_tenant, class_name, class_revision);
CREATE INDEX configurations_by_policy ON configurations (policy_tenant, policy_name, policy_revision);
