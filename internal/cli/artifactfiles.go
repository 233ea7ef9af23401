package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/glovebox-sh/glovebox/client"
	"github.com/glovebox-sh/glovebox/internal/artifact"
)

// maxNamesakes bounds the search for an unused name.
const maxNamesakes = 10_000

// saveArtifact downloads an artifact into a folder that exists, and returns the
// file's path. The name is the artifact's, sanitized, and numbered if it is taken:
// nothing is ever replaced.
func saveArtifact(ctx context.Context, c *client.Client, id, folder string) (path string, err error) {
	err = stageArtifact(ctx, c, id, folder, 0o666, func(staged string, found *client.Artifact) error {
		name := artifact.SafeName(cmp.Or(found.Filename, found.ID))
		// The number goes before the whole of .tar.gz.
		stem, _, _ := strings.Cut(name, ".")
		path = filepath.Join(folder, name)
		for number := 2; ; number++ {
			if err := renameToUnused(staged, path); !errors.Is(err, fs.ErrExist) || number > maxNamesakes {
				return err
			}
			path = filepath.Join(folder, fmt.Sprintf("%s-%d%s", stem, number, name[len(stem):]))
		}
	})
	return path, err
}

// stageArtifact downloads an artifact to a hidden file in a folder. Only if that is
// whole and has its digest is place called, to give it its name.
func stageArtifact(ctx context.Context, c *client.Client, id, folder string, mode fs.FileMode, place func(staged string, found *client.Artifact) error) error {
	unwritable := func(err error) error {
		return fmt.Errorf("can't write in %q: %w; name another folder", folder, cause(err))
	}
	file, err := os.OpenFile(filepath.Join(folder, stagingName(".")), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return unwritable(err)
	}
	defer os.Remove(file.Name()) // After a rename, there is none.
	defer file.Close()
	found, err := c.ReadArtifact(ctx, id, file)
	if err != nil {
		return err
	}
	if err = file.Close(); err == nil {
		err = place(file.Name(), found)
	}
	if err != nil {
		return unwritable(err)
	}
	return nil
}

// renameToUnused fails with [fs.ErrExist] if anything has the new name, even a
// dangling link. It reserves the name first, as not every file system has hard links.
func renameToUnused(from, to string) error {
	reserved, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	if err = errors.Join(reserved.Close(), os.Rename(from, to)); err != nil {
		return errors.Join(err, os.Remove(to))
	}
	return nil
}
