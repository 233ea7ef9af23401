package cli

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// download is what --out copies from a workspace. The sandbox chose every name
// and byte, so it writes only regular files, and only through an [os.Root].
type download struct {
	root  *os.Root
	files sandbox.Workspace
	// uploaded holds the digests of what --in sent.
	uploaded     map[string]string
	maxFileBytes int64
	// room stops sparse files and hard links from bringing out more than the
	// workspace could hold.
	room int64
}

// checkDestination finds the likely mistake without creating anything.
func checkDestination(directory string) error {
	if directory == "" {
		return nil
	}
	info, err := os.Stat(directory)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return fmt.Errorf("--out %q: %w; name another folder", directory, cause(err))
	case !info.IsDir():
		return fmt.Errorf("--out %q: that is not a folder; name a folder, which need not exist", directory)
	}
	return nil
}

// openDownload proves that the folder can be written, before the command runs.
func openDownload(directory string, files sandbox.Workspace, sent *upload, settings *config.Settings) (_ *download, err error) {
	d := &download{
		files: files, uploaded: map[string]string{}, room: int64(settings.Limits.WorkspaceBytes),
		maxFileBytes: int64(min(settings.Filesystem.DownloadBytes, settings.Filesystem.MaxFileBytes)),
	}
	for _, entry := range sent.entries {
		d.uploaded[entry.target] = entry.sha256
	}
	if err = os.MkdirAll(directory, 0o777); err == nil {
		d.root, err = os.OpenRoot(directory)
	}
	if err == nil {
		probe := stagingName(".")
		if err = d.root.WriteFile(probe, nil, 0o600); err == nil {
			return d, d.root.Remove(probe)
		}
		d.close()
	}
	return nil, fmt.Errorf("--out %q: %w; name another folder", directory, cause(err))
}

func (d *download) close() { d.root.Close() }

func stagingName(directory string) string { return path.Join(directory, ".glovebox-"+rand.Text()) }

// receive copies all that it can, and reports the first file that it couldn't.
func (d *download) receive(ctx context.Context, result sandbox.Result) error {
	names, listErr := d.candidates(ctx, result)
	var first error
	var failures int
	for _, name := range names {
		if ctx.Err() != nil {
			break
		}
		if err := d.receiveOne(ctx, name); err != nil {
			if failures++; first == nil {
				first = fmt.Errorf("%.200q: %w", name, cause(err))
			}
		}
	}
	switch {
	case ctx.Err() != nil:
		return fmt.Errorf("--out did not finish: %w", context.Cause(ctx))
	case failures == 1:
		return fmt.Errorf("--out could not copy %w", first)
	case failures > 1:
		return fmt.Errorf("--out could not copy %d files, the first being %w", failures, first)
	}
	return listErr
}

// candidates lists the files that may have changed. Where the result's list is
// cut, that is all of them.
func (d *download) candidates(ctx context.Context, result sandbox.Result) (names []string, err error) {
	if !result.FilesChangedTruncated {
		for _, change := range result.FilesChanged {
			if change.Change != sandbox.Deleted && change.Kind == sandbox.KindFile {
				names = append(names, change.Path)
			}
		}
		return names, nil
	}
	listing, err := d.files.List(ctx, ".", sandbox.ListOptions{Recursive: true})
	if err != nil {
		return nil, fmt.Errorf("--out could not list the workspace: %w", err)
	}
	for _, entry := range listing.Entries {
		if entry.Kind == sandbox.KindFile {
			names = append(names, entry.Path)
		}
	}
	if listing.Truncated {
		err = errors.New("--out copied only some files, as the workspace is too large or too deep to list; have the command pack them with tar")
	}
	return names, err
}

func (d *download) receiveOne(ctx context.Context, name string) error {
	if _, err := sandbox.SplitPath(name); err != nil {
		return err
	}
	// In the top folder, so that a file that isn't wanted makes no folders.
	staging := stagingName(".")
	file, err := d.root.OpenFile(staging, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer func() { _ = d.root.Remove(staging) }() // After a rename, there is none.
	defer file.Close()
	hash := sha256.New()
	transfer, err := d.files.Read(ctx, name, io.MultiWriter(file, hash), min(d.maxFileBytes, max(d.room, 1)))
	switch {
	case errors.Is(err, sandbox.ErrTooLarge) && d.room < d.maxFileBytes:
		return errors.New("with it the files come to more than the workspace holds; raise the limit with --disk")
	case errors.Is(err, sandbox.ErrTooLarge):
		return fmt.Errorf("it is over %s; raise filesystem.download_bytes and filesystem.max_file_bytes", sandbox.Bytes(d.maxFileBytes))
	case err != nil:
		return err
	case transfer.SHA256 != hex.EncodeToString(hash.Sum(nil)):
		return errors.New("it arrived with the wrong checksum")
	case transfer.SHA256 == d.uploaded[name]:
		return nil
	}
	d.room -= transfer.SizeBytes
	if err := errors.Join(d.setMode(file, name, transfer.Executable), file.Close()); err != nil {
		return err
	}
	if err = d.root.MkdirAll(path.Dir(name), 0o777); err == nil {
		err = d.root.Rename(staging, name)
	}
	if err != nil {
		return fmt.Errorf("%w; clear its way in the destination, or name an empty folder", cause(err))
	}
	return nil
}

// setMode gives a file the permissions of the one that it replaces, so that a
// private file stays private, or else leaves it the umask's. Whoever may read
// an executable may run it.
func (d *download) setMode(file *os.File, name string, executable bool) error {
	model, err := d.root.Lstat(name)
	if err != nil || !model.Mode().IsRegular() {
		if model, err = file.Stat(); err != nil {
			return err
		}
	}
	mode := model.Mode() & 0o666
	if executable {
		mode |= mode & 0o444 >> 2
	}
	// Some file systems have no modes, and refuse even a change to nothing.
	if now, err := file.Stat(); err != nil || now.Mode().Perm() == mode {
		return err
	}
	return file.Chmod(mode)
}
