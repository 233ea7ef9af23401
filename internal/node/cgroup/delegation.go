package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"
)

const (
	unifiedMount = "/sys/fs/cgroup"
	// leafName is where the processes of a delegated cgroup go, as version 2
	// lets a cgroup have either processes or limited children.
	leafName = "glovebox-host"
)

// wantedSets always include memory. Enabling cpu and pids alone would succeed
// beside live processes, and turn the cgroup into a threaded one.
var wantedSets = [][]Controller{{CPU, Memory, PIDs}, {Memory, PIDs}}

// unifiedParent returns the nearest cgroup, at or above our own, under which we
// may make limited children. It is empty if there is none.
func unifiedParent() (directories, error) {
	memberships, err := cgroups.ParseCgroupFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	own := filepath.Join(unifiedMount, memberships[""])
	if filepath.Base(own) == leafName {
		own = filepath.Dir(own)
	}
	for _, wanted := range wantedSets {
		for path := own; strings.HasPrefix(path, unifiedMount); path = filepath.Dir(path) {
			// A login session or a terminal's scope is not ours to rearrange.
			if path == own && !delegated(path) || !writable(filepath.Join(path, "cgroup.procs")) || !lists(path, "cgroup.controllers", wanted) {
				continue
			}
			parent := directories{}
			for _, controller := range wanted {
				parent[controller] = path
			}
			// One that won't distribute is as good as absent, which shows as a gap.
			if lists(path, "cgroup.subtree_control", wanted) || distribute(path, parent) == nil {
				return parent, nil
			}
		}
	}
	return directories{}, nil
}

// delegated reports whether the cgroup was handed to us: it is the top of what
// we can see or write, or systemd has marked it.
func delegated(path string) bool {
	if path == unifiedMount || !writable(filepath.Join(filepath.Dir(path), "cgroup.procs")) {
		return true
	}
	return slices.ContainsFunc([]string{"user.delegate", "trusted.delegate"}, func(attribute string) bool {
		_, err := unix.Getxattr(path, attribute, nil)
		return err == nil
	})
}

func lists(path, file string, wanted []Controller) bool {
	text, err := cgroups.ReadFile(path, file)
	return err == nil && !slices.ContainsFunc(wanted, func(controller Controller) bool {
		return !slices.Contains(strings.Fields(text), string(controller))
	})
}

// distribute enables the controllers for the cgroup's children, moving its
// processes to a leaf if they are in the way. They may be forking meanwhile.
func distribute(path string, wanted directories) error {
	var err error
	for range 20 {
		if err = enable(path, wanted); !errors.Is(err, unix.EBUSY) {
			return err
		}
		if err := evacuate(path); err != nil {
			return fmt.Errorf("emptying the cgroup %s: %w", path, err)
		}
	}
	return err
}

func evacuate(path string) error {
	leaf := filepath.Join(path, leafName)
	if err := os.Mkdir(leaf, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	pids, err := cgroups.GetPids(path)
	if err != nil {
		return err
	}
	for _, pid := range pids {
		if err := cgroups.WriteFile(leaf, "cgroup.procs", strconv.Itoa(pid)); err != nil && !errors.Is(err, unix.ESRCH) {
			return err
		}
	}
	return nil
}

// enable writes all the controllers at once, so that it can't half succeed.
func enable(path string, wanted directories) error {
	var words []string
	for controller := range wanted {
		words = append(words, "+"+string(controller))
	}
	return cgroups.WriteFile(path, "cgroup.subtree_control", strings.Join(words, " "))
}
