package images

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/glovebox-sh/glovebox/internal/durable"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// formatVersion covers the index and the layout of the directory.
const formatVersion = 1

type index struct {
	Version int     `json:"version"`
	Entries []Entry `json:"entries"`
}

func (c *Catalog) readIndex() ([]Entry, error) {
	path := filepath.Join(c.dir, indexFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return []Entry{}, nil
	}
	if err != nil {
		return nil, err
	}
	var stored index
	err = json.Unmarshal(data, &stored)
	if stored.Version > formatVersion {
		return nil, sandbox.ErrRejected.Errorf("%q was written by a newer Glovebox; upgrade, or use another data directory", path)
	}
	invalid := func(e Entry) bool { return e.Digest == sandbox.HostImage || e.Digest.Validate() != nil }
	if err != nil || stored.Version != formatVersion || slices.ContainsFunc(stored.Entries, invalid) {
		return nil, sandbox.ErrRejected.Errorf("%q is damaged; delete it, then pull or import the images again", path)
	}
	return stored.Entries, nil
}

// writeIndex replaces the index durably. The caller has the catalog's lock, so
// one temporary name is enough.
func (c *Catalog) writeIndex(entries []Entry) error {
	slices.SortFunc(entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Digest, b.Digest))
	})
	path := filepath.Join(c.dir, indexFile)
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	err = json.NewEncoder(file).Encode(index{Version: formatVersion, Entries: entries})
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	return durable.Sync(c.dir)
}
