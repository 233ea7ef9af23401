// Package fsstore keeps artifacts in a directory, which any number of processes
// may share:
//
//	.incoming/        objects that are being written
//	TENANT/SHARD/ID   objects
package fsstore

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/artifact"
)

// Store is an [artifact.Store].
type Store struct {
	root, incoming string
}

// Open returns the store in a directory, which it creates if need be. Later it
// never does: if the directory goes, as when it is unmounted, the store is unavailable.
func Open(directory string) (*Store, error) {
	s := &Store{root: filepath.Clean(directory), incoming: filepath.Join(directory, ".incoming")}
	existing := s.root
	for ; existing != filepath.Dir(existing); existing = filepath.Dir(existing) {
		if _, err := os.Stat(existing); err == nil {
			break
		}
	}
	if err := os.MkdirAll(s.incoming, 0o700); err != nil {
		return nil, err
	}
	if err := syncDirectories(s.root, existing); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Store) path(tenant, id string) (string, error) {
	key, err := artifact.Key(tenant, id)
	return filepath.Join(s.root, filepath.FromSlash(key)), err
}

// partialPrefix begins the names of an object's unfinished files. No tenant has a plus.
func partialPrefix(tenant, id string) string { return tenant + "+" + id + "+" }

// Put implements [artifact.Store].
func (s *Store) Put(ctx context.Context, tenant, id string, content io.Reader, options artifact.PutOptions) (artifact.Stored, error) {
	path, err := s.path(tenant, id)
	if err != nil {
		return artifact.Stored{}, err
	}
	meter := artifact.NewMeter(ctx, content, options)
	return meter.Outcome(s.write(path, partialPrefix(tenant, id), meter))
}

func (s *Store) write(path, prefix string, content io.Reader) error {
	file, err := os.CreateTemp(s.incoming, prefix)
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if _, err = io.Copy(file, content); err == nil {
		err = file.Sync()
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	shard := filepath.Dir(path)
	for _, directory := range []string{filepath.Dir(shard), shard} {
		if err := os.Mkdir(directory, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	// Even parents that were there: whoever made them may not have synced them yet.
	return syncDirectories(shard, s.root)
}

// Open implements [artifact.Store].
func (s *Store) Open(ctx context.Context, tenant, id string) (io.ReadSeekCloser, error) {
	path, err := s.path(tenant, id)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err = os.Stat(s.incoming); err == nil {
			return nil, artifact.ErrNotFound
		}
	}
	if err != nil {
		return nil, artifact.Unavailable(ctx, err)
	}
	return object{ReadSeekCloser: file, ctx: ctx}, nil
}

type object struct {
	io.ReadSeekCloser
	ctx context.Context
}

func (o object) Read(p []byte) (int, error) {
	n, err := o.ReadSeekCloser.Read(p)
	if errors.Is(err, io.EOF) {
		return n, err
	}
	return n, artifact.Unavailable(o.ctx, err)
}

// Delete implements [artifact.Store]. Empty directories stay, as a Put may be
// about to use them.
func (s *Store) Delete(ctx context.Context, tenant, id string) error {
	path, err := s.path(tenant, id)
	if err != nil {
		return err
	}
	// Unfinished files go first, so that none becomes the object after it has gone.
	partials, err := os.ReadDir(s.incoming)
	for _, partial := range partials {
		if strings.HasPrefix(partial.Name(), partialPrefix(tenant, id)) {
			err = errors.Join(err, remove(filepath.Join(s.incoming, partial.Name())))
		}
	}
	return artifact.Unavailable(ctx, errors.Join(err, remove(path)))
}

// remove is durable, because the caller is about to forget that the file was there.
func remove(path string) error {
	if err := os.Remove(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return syncDirectories(filepath.Dir(path), filepath.Dir(path))
}

// syncDirectories syncs a directory and each of its parents, up to and with top.
func syncDirectories(path, top string) error {
	if runtime.GOOS == "windows" {
		return nil // It refuses to.
	}
	for ; ; path = filepath.Dir(path) {
		directory, err := os.Open(path)
		if err != nil {
			return err
		}
		if err := errors.Join(directory.Sync(), directory.Close()); err != nil || path == top {
			return err
		}
	}
}
