-- +goose Up

-- In expires_at and revoked_at, 0 is never.
CREATE TABLE api_keys (
	id         TEXT   NOT NULL PRIMARY KEY,
	tenant     TEXT   NOT NULL,
	owner      TEXT   NOT NULL,
	name       TEXT   NOT NULL,
	scopes     TEXT   NOT NULL,
	hash       TEXT   NOT NULL,
	created_at BIGINT NOT NULL,
	expires_at BIGINT NOT NULL,
	revoked_at BIGINT NOT NULL
);
CREATE INDEX api_keys_of_tenant ON api_keys (tenant, id);
