// Package cgroup puts sandboxes under the host's cgroups, version 1 or 2.
//
// These limits are the boundary behind the guest's own metering. The node owns
// the cgroups, not the runtime, so that their counters outlive a crash and can
// say why it happened.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"
)

// Controller is a kind of resource.
type Controller string

// The controllers that a sandbox needs.
const (
	CPU    Controller = "cpu"
	Memory Controller = "memory"
	PIDs   Controller = "pids"
)

var controllers = []Controller{CPU, Memory, PIDs}

// treePrefix begins the name of every cgroup that a node makes at its top level.
const treePrefix = "glovebox-node-"

// directories says where each usable controller lives. Under version 2 they all
// share one directory.
type directories map[Controller]string

func (d directories) join(name string) directories {
	joined := directories{}
	for controller, directory := range d {
		joined[controller] = filepath.Join(directory, name)
	}
	return joined
}

func (d directories) distinct() []string {
	var paths []string
	for _, controller := range controllers {
		if path, ok := d[controller]; ok && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths
}

// Tree is one node's share of the host's cgroups.
type Tree struct {
	unified bool
	// home is where the node's own threads live, under version 1.
	home directories
	root directories
}

// Locate finds the place for a node's tree, using each controller that it may.
// It creates no tree yet, so that the caller can first record [Tree.Paths].
func Locate(nodeID string) (*Tree, error) {
	tree := &Tree{unified: cgroups.IsCgroup2UnifiedMode()}
	parent := directories{}
	if tree.unified {
		var err error
		if parent, err = unifiedParent(); err != nil {
			return nil, err
		}
	} else {
		for _, controller := range controllers {
			if own, err := cgroups.GetOwnCgroupPath(string(controller)); err == nil && writable(own) {
				parent[controller] = own
			}
		}
		tree.home = parent
	}
	tree.root = parent.join(treePrefix + nodeID)
	return tree, nil
}

// Paths returns what to give to [Reclaim] should the node die.
func (t *Tree) Paths() []string { return t.root.distinct() }

// Has reports whether sandboxes can be limited by the controller.
func (t *Tree) Has(controller Controller) bool { return t.root[controller] != "" }

// Unified reports whether the host uses version 2.
func (t *Tree) Unified() bool { return t.unified }

// Create makes the tree.
func (t *Tree) Create() error {
	for _, path := range t.Paths() {
		if err := os.Mkdir(path, 0o755); err != nil {
			return err
		}
		// While a child distributes a controller, systemd can't withdraw it.
		if t.unified {
			if err := enable(path, t.root); err != nil {
				return err
			}
		}
	}
	return nil
}

// Reclaim kills whatever is in a node's tree, and removes the tree.
func Reclaim(paths []string) error {
	var errs []error
	for _, path := range paths {
		if !strings.HasPrefix(filepath.Base(path), treePrefix) {
			errs = append(errs, fmt.Errorf("%q is not a node's cgroup", path))
			continue
		}
		errs = append(errs, remove(path))
	}
	return errors.Join(errs...)
}

// ErrPopulated is the error for a cgroup whose processes would not die.
var ErrPopulated = errors.New("the cgroup still holds a process")

const removeTimeout = 5 * time.Second

func remove(path string) error {
	deadline := time.Now().Add(removeTimeout)
	for pause := 200 * time.Microsecond; ; pause = min(2*pause, 50*time.Millisecond) {
		err := unix.Rmdir(path)
		switch {
		case err == nil || errors.Is(err, fs.ErrNotExist):
			return nil
		case !errors.Is(err, unix.EBUSY):
			return fmt.Errorf("removing the cgroup %s: %w", path, err)
		case time.Now().After(deadline):
			return ErrPopulated
		}
		// Errors here show as another EBUSY, and in the end as ErrPopulated.
		pids, _ := cgroups.GetPids(path)
		for _, pid := range pids {
			// A process outside our PID namespace is listed as 0.
			if pid > 0 {
				_ = unix.Kill(pid, unix.SIGKILL)
			}
		}
		entries, _ := os.ReadDir(path)
		for _, entry := range entries {
			if entry.IsDir() {
				if err := remove(filepath.Join(path, entry.Name())); err != nil {
					return err
				}
			}
		}
		time.Sleep(pause)
	}
}

func writable(path string) bool { return unix.Access(path, unix.W_OK) == nil }
