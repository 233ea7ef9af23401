-- +goose Up

-- One tenant's copy of an image. Tenants share none.
CREATE TABLE images (
	id         TEXT   NOT NULL PRIMARY KEY,
	tenant     TEXT   NOT NULL,
	-- 'arriving', then perhaps 'held', and at last 'discarded'.
	state      TEXT   NOT NULL,
	-- These are '' and 0 while an arriving image is being staged.
	digest     TEXT   NOT NULL,
	size_bytes BIGINT NOT NULL,
	chunks     BIGINT NOT NULL,
	-- The last sign of life of an arriving image, or when it was discarded.
	touched_at BIGINT NOT NULL
);
CREATE INDEX images_by_tenant ON images (tenant, state);
CREATE INDEX images_by_digest ON images (digest, state);
CREATE INDEX images_by_state ON images (state, id);

-- The stream that installs an image on a node, numbered from 0.
CREATE TABLE image_chunks (
	image_id TEXT   NOT NULL REFERENCES images (id) ON DELETE CASCADE,
	number   BIGINT NOT NULL,
	data     BYTEA  NOT NULL,
	PRIMARY KEY (image_id, number)
);

-- Every held image has an entry here. One whose names have all moved on has the
-- name '', and its digest for a full_name.
CREATE TABLE image_names (
	tenant     TEXT   NOT NULL,
	full_name  TEXT   NOT NULL,
	name       TEXT   NOT NULL,
	digest     TEXT   NOT NULL,
	size_bytes BIGINT NOT NULL,
	created_at BIGINT NOT NULL,
	PRIMARY KEY (tenant, full_name)
);
CREATE INDEX image_names_left_behind ON image_names (tenant) WHERE name = '';
