package images

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

const (
	indexFile   = "index.json"
	imagesDir   = "images"
	stagingDir  = "staging"
	catalogLock = "catalog.lock"
	stagingLock = "staging.lock"
)

// Entry is one name of an image.
type Entry struct {
	// Name is empty if the image's last name has moved on to a newer image. The
	// old one stays until it is removed, as a class may have pinned its digest.
	Name   string         `json:"name"`
	Digest sandbox.Digest `json:"digest"`
	// SizeBytes is the size of the image's blobs, which are usually compressed.
	SizeBytes int64 `json:"size_bytes"`
	// CreatedAt is when the name was given to this image.
	CreatedAt time.Time `json:"created_at,omitzero"`
}

// Catalog is safe for concurrent use, and holds nothing open between calls.
type Catalog struct {
	dir   string
	bound Bound
}

// Open opens the catalog in dir, which it creates if need be.
func Open(dir string) (*Catalog, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = os.MkdirAll(filepath.Join(dir, imagesDir), 0o700)
	}
	if err != nil {
		return nil, explain(context.Background(), "opening the image catalog", err)
	}
	return &Catalog{dir: dir, bound: ownBound()}, nil
}

// List returns the entries, by name. The host image has none.
func (c *Catalog) List() ([]Entry, error) {
	entries, err := c.readIndex()
	return entries, explain(context.Background(), "reading the image catalog", err)
}

// Resolve finds an image by a name, a digest or a unique prefix of a digest, or
// returns [sandbox.ErrNotFound]. It never touches the network.
func (c *Catalog) Resolve(ref string) (Entry, error) {
	if ref == string(sandbox.HostImage) {
		return Entry{Name: ref, Digest: sandbox.HostImage}, nil
	}
	entries, err := c.List()
	if err != nil {
		return Entry{}, err
	}
	found, err := LookUp(entries, ref)
	if err != nil {
		return Entry{}, err
	}
	return found[0], nil
}

// Remove deletes a name, or all the names of a digest. The image goes with its
// last name, from the node too, unless a sandbox uses it ([sandbox.ErrConflict]).
func (c *Catalog) Remove(ctx context.Context, node sandbox.Images, ref string) error {
	if ref == string(sandbox.HostImage) {
		return sandbox.ErrRejected.Errorf("the image host is built in; it takes no space, and can't be removed")
	}
	err := c.locked(ctx, func(entries []Entry) error {
		found, err := LookUp(entries, ref)
		if err != nil {
			return err
		}
		entries = slices.DeleteFunc(entries, func(e Entry) bool { return slices.Contains(found, e) })
		if digest := found[0].Digest; !Holds(entries, digest) {
			if err := node.RemoveImage(ctx, digest); err != nil {
				return err
			}
		}
		if err := c.writeIndex(entries); err != nil {
			return err
		}
		return c.sweep()
	})
	return explain(ctx, "removing the image", err)
}

// WhileUnchanged holds off every change while use runs. It names, within the catalog's directory, all that must be kept.
func (c *Catalog) WhileUnchanged(ctx context.Context, use func(index, blobs string) error) error {
	return c.locked(ctx, func([]Entry) error { return use(indexFile, imagesDir) })
}

// sweep deletes the blobs of every image that the index doesn't hold. The
// caller has the catalog's lock.
func (c *Catalog) sweep() error {
	entries, err := c.readIndex()
	if err != nil {
		return err
	}
	dirs, err := os.ReadDir(filepath.Join(c.dir, imagesDir))
	if err != nil {
		return err
	}
	for _, dir := range dirs {
		if digest := sandbox.Digest(digestScheme + dir.Name()); !Holds(entries, digest) {
			if err := os.RemoveAll(string(c.blobsOf(digest))); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Catalog) blobsOf(digest sandbox.Digest) blobDir {
	return blobDir(filepath.Join(c.dir, imagesDir, strings.TrimPrefix(string(digest), digestScheme)))
}

// Holds reports whether any entry names an image.
func Holds(entries []Entry, digest sandbox.Digest) bool {
	return slices.ContainsFunc(entries, func(e Entry) bool { return e.Digest == digest })
}
