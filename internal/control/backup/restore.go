package backup

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/iofunc"

	"github.com/klauspost/compress/zstd"

	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/datadir"
)

// maxWindowBytes is well above what [Write] asks of a reader.
const maxWindowBytes = 64 << 20

var errNotBackup = errors.New("this is not a backup of Glovebox's; name a file that `glovebox backup` wrote")

func damaged(cause error) error {
	return fmt.Errorf("the backup is damaged or cut short (%w); use another copy", cause)
}

// Restore fills a data directory, which must be empty or absent, and puts the artifacts in
// their own directory if one is named. Unless all of the backup is sound, it leaves nothing.
func Restore(ctx context.Context, from io.Reader, dataDir, artifactsDir string) (err error) {
	var r restoration
	defer func() { err = errors.Join(err, r.data.discard(), r.artifacts.discard()) }()
	if r.data, err = stage(dataDir); err != nil {
		return err
	}
	if artifactsDir != "" && filepath.Clean(artifactsDir) != filepath.Join(dataDir, artifactsEntry) {
		if r.artifacts, err = stage(artifactsDir); err != nil {
			return err
		}
	}
	if err := r.unpack(iofunc.Interruptible(ctx, from)); err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	if err := checkReadable(ctx, r.data.Name()); err != nil {
		return err
	}
	if err := r.artifacts.publish(); err != nil {
		return err
	}
	return r.data.publish()
}

// checkReadable refuses the backup of a later release.
func checkReadable(ctx context.Context, directory string) error {
	data, err := datadir.Open(directory)
	if err != nil {
		return err
	}
	if _, err := os.Stat(data.Database()); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	db, err := store.OpenSQLite(ctx, data.Database())
	if err != nil {
		return err
	}
	return db.Close()
}

type restoration struct {
	// artifacts is nil if they go with the rest.
	data, artifacts *staging
	// directories get their modes and times last, as filling them needs the one and changes the other.
	directories []*tar.Header
	// links are made last too, so that nothing is written through one.
	links []*tar.Header
}

func (r *restoration) unpack(from io.Reader) error {
	decompressor, err := zstd.NewReader(from, zstd.WithDecoderMaxWindow(maxWindowBytes), zstd.WithDecoderConcurrency(1))
	if err != nil {
		return err
	}
	defer decompressor.Close()
	archive := tar.NewReader(decompressor)
	if err := checkFormat(archive); err != nil {
		return err
	}
	for {
		header, err := archive.Next()
		if err != nil {
			return damaged(err)
		} else if header.Name == endEntry {
			break
		} else if err := r.extract(header, archive); err != nil {
			return err
		}
	}
	// The checksum is at the very end.
	if _, err := io.CopyN(io.Discard, decompressor, 1<<20); !errors.Is(err, io.EOF) {
		return damaged(cmp.Or(err, errors.New("it goes on past its end")))
	}
	for _, header := range r.links {
		if err := r.data.Symlink(header.Linkname, header.Name); err != nil {
			return err
		}
	}
	for _, header := range slices.Backward(r.directories) {
		if err := setAttributes(r.data.Root, header.Name, header); err != nil {
			return err
		}
	}
	return nil
}

func checkFormat(archive *tar.Reader) error {
	header, err := archive.Next()
	if err != nil || header.Name != formatEntry {
		return errNotBackup
	}
	text, _ := io.ReadAll(io.LimitReader(archive, 16)) // What is missing is no number.
	if found, err := strconv.Atoi(string(text)); err != nil || found < 1 {
		return errNotBackup
	} else if found > format {
		return fmt.Errorf("the backup has format %d, and this release reads up to %d; upgrade Glovebox", found, format)
	}
	return nil
}

// belongs reports whether a backup could hold an entry. Only a workspace has links.
func belongs(header *tar.Header) bool {
	top, _, _ := strings.Cut(header.Name, "/")
	switch {
	case header.Name != path.Clean(header.Name) || !slices.Contains([]string{versionEntry, nodeIDEntry, databaseEntry, artifactsEntry, catalogEntry, volumesEntry}, top):
		return false
	case header.Typeflag == tar.TypeSymlink:
		// Not volumes/NODE/VOLUME/workspace itself, nor anything above it.
		return top == volumesEntry && strings.Count(header.Name, "/") > workspaceDepth
	case header.Typeflag == tar.TypeLink:
		return top != artifactsEntry && strings.HasPrefix(path.Clean(header.Linkname), top+"/")
	}
	return header.Typeflag == tar.TypeReg || header.Typeflag == tar.TypeDir && top != artifactsEntry
}

func (r *restoration) extract(header *tar.Header, content io.Reader) error {
	if !belongs(header) {
		return damaged(fmt.Errorf("it holds %.200q", header.Name))
	}
	root, name := r.data.Root, header.Name
	if key, isArtifact := strings.CutPrefix(name, artifactsEntry+"/"); isArtifact && r.artifacts != nil {
		root, name = r.artifacts.Root, key
	}
	if err := root.MkdirAll(path.Dir(name), 0o700); err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeDir:
		r.directories = append(r.directories, header)
		return root.MkdirAll(name, 0o700)
	case tar.TypeSymlink:
		r.links = append(r.links, header)
		return nil
	case tar.TypeLink:
		return root.Link(header.Linkname, name)
	}
	return extractFile(root, name, header, content)
}

func extractFile(root *os.Root, name string, header *tar.Header, content io.Reader) error {
	offset, offsetErr := strconv.ParseUint(cmp.Or(header.PAXRecords[offsetRecord], "0"), 10, 62)
	size, sizeErr := strconv.ParseUint(cmp.Or(header.PAXRecords[sizeRecord], strconv.FormatInt(header.Size, 10)), 10, 62)
	if err := cmp.Or(offsetErr, sizeErr); err != nil {
		return damaged(err)
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.NewOffsetWriter(file, int64(offset)), content)
	if _, ofDisk := errors.AsType[*fs.PathError](err); err != nil && !ofDisk {
		err = damaged(err)
	}
	// A sparse file's last entry reaches its end.
	if err = errors.Join(err, file.Truncate(int64(size)), file.Close()); err != nil || int64(offset)+header.Size < int64(size) {
		return err
	}
	return setAttributes(root, name, header)
}

func setAttributes(root *os.Root, name string, header *tar.Header) error {
	return errors.Join(root.Chtimes(name, header.ModTime, header.ModTime), root.Chmod(name, fs.FileMode(header.Mode).Perm()))
}
