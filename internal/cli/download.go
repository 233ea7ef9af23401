package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// A fetch copies one file of a workspace, as [sandbox.Workspace.Read] does, and checks
// that it came whole. It need not report the digest.
type fetch func(ctx context.Context, path string, w io.Writer, maxBytes int64) (sandbox.Transfer, error)

// download copies files from a workspace into a folder. The sandbox chose every
// name and byte, so it writes only regular files, and only through an [os.Root].
type download struct {
	root   *os.Root
	fetch  fetch
	bounds bounds
	// unwanted holds, by name, the digests of files that the user has already.
	unwanted map[string]string
	// room stops sparse files and hard links from bringing out more than the
	// workspace could hold.
	room int64
}

// openDownload proves that the folder can be written.
func openDownload(directory string, fetch fetch, b bounds) (_ *download, err error) {
	d := &download{fetch: fetch, bounds: b, unwanted: map[string]string{}, room: int64(b.WorkspaceBytes)}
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
	return nil, fmt.Errorf("%q: %w; name another folder", directory, cause(err))
}

func (d *download) close() { d.root.Close() }

func stagingName(directory string) string { return path.Join(directory, ".glovebox-"+rand.Text()) }

// receive copies all that it can, and reports the first file that it couldn't.
func (d *download) receive(ctx context.Context, names []string) error {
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
		return fmt.Errorf("did not finish: %w", context.Cause(ctx))
	case failures == 1:
		return fmt.Errorf("could not copy %w", first)
	case failures > 1:
		return fmt.Errorf("could not copy %d files, the first being %w", failures, first)
	}
	return nil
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
	b := d.bounds
	transfer, err := d.fetch(ctx, name, file, min(int64(b.downloadBytes), max(d.room, 1)))
	switch {
	case errors.Is(err, sandbox.ErrTooLarge) && d.room < int64(b.downloadBytes):
		return errors.New("with it the files come to more than the workspace holds; " + b.raise("--disk", "workspace_bytes"))
	case errors.Is(err, sandbox.ErrTooLarge):
		return fmt.Errorf("it is over %s; %s", b.downloadBytes, b.raiseFileSize("download_bytes"))
	case err != nil:
		return err
	case transfer.SHA256 != "" && transfer.SHA256 == d.unwanted[name]:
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
		return fmt.Errorf("%w; %s", cause(err), clearTheWay)
	}
	return nil
}

const clearTheWay = "clear its way in the destination, or name an empty folder"

func (d *download) makeFolder(name string) error {
	if err := d.root.MkdirAll(name, 0o777); err != nil {
		return fmt.Errorf("could not make the folder %.200q: %w; %s", name, cause(err), clearTheWay)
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
