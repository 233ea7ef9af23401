package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// parallelTransfers hides the round trip of each small file.
const parallelTransfers = 4

// upload is what --in copies into a workspace.
type upload struct {
	entries []*uploadEntry
	// skipped lists the sockets, FIFOs and devices found inside folders.
	skipped      []string
	maxFileBytes sandbox.Bytes
}

type uploadEntry struct {
	source, target string
	info           fs.FileInfo
	// sha256 is set once a regular file has been sent.
	sha256 string
}

// planUpload lists the inputs, so that a mistake in them shows before a sandbox starts.
func planUpload(inputs []string, settings *config.Settings) (*upload, error) {
	u := &upload{maxFileBytes: min(settings.Filesystem.UploadBytes, settings.Filesystem.MaxFileBytes)}
	sourceOf := map[string]string{}
	for _, input := range inputs {
		name, source, err := locateInput(input)
		if err != nil {
			return nil, fmt.Errorf("--in %q: %w", input, err)
		}
		if other, taken := sourceOf[name]; taken && other != source {
			return nil, fmt.Errorf("--in %q: another input is also named %q; rename one, or pass their folders", input, name)
		} else if taken {
			continue
		}
		sourceOf[name] = source
		if err := u.add(source, name, settings.Limits.InodesMax); err != nil {
			return nil, err
		}
	}
	var total int64
	for _, entry := range u.entries {
		if entry.info.Mode().IsRegular() {
			total += entry.info.Size()
		}
	}
	if quota := settings.Limits.WorkspaceBytes; total > int64(quota) {
		return nil, fmt.Errorf("--in holds %s, and the workspace only %s; raise the limit with --disk", sandbox.Bytes(total).Rounded(), quota)
	}
	return u, nil
}

// locateInput returns an input's name in the workspace, and where it really is.
// A link that the user named is followed; those inside a folder never are.
func locateInput(input string) (name, source string, err error) {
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
		return "", "", errors.New("that is not a file or a folder; pass a stream with --stdin")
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

func (u *upload) add(root, name string, maxEntries int64) error {
	return filepath.WalkDir(root, func(source string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		switch {
		case err != nil:
			return fmt.Errorf("--in: can't read %q: %w; fix that, or leave it out", source, cause(err))
		case info.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) != 0:
			u.skipped = append(u.skipped, source)
			return nil
		case info.Mode().IsRegular() && info.Size() > int64(u.maxFileBytes):
			return fmt.Errorf("--in: %q is %s, and a file may be %s; raise filesystem.upload_bytes and filesystem.max_file_bytes",
				source, sandbox.Bytes(info.Size()).Rounded(), u.maxFileBytes)
		case int64(len(u.entries)) >= maxEntries:
			return fmt.Errorf("--in holds over %d files and folders; raise the limit with --inodes", maxEntries)
		}
		u.entries = append(u.entries, &uploadEntry{source: source, target: name + filepath.ToSlash(source[len(root):]), info: info})
		return nil
	})
}

func (u *upload) send(ctx context.Context, files sandbox.Workspace) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelTransfers)
	for _, entry := range u.entries {
		group.Go(func() error {
			err := u.sendOne(ctx, files, entry)
			if errors.Is(err, sandbox.ErrWorkspaceFull) {
				return fmt.Errorf("--in: the workspace is full at %q; raise its limits with --disk or --inodes", entry.source)
			} else if err != nil {
				return fmt.Errorf("--in: can't copy %q: %w", entry.source, cause(err))
			}
			return nil
		})
		if ctx.Err() != nil {
			break
		}
	}
	return group.Wait()
}

func (u *upload) sendOne(ctx context.Context, files sandbox.Workspace, entry *uploadEntry) error {
	switch entry.info.Mode().Type() {
	case fs.ModeDir:
		return files.Mkdir(ctx, entry.target)
	case fs.ModeSymlink:
		target, err := os.Readlink(entry.source)
		if err != nil {
			return err
		}
		return files.Symlink(ctx, entry.target, target)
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
		MaxBytes: int64(u.maxFileBytes), Executable: entry.info.Mode()&0o111 != 0, ModifiedAt: entry.info.ModTime(),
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
