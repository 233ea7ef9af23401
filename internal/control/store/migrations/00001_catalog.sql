-- +goose Up

-- Throughout, a time is microseconds since 1970, and a duration is nanoseconds.
-- In the catalog, the built-ins belong to the tenant ''.

CREATE TABLE configurations (
	tenant           TEXT   NOT NULL,
	id               TEXT   NOT NULL,
	idle_timeout     BIGINT NOT NULL,
	maximum_lifetime BIGINT NOT NULL,
	PRIMARY KEY (tenant, id)
);
