// Package backup copies a data directory's stores into one file, while they are in use,
// and makes a data directory from such a file. Start at [Write] and [Restore].
//
// The file is a tar archive in one zstd frame, whose checksum covers it all. Its first
// entry holds its format's version, its last marks its end, and the others have the data directory's own names.
// A sparse file is an entry for each run of data, with two PAX records that place it.
package backup

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/glovebox-sh/glovebox/internal/artifact"
	"github.com/glovebox-sh/glovebox/internal/control/images"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/datadir"
)

const (
	formatEntry = "glovebox-backup"
	endEntry    = "glovebox-backup-end"
	// format rises with any change that an older release would misread.
	format = 1

	offsetRecord = "GLOVEBOX.offset"
	sizeRecord   = "GLOVEBOX.size"
)

// The names at the top of an archive.
const (
	versionEntry   = "glovebox-version"
	nodeIDEntry    = "node-id"
	databaseEntry  = "glovebox.db"
	artifactsEntry = "artifacts"
	catalogEntry   = "catalog"
	volumesEntry   = "volumes"
)

// Source is what to back up.
type Source struct {
	Data    datadir.Dir
	Catalog *images.Catalog
	// Records says that they are in SQLite.
	Records bool
	// Artifacts is their directory, or is empty if they are in a bucket.
	Artifacts string
	// SkipBusy leaves out the workspaces that live sandboxes hold, where that would be an error.
	SkipBusy bool
}

// Contents says what a backup holds.
type Contents struct {
	Records               bool
	Artifacts, Workspaces int
	// These count what it leaves out: held workspaces, artifacts without a file, and directories past [MaxDepth].
	Busy, Missing, TooDeep int
}

// Write makes a backup. The records are those of one moment, and every artifact that they list is whole.
func Write(ctx context.Context, to io.Writer, source Source) (contents Contents, err error) {
	root, err := os.OpenRoot(string(source.Data))
	if err != nil {
		return contents, err
	}
	defer root.Close()
	w, err := newWriter(ctx, to)
	if err != nil {
		return contents, err
	}
	defer func() { err = errors.Join(err, w.close()) }()
	if err := w.addAny(root, versionEntry, nodeIDEntry); err != nil {
		return contents, err
	}
	if _, err := root.Stat(databaseEntry); source.Records && !errors.Is(err, fs.ErrNotExist) {
		if err := w.addRecords(source); err != nil {
			return contents, err
		}
	}
	if err := w.addVolumes(root, source.SkipBusy); err != nil {
		return contents, err
	}
	if err := source.Catalog.WhileUnchanged(ctx, func(index, blobs string) error {
		return w.addAny(root, catalogEntry+"/"+index, catalogEntry+"/"+blobs)
	}); err != nil {
		return contents, err
	}
	return w.contents, w.finish()
}

// takeScratch returns an empty directory. It always has the same name, so that what a killed backup left goes with the next.
func takeScratch(ctx context.Context, data datadir.Dir) (path string, release func() error, _ error) {
	path = filepath.Join(string(data), "backup-scratch")
	lock := flock.New(path + ".lock")
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return "", nil, err
	}
	release = func() error { return errors.Join(os.RemoveAll(path), lock.Close()) }
	if err := errors.Join(os.RemoveAll(path), os.Mkdir(path, 0o700)); err != nil {
		return "", nil, errors.Join(err, release())
	}
	return path, release, nil
}

func (w *writer) addRecords(source Source) (err error) {
	scratch, release, err := takeScratch(w.ctx, source.Data)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, release()) }()
	path := filepath.Join(scratch, databaseEntry)
	if err := store.SnapshotSQLite(w.ctx, source.Data.Database(), path); err != nil {
		return fmt.Errorf("can't copy the database (%w); that takes as much free space in the data directory as the database has", err)
	}
	snapshot, err := store.OpenSQLite(w.ctx, path)
	if err != nil {
		return err
	}
	if source.Artifacts != "" {
		err = w.addArtifacts(snapshot, source.Artifacts)
	}
	// Closing it leaves no journal beside it.
	if err := errors.Join(err, snapshot.Close()); err != nil {
		return err
	}
	root, err := os.OpenRoot(scratch)
	if err != nil {
		return err
	}
	defer root.Close()
	w.contents.Records = true
	return w.add(root, databaseEntry)
}

func (w *writer) addArtifacts(snapshot *store.Store, directory string) error {
	for last := (store.Artifact{}); ; {
		records, err := snapshot.StoredArtifacts(w.ctx, last)
		if err != nil || len(records) == 0 {
			return err
		}
		for _, last = range records {
			if err = w.addArtifact(last, directory); err == nil {
				w.contents.Artifacts++
			} else if errors.Is(err, fs.ErrNotExist) {
				w.contents.Missing++
				err = expire(w.ctx, snapshot, last, directory)
			}
			if err != nil {
				return err
			}
		}
	}
}

func (w *writer) addArtifact(record store.Artifact, directory string) error {
	key, err := artifact.Key(record.Tenant, record.ID)
	if err != nil {
		return err
	}
	file, err := os.Open(filepath.Join(directory, key))
	if err != nil {
		return err
	}
	defer file.Close()
	digest := sha256.New()
	err = w.addContent(artifactsEntry+"/"+key, record.SizeBytes, io.TeeReader(file, digest))
	if errors.Is(err, io.EOF) || err == nil && hex.EncodeToString(digest.Sum(nil)) != record.SHA256 {
		return fmt.Errorf("the artifact %s of the tenant %q is damaged on the disk; put its file back, or delete the artifact", record.ID, record.Tenant)
	}
	return err
}

// expire has the snapshot agree that an artifact has been deleted since.
func expire(ctx context.Context, snapshot *store.Store, record store.Artifact, directory string) error {
	// A deletion leaves its tenant's directory, so without that it is the store that is missing.
	if _, err := os.Stat(filepath.Join(directory, record.Tenant)); err != nil {
		return fmt.Errorf("the artifacts of the tenant %q are not in %q; give the server's own settings with --config", record.Tenant, directory)
	}
	record.Stored, record.ExpiresAt = false, time.Unix(1, 0)
	return snapshot.Update(ctx, store.ArtifactLock(record.Tenant), func(q store.Queries) error { return q.SaveArtifact(ctx, record) })
}
