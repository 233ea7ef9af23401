package images

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Import reads an image from a file or a directory, and installs it on the node.
// The content says what it is: an OCI layout, a `docker save` archive or a root
// file system. Without a name, it takes the archive's, or else the file's. In an
// archive of several images, the name also chooses one.
func (c *Catalog) Import(ctx context.Context, node sandbox.Images, path, name string, progress Progress) (Entry, error) {
	var entry Entry
	err := c.staged(ctx, func(staged blobDir) error {
		job := &importer{catalog: c, staged: staged, path: path, name: name, progress: progress}
		id, err := job.run(ctx)
		if err != nil {
			return err
		}
		entry, err = c.add(ctx, node, staged, id, job.name, progress)
		return err
	})
	return entry, explain(ctx, "importing the image", err)
}

// An importer stages the image at one path.
type importer struct {
	catalog  *Catalog
	staged   blobDir
	path     string
	name     string // empty until settleName, unless the caller gave one
	progress Progress
}

// run returns the digest of the staged image's manifest.
func (im *importer) run(ctx context.Context) (v1.Hash, error) {
	info, err := os.Stat(im.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return v1.Hash{}, sandbox.ErrNotFound.Errorf("there is no file %.200q; check the path", im.path)
	case err != nil:
		return v1.Hash{}, unreadable(err)
	case info.IsDir():
		if _, err := os.Stat(filepath.Join(im.path, layoutMarker)); errors.Is(err, fs.ErrNotExist) {
			return v1.Hash{}, sandbox.ErrRejected.Errorf("the directory %.200q is not an OCI layout; if it is a root file system, import a tar archive of it", im.path)
		}
		return im.stageLayout(ctx, directory(im.path))
	case !info.Mode().IsRegular():
		return v1.Hash{}, sandbox.ErrRejected.Errorf("%.200q is a pipe or a device; save the image to a file first", im.path)
	case info.Size() == 0:
		return v1.Hash{}, sandbox.ErrRejected.Errorf("the file %.200q is empty; save or download the image again", im.path)
	case info.Size() > maxImageBytes:
		return v1.Hash{}, tooLarge("the file", maxImageBytes)
	}
	file, err := os.Open(im.path)
	if err != nil {
		return v1.Hash{}, unreadable(err)
	}
	defer file.Close()
	return im.stageTarball(ctx, file, info.Size())
}

// settleName decides the image's name, given the one in its archive, if any.
func (im *importer) settleName(recorded string) error {
	if im.name != "" {
		_, err := parseName(im.name)
		return err
	}
	for _, name := range []string{recorded, NameOfFile(im.path)} {
		if FullName(name) != "" {
			im.name = name
			return nil
		}
	}
	return sandbox.ErrRejected.Errorf("neither %.200q nor its content gives an image name; give one with --name", im.path)
}

// NameOfFile returns the name that an image takes from its file. It may not be a valid one.
func NameOfFile(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute // "." has a name too
	}
	name := strings.ToLower(filepath.Base(path))
	for _, extension := range []string{".gz", ".zst", ".zstd", ".tgz", ".tzst", ".tar", ".oci"} {
		name = strings.TrimSuffix(name, extension)
	}
	return name
}

// A candidate is an image in an archive, under one of its names or under none.
type candidate struct {
	id   string // the same for all the names of one image
	name string
}

// choose returns the position of the only image, or of the one that the caller
// named, and settles the name.
func (im *importer) choose(candidates []candidate) (int, error) {
	if len(candidates) == 0 {
		return 0, corrupt("the archive lists no image")
	}
	var names []string
	several := false
	for i, c := range candidates {
		if full := FullName(c.name); full != "" && full == FullName(im.name) {
			return i, nil
		} else if full != "" {
			names = append(names, c.name)
		}
		several = several || c.id != candidates[0].id
	}
	switch {
	case !several:
		return 0, im.settleName(candidates[0].name)
	case len(names) == 0:
		return 0, sandbox.ErrRejected.Errorf("the archive holds several images without names; save only one")
	default:
		return 0, sandbox.ErrRejected.Errorf("the archive holds several images (%.300s); choose one with --name", strings.Join(names, ", "))
	}
}
