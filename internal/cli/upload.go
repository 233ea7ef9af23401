package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// parallelTransfers hides the round trip of each small file.
const parallelTransfers = 4

// fileWriter is the part of a workspace that an upload needs.
type fileWriter interface {
	Write(ctx context.Context, path string, r io.Reader, options sandbox.WriteOptions) (sandbox.Transfer, error)
	Mkdir(ctx context.Context, path string) error
	Symlink(ctx context.Context, path, target string) error
}

// upload copies files and folders into a workspace.
type upload struct {
	bounds     bounds
	entries    []*uploadEntry
	totalBytes sandbox.Bytes
	// skipped lists the sockets, FIFOs and devices found inside folders.
	skipped []string
}

type uploadEntry struct {
	source, target string
	info           fs.FileInfo
	// sha256 is set once a regular file has been sent.
	sha256 string
}

// locate returns the name of a file or folder, and where it really is. A link
// that the user named is followed; those inside a folder never are.
func locate(input, streamFix string) (name, source string, err error) {
	if _, err := parseText[string](input); err != nil {
		return "", "", err
	}
	absolute, err := filepath.Abs(input)
	if err != nil {
		return "", "", err
	}
	info, err := os.Stat(input)
	switch {
	case err != nil:
		return "", "", fmt.Errorf("%w; check the path", cause(err))
	case !info.IsDir() && !info.Mode().IsRegular():
		return "", "", errors.New("that is not a file or a folder; " + streamFix)
	}
	source, err = filepath.EvalSymlinks(input)
	if err == nil {
		source, err = filepath.Abs(source)
	}
	if err == nil && source == filepath.Dir(source) {
		return "", "", errors.New("that is the whole file system; name a folder in it")
	}
	return filepath.Base(absolute), source, cause(err)
}

// add lists what is at root, to arrive as target. So a mistake shows before anything is sent.
func (u *upload) add(root, target string) error {
	b := u.bounds
	return filepath.WalkDir(root, func(source string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		switch {
		case err != nil:
			return fmt.Errorf("can't read %q: %w; fix that, or leave it out", source, cause(err))
		case info.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) != 0:
			u.skipped = append(u.skipped, source)
			return nil
		case info.Mode().IsRegular() && info.Size() > int64(b.uploadBytes):
			return fmt.Errorf("%q is %s, and a file may be %s; %s", source, sandbox.Bytes(info.Size()).Rounded(), b.uploadBytes, b.raiseFileSize("upload_bytes"))
		case int64(len(u.entries)) >= b.InodesMax:
			return fmt.Errorf("there are over %d files and folders; %s", b.InodesMax, b.raise("--inodes", "inodes_max"))
		case info.Mode().IsRegular():
			u.totalBytes += sandbox.Bytes(info.Size())
		}
		// The workspace itself is there already.
		if target := path.Join(target, filepath.ToSlash(source[len(root):])); target != "." {
			u.entries = append(u.entries, &uploadEntry{source: source, target: target, info: info})
		}
		return nil
	})
}

func (u *upload) checkFit() error {
	if b := u.bounds; u.totalBytes > b.WorkspaceBytes {
		return fmt.Errorf("the files come to %s, and the workspace holds only %s; %s", u.totalBytes.Rounded(), b.WorkspaceBytes, b.raise("--disk", "workspace_bytes"))
	}
	return nil
}

func (u *upload) send(ctx context.Context, files fileWriter) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelTransfers)
	for _, entry := range u.entries {
		group.Go(func() error {
			err := u.sendOne(ctx, files, entry)
			if errors.Is(err, sandbox.ErrWorkspaceFull) {
				return fmt.Errorf("the workspace is full at %q; %s", entry.source, u.bounds.raise("--disk or --inodes", "workspace_bytes or limits.inodes_max"))
			} else if err != nil {
				return fmt.Errorf("can't copy %q: %w", entry.source, cause(err))
			}
			return nil
		})
		if ctx.Err() != nil {
			break
		}
	}
	return group.Wait()
}

func (u *upload) sendOne(ctx context.Context, files fileWriter, entry *uploadEntry) error {
	switch entry.info.Mode().Type() {
	case fs.ModeDir:
		return files.Mkdir(ctx, entry.target)
	case fs.ModeSymlink:
		target, err := os.Readlink(entry.source)
		if err != nil {
			return err
		}
		return files.Symlink(ctx, entry.target, filepath.ToSlash(target))
	}
	// Without blocking, in case it has since become a FIFO.
	file, err := os.OpenFile(entry.source, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return fmt.Errorf("%w; fix that, or leave it out", cause(err))
	}
	defer file.Close()
	// It could since have become a link to something that the user never named.
	if now, err := file.Stat(); err != nil || !os.SameFile(now, entry.info) {
		return errors.New("it was replaced meanwhile; try again")
	}
	transfer, err := files.Write(ctx, entry.target, file, sandbox.WriteOptions{
		MaxBytes: int64(u.bounds.uploadBytes), Executable: entry.info.Mode()&0o111 != 0, ModifiedAt: entry.info.ModTime(),
	})
	entry.sha256 = transfer.SHA256
	return err
}

// cause strips the path from an error, for a message that names it already.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return cause(pathErr.Err)
	}
	if linkErr, ok := errors.AsType[*os.LinkError](err); ok {
		return cause(linkErr.Err)
	}
	return err
}
