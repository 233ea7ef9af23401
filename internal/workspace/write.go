//go:build linux

package workspace

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// stagedPrefix begins the name, in the state directory, of a write under way.
const stagedPrefix = "staged-"

// Write implements [sandbox.Workspace].
func (w *Workspace) Write(ctx context.Context, name string, from io.Reader, options sandbox.WriteOptions) (_ sandbox.Transfer, err error) {
	defer func() { err = w.finishChange("writing", name, err) }()
	resolved, err := w.resolve(ctx, name, followLast)
	if err != nil {
		return sandbox.Transfer{}, err
	}
	mode := os.FileMode(0o644)
	if options.Executable {
		mode = 0o755
	}
	if old, err := w.lstat(resolved); err == nil && kindOf(old) != sandbox.KindFile {
		return sandbox.Transfer{}, notRegular(name, old)
	} else if err == nil && options.KeepMode {
		mode = os.FileMode(old.Mode).Perm()
	}
	state, err := openBeneath(w.config.State, ".", nameDirectory)
	if err != nil {
		return sandbox.Transfer{}, err
	}
	defer state.Close()
	staged := stagedPrefix + rand.Text()
	defer func() {
		if err != nil {
			_ = unix.Unlinkat(fd(state), staged, 0) // The next Open tries again.
		}
	}()
	stat, sum, err := w.stage(ctx, state, staged, callerReader{from}, mode, options)
	if err != nil {
		return sandbox.Transfer{}, err
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	err = w.create(resolved, func(parent *os.File, base string) error {
		return unix.Renameat(fd(state), staged, fd(parent), base)
	})
	if err != nil {
		return sandbox.Transfer{}, err
	}
	w.noteWrite(resolved, stat.Ino, sum, options.ByTool)
	return sandbox.Transfer{FileInfo: w.describe(name, stat), SHA256: sum.String()}, nil
}

// stage writes the whole file where the sandbox can't see it.
func (w *Workspace) stage(ctx context.Context, state *os.File, staged string, from io.Reader, mode os.FileMode, options sandbox.WriteOptions) (_ *unix.Stat_t, _ digest, err error) {
	file, err := openBeneath(state, staged, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	if err != nil {
		return nil, digest{}, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	size, sum, err := w.copyHashed(ctx, file, from, options.MaxBytes)
	if err != nil {
		return nil, digest{}, err
	}
	if size >= options.MaxBytes {
		if done, err := exhausted(from); err != nil {
			return nil, digest{}, err
		} else if !done {
			return nil, digest{}, sandbox.ErrTooLarge.Errorf("the content is over the cap of %d bytes; send less, or raise the cap", options.MaxBytes)
		}
	}
	if !options.ModifiedAt.IsZero() {
		modified, err := unix.TimeToTimespec(options.ModifiedAt)
		if err == nil {
			err = unix.UtimesNanoAt(fd(state), staged, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW)
		}
		if err != nil {
			return nil, digest{}, err
		}
	}
	if err := w.handOver(file, mode); err != nil {
		return nil, digest{}, err
	}
	// The content must reach the disk before the name does.
	if w.config.Durable {
		if err := file.Sync(); err != nil {
			return nil, digest{}, err
		}
	}
	var stat unix.Stat_t
	return &stat, sum, unix.Fstat(fd(file), &stat)
}

// sweepStaged removes the writes that a killed node left unfinished.
func sweepStaged(state *os.File) error {
	names, err := state.Readdirnames(0)
	for _, name := range names {
		if strings.HasPrefix(name, stagedPrefix) {
			err = errors.Join(err, unix.Unlinkat(fd(state), name, 0))
		}
	}
	return err
}
