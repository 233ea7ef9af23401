//go:build linux

package workspace

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Limits on one walk, which bound the descriptors, time and memory that a
// sandbox can cost the node.
const (
	maxDepth    = 256
	maxWalkTime = 20 * time.Second
	// Each entry counts as its path and entryBytes: about a million of them.
	maxWalkBytes = 128 << 20
	entryBytes   = 64
)

const namesPerRead = 1024

// A walker visits a tree in byte order of its paths, and follows no link.
type walker struct {
	// incomplete is set if anything was left out.
	incomplete bool
	workspace  *Workspace
	recursive  bool
	// levels, unless zero, is how deep the caller wants to see.
	levels    int
	deadline  time.Time
	bytesLeft int
	// visit may return [fs.SkipAll] to refuse an entry and end the walk.
	visit func(name string, stat *unix.Stat_t) error
}

func (w *Workspace) newWalker(recursive bool, visit func(string, *unix.Stat_t) error) *walker {
	return &walker{
		workspace: w, recursive: recursive, visit: visit,
		deadline: time.Now().Add(maxWalkTime), bytesLeft: maxWalkBytes,
	}
}

// walk visits what lies under a resolved directory, and names it as if under prefix.
func (k *walker) walk(ctx context.Context, resolved, prefix string) error {
	if err := k.descend(ctx, k.workspace.config.Root, resolved, prefix, 1); !errors.Is(err, fs.SkipAll) {
		return err
	}
	return nil
}

func (k *walker) descend(ctx context.Context, parent *os.File, name, prefix string, depth int) error {
	if k.levels > 0 && depth > k.levels {
		return nil
	}
	if depth > maxDepth {
		k.incomplete = true
		return nil
	}
	directory, err := openBeneath(parent, name, readDirectory)
	if err != nil {
		return k.tolerate(err)
	}
	defer directory.Close()
	keys, err := k.read(directory, prefix)
	if err != nil {
		return k.tolerate(err)
	}
	for _, key := range keys {
		child := key
		if prefix != "." {
			child = prefix + "/" + key
		}
		if err := k.step(ctx, directory, key, child, depth); err != nil {
			k.incomplete = true
			return err
		}
	}
	return nil
}

// step deals with one of a directory's keys.
func (k *walker) step(ctx context.Context, directory *os.File, key, child string, depth int) error {
	if err := k.workspace.interrupted(ctx); err != nil {
		return err
	}
	if time.Now().After(k.deadline) {
		return fs.SkipAll
	}
	if name, ok := strings.CutSuffix(key, "/"); ok {
		return k.descend(ctx, directory, name, strings.TrimSuffix(child, "/"), depth+1)
	}
	if len(child) > sandbox.MaxPathBytes {
		k.incomplete = true
		return nil
	}
	var stat unix.Stat_t
	if err := unix.Fstatat(fd(directory), key, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return k.tolerate(err)
	}
	return k.visit(child, &stat)
}

var errTooManyEntries = errors.New("the walk has no room for the directory's entries")

// read returns a directory's keys, sorted: each entry's name and, to stand for
// a subdirectory's content, its name and a slash. So "a.txt" comes between "a"
// and "a/b", as it does in byte order.
func (k *walker) read(directory *os.File, prefix string) ([]string, error) {
	var keys []string
	for left := k.bytesLeft; left >= 0; {
		entries, err := directory.ReadDir(namesPerRead)
		if errors.Is(err, io.EOF) {
			k.bytesLeft = left
			slices.Sort(keys)
			// A name that was replaced while we read may have come twice.
			return slices.Compact(keys), nil
		} else if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			left -= len(prefix) + len(entry.Name()) + entryBytes
			keys = append(keys, entry.Name())
			if k.recursive && entry.IsDir() {
				keys = append(keys, entry.Name()+"/")
			}
		}
	}
	return nil, errTooManyEntries
}

func (k *walker) tolerate(err error) error {
	if unreadable(err) {
		k.incomplete = true
	} else if !vanished(err) {
		return err
	}
	return nil
}

// vanished and unreadable tell the errors that a sandbox can cause in reading a directory.
func vanished(err error) bool { return isAbsent(err) || errors.Is(err, unix.ELOOP) }

func unreadable(err error) bool {
	return errors.Is(err, unix.EACCES) || errors.Is(err, unix.EXDEV) || errors.Is(err, errTooManyEntries)
}
