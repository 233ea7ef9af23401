package store

import (
	"context"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Image is one tenant's copy of an image. It is arriving, then perhaps held, and
// at last discarded. It never goes back.
type Image struct {
	ID string
	// Digest is empty until the image has been staged.
	Digest    sandbox.Digest
	SizeBytes int64
	Chunks    int64
	// TouchedAt is an arriving image's last sign of life, or when it was discarded.
	TouchedAt time.Time
}

const imageColumns = `id, digest, size_bytes, chunks, touched_at`

func (i *Image) fields() []any {
	return []any{&i.ID, &i.Digest, &i.SizeBytes, &i.Chunks, (*stamp)(&i.TouchedAt)}
}

// BeginImage adds an arriving image, of which nothing is known yet.
func (q Queries) BeginImage(ctx context.Context, tenant, id string, now time.Time) error {
	return q.do(ctx, `INSERT INTO images (tenant, state, `+imageColumns+`) VALUES ($1, 'arriving', $2, '', 0, 0, $3)`, tenant, id, stamp(now))
}

// ArrivingImages counts a tenant's arriving images.
func (q Queries) ArrivingImages(ctx context.Context, tenant string) (int, error) {
	return one(ctx, q, column[int], `SELECT COUNT(*) FROM images WHERE tenant = $1 AND state = 'arriving'`, tenant)
}

// TouchImage notes a sign of life of an arriving image.
func (q Queries) TouchImage(ctx context.Context, id string, now time.Time) error {
	return q.do(ctx, `UPDATE images SET touched_at = $2 WHERE id = $1 AND state = 'arriving'`, id, stamp(now))
}

// DescribeImage sets a digest and a size, and reports whether the image is still arriving.
func (q Queries) DescribeImage(ctx context.Context, image Image) (bool, error) {
	return q.changeOne(ctx, `UPDATE images SET digest = $2, size_bytes = $3 WHERE id = $1 AND state = 'arriving'`, image.ID, image.Digest, image.SizeBytes)
}

// HoldImage ends an arrival, and reports whether the image was still arriving.
func (q Queries) HoldImage(ctx context.Context, image Image) (bool, error) {
	return q.changeOne(ctx, `UPDATE images SET state = 'held', chunks = $2 WHERE id = $1 AND state = 'arriving'`, image.ID, image.Chunks)
}

// ImageBytes adds up a tenant's arriving and held images, counting each digest once.
func (q Queries) ImageBytes(ctx context.Context, tenant string) (sandbox.Bytes, error) {
	return one(ctx, q, column[sandbox.Bytes], `SELECT CAST(COALESCE(SUM(size_bytes), 0) AS BIGINT) FROM
		(SELECT DISTINCT digest, size_bytes FROM images WHERE tenant = $1 AND state IN ('arriving', 'held')) AS counted`, tenant)
}

// HeldImage returns a held copy of an image, whichever tenant's it is.
func (q Queries) HeldImage(ctx context.Context, digest sandbox.Digest) (Image, error) {
	return one(ctx, q, (*Image).fields, `SELECT `+imageColumns+` FROM images WHERE digest = $1 AND state = 'held' LIMIT 1`, digest)
}

// ImageIsWanted reports whether any tenant's copy of an image is arriving or held.
func (q Queries) ImageIsWanted(ctx context.Context, digest sandbox.Digest) (bool, error) {
	return one(ctx, q, column[bool], `SELECT EXISTS (SELECT 1 FROM images WHERE digest = $1 AND state IN ('arriving', 'held'))`, digest)
}

// DiscardArrival discards an image if it is still arriving, and reports whether it was.
func (q Queries) DiscardArrival(ctx context.Context, id string, now time.Time) (bool, error) {
	return q.changeOne(ctx, `UPDATE images SET state = 'discarded', touched_at = $2 WHERE id = $1 AND state = 'arriving'`, id, stamp(now))
}

// DiscardSilentArrivals discards the arriving images with no sign of life since a time.
func (q Queries) DiscardSilentArrivals(ctx context.Context, since, now time.Time) error {
	return q.do(ctx, `UPDATE images SET state = 'discarded', touched_at = $2 WHERE state = 'arriving' AND touched_at < $1`, stamp(since), stamp(now))
}

// DiscardUnlistedImage discards a tenant's held image, unless an [ImageName] lists it.
func (q Queries) DiscardUnlistedImage(ctx context.Context, tenant string, digest sandbox.Digest, now time.Time) error {
	return q.do(ctx, `UPDATE images SET state = 'discarded', touched_at = $3 WHERE tenant = $1 AND digest = $2 AND state = 'held'
		AND NOT EXISTS (SELECT 1 FROM image_names WHERE tenant = $1 AND digest = $2)`, tenant, digest, stamp(now))
}

// DiscardedImages returns a page of every tenant's discarded images, by id.
func (q Queries) DiscardedImages(ctx context.Context, page Page) ([]Image, error) {
	return all(ctx, q, (*Image).fields, `SELECT `+imageColumns+` FROM images WHERE state = 'discarded' AND id > $1 ORDER BY id LIMIT $2`, page.After, page.Limit)
}

// ForgetImage deletes the record of a discarded image.
func (q Queries) ForgetImage(ctx context.Context, id string) error {
	return q.do(ctx, `DELETE FROM images WHERE id = $1 AND state = 'discarded'`, id)
}

// AddImageChunk stores a part of an image's stream.
func (q Queries) AddImageChunk(ctx context.Context, id string, number int64, data []byte) error {
	return q.do(ctx, `INSERT INTO image_chunks (image_id, number, data) VALUES ($1, $2, $3)`, id, number, data)
}

// ImageChunk returns a part of an image's stream.
func (q Queries) ImageChunk(ctx context.Context, id string, number int64) ([]byte, error) {
	return one(ctx, q, column[[]byte], `SELECT data FROM image_chunks WHERE image_id = $1 AND number = $2`, id, number)
}

// PurgeImageChunks deletes a few of an image's chunks, so that it holds up no
// other writer for long. It reports whether it found any.
func (q Queries) PurgeImageChunks(ctx context.Context, id string) (bool, error) {
	return q.changeOne(ctx, `DELETE FROM image_chunks WHERE image_id = $1
		AND number IN (SELECT number FROM image_chunks WHERE image_id = $1 ORDER BY number LIMIT 16)`, id)
}

// ImageName is one name of a held image.
type ImageName struct {
	// FullName is the key: the name with its defaults spelled out, or else the digest.
	FullName string
	// Name is empty for an image whose names have all moved on.
	Name      string
	Digest    sandbox.Digest
	SizeBytes int64
	CreatedAt time.Time
}

const imageNameColumns = `full_name, name, digest, size_bytes, created_at`

func (n *ImageName) fields() []any {
	return []any{&n.FullName, &n.Name, &n.Digest, &n.SizeBytes, (*stamp)(&n.CreatedAt)}
}

// ImageNames returns a page of a tenant's names.
func (q Queries) ImageNames(ctx context.Context, tenant string, page Page) ([]ImageName, error) {
	return all(ctx, q, (*ImageName).fields, `SELECT `+imageNameColumns+` FROM image_names
		WHERE tenant = $1 AND full_name > $2 ORDER BY full_name LIMIT $3`, tenant, page.After, page.Limit)
}

// AddImageName stores a name that is free.
func (q Queries) AddImageName(ctx context.Context, tenant string, name ImageName) error {
	return q.do(ctx, `INSERT INTO image_names (`+imageNameColumns+`, tenant) VALUES (`+placeholders(1, 6)+`)`, append(name.fields(), tenant)...)
}

// DeleteImageName deletes a name, if it is there.
func (q Queries) DeleteImageName(ctx context.Context, tenant, fullName string) error {
	return q.do(ctx, `DELETE FROM image_names WHERE tenant = $1 AND full_name = $2`, tenant, fullName)
}

// TenantsWithNamelessImages lists the tenants that have an [ImageName] without a name.
func (q Queries) TenantsWithNamelessImages(ctx context.Context) ([]string, error) {
	return all(ctx, q, column[string], `SELECT DISTINCT tenant FROM image_names WHERE name = ''`)
}
