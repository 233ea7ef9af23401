// Package home gives a node a directory and a cgroup tree of its own, and
// reclaims those of nodes that were killed.
//
// A node holds a lock on its directory for as long as it lives. The kernel
// releases the lock however the node ends, so a directory that can be locked
// belongs to nobody. Processes, mounts and loop devices need no reclaiming: the
// kernel ends them with the node's namespaces. Persistent volumes are outside the
// home, under a lock of their own.
package home

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/node/cgroup"
)

// cgroupsFile lists a node's cgroups. It is written before they are made.
const cgroupsFile = "cgroups.json"

var idPattern = regexp.MustCompile(`^[a-z2-7]{26}$`)

// Home is what one node owns on its host.
type Home struct {
	Directory string
	Cgroups   *cgroup.Tree

	lock *os.File
}

// Claim makes a new home under the parent directory, and reclaims every
// abandoned one there. A failure to reclaim is logged, and tried again by the
// next node.
func Claim(parent string, log *slog.Logger) (_ *Home, err error) {
	id := strings.ToLower(rand.Text()[:26])
	h, abandoned, err := enter(parent, id)
	for _, other := range abandoned {
		if err := other.Release(); err != nil {
			log.Error("can't reclaim what a dead node left", "directory", other.Directory, "error", err)
		}
	}
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, h.Release())
		}
	}()
	if h.Cgroups, err = cgroup.Locate(id); err != nil {
		return nil, fmt.Errorf("finding a place for cgroups: %w", err)
	}
	record, err := json.Marshal(h.Cgroups.Paths())
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(h.Directory, cgroupsFile), record, 0o600); err != nil {
		return nil, err
	}
	if err := h.Cgroups.Create(); err != nil {
		return nil, fmt.Errorf("making cgroups: %w", err)
	}
	return h, nil
}

// enter holds the parent's lock, so that no other node can see the new
// directory before it is locked.
func enter(parent, id string) (own *Home, abandoned []*Home, err error) {
	if err := os.Mkdir(parent, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, nil, err
	}
	all, err := lock(parent, unix.LOCK_EX)
	if err != nil {
		return nil, nil, err
	}
	defer all.lock.Close()
	// Reclaiming kills what these records name, so only we may have written them.
	var stat unix.Stat_t
	if err := unix.Fstat(int(all.lock.Fd()), &stat); err != nil {
		return nil, nil, err
	}
	if int(stat.Uid) != os.Geteuid() || stat.Mode&0o022 != 0 {
		return nil, nil, &fs.PathError{Op: "claim", Path: parent, Err: errors.New("another user owns it, or can write to it")}
	}
	names, err := all.lock.Readdirnames(0)
	if err != nil {
		return nil, nil, err
	}
	for _, name := range names {
		if !idPattern.MatchString(name) {
			continue
		}
		if other, err := lock(filepath.Join(parent, name), unix.LOCK_EX|unix.LOCK_NB); err == nil {
			abandoned = append(abandoned, other)
		}
	}
	if err := os.Mkdir(filepath.Join(parent, id), 0o700); err != nil {
		return nil, abandoned, err
	}
	own, err = lock(filepath.Join(parent, id), unix.LOCK_EX|unix.LOCK_NB)
	return own, abandoned, err
}

func lock(directory string, how int) (*Home, error) {
	file, err := os.OpenFile(directory, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(file.Fd()), how)
	}
	if err != nil {
		file.Close()
		return nil, &fs.PathError{Op: "flock", Path: directory, Err: err}
	}
	return &Home{Directory: directory, lock: file}, nil
}

// Release removes the home. If a cgroup won't go, the directory stays as its record.
func (h *Home) Release() error {
	defer h.lock.Close()
	record, err := os.ReadFile(filepath.Join(h.Directory, cgroupsFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// A record that is missing or cut short was never acted on.
	var paths []string
	if json.Unmarshal(record, &paths) == nil {
		if err := cgroup.Reclaim(paths); err != nil {
			return err
		}
	}
	return os.RemoveAll(h.Directory)
}
