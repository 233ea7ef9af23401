package images

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// A wait for a lock polls, because a blocked flock can't be cancelled.
const lockPoll = 10 * time.Millisecond

// locked calls do with the entries, while no one else can change the catalog.
func (c *Catalog) locked(ctx context.Context, do func([]Entry) error) error {
	lock := flock.New(filepath.Join(c.dir, catalogLock))
	defer lock.Close()
	if _, err := lock.TryLockContext(ctx, lockPoll); err != nil {
		return err
	}
	entries, err := c.readIndex()
	if err != nil {
		return err
	}
	return do(entries)
}

// staged calls do with an empty directory, which it deletes afterwards. If no
// one else is staging, it first deletes what dead processes left.
func (c *Catalog) staged(ctx context.Context, do func(blobDir) error) error {
	staging := filepath.Join(c.dir, stagingDir)
	lock := flock.New(filepath.Join(c.dir, stagingLock))
	defer lock.Close()
	if alone, _ := lock.TryLock(); alone {
		_ = os.RemoveAll(staging) // what resists is left for the next try
		if err := lock.Unlock(); err != nil {
			return err
		}
	}
	if _, err := lock.TryRLockContext(ctx, lockPoll); err != nil {
		return err
	}
	if err := os.MkdirAll(staging, 0o700); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(staging, "")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	return do(blobDir(dir))
}
