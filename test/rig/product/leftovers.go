//go:build linux

package product

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"
)

// nodeWatch learns the id of every node that starts, from its directory. A
// node's cgroups are named after it.
type nodeWatch struct {
	fd  int
	ids []string
}

func watchNodes(tb testing.TB) *nodeWatch {
	tb.Helper()
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	must(tb, err)
	tb.Cleanup(func() { unix.Close(fd) })
	return &nodeWatch{fd: fd}
}

func (w *nodeWatch) add(tb testing.TB, directory string) {
	tb.Helper()
	_, err := unix.InotifyAddWatch(w.fd, directory, unix.IN_CREATE)
	must(tb, err)
}

func (w *nodeWatch) seen() []string {
	buffer := make([]byte, 64<<10)
	for {
		n, err := unix.Read(w.fd, buffer)
		if err != nil {
			return w.ids
		}
		for events := buffer[:n]; len(events) > 0; {
			end := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(events[unix.SizeofInotifyEvent-4:]))
			w.ids = append(w.ids, string(bytes.TrimRight(events[unix.SizeofInotifyEvent:end], "\x00")))
			events = events[end:]
		}
	}
}

// Processes returns the ids of the processes that run one of the installation's
// programs, such as "glovebox-runsc". All of gVisor's processes run that one.
func (i *Installation) Processes(program string) []int {
	installed, err := os.Stat(filepath.Join(i.Programs, program))
	if err != nil {
		return nil
	}
	executables, _ := filepath.Glob("/proc/[0-9]*/exe") // The pattern is well formed.
	var pids []int
	for _, executable := range executables {
		if running, err := os.Stat(executable); err == nil && os.SameFile(running, installed) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(executable)))
			pids = append(pids, pid)
		}
	}
	return pids
}

// Cgroups returns the top cgroups of the installation's nodes.
func (i *Installation) Cgroups() []string {
	ids := i.nodes.seen()
	var paths []string
	// Cgroups come and go during the walk, which is no reason to stop it.
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, entry fs.DirEntry, _ error) error {
		if id, ok := strings.CutPrefix(filepath.Base(path), "glovebox-node-"); ok && entry.IsDir() {
			if slices.Contains(ids, id) {
				paths = append(paths, path)
			}
			return fs.SkipDir
		}
		return nil
	})
	return paths
}

// SandboxGroups returns the cgroup of each sandbox, in each hierarchy.
func (i *Installation) SandboxGroups() (groups []string) {
	patterns := slices.Clone(i.DaemonCgroups)
	for _, tree := range i.Cgroups() {
		patterns = append(patterns, filepath.Join(tree, "sandbox-*"))
	}
	for _, pattern := range patterns {
		files, _ := filepath.Glob(filepath.Join(pattern, "cgroup.procs")) // The patterns are well formed.
		for _, file := range files {
			groups = append(groups, filepath.Dir(file))
		}
	}
	return groups
}

// SandboxProcesses returns the ids of the host's processes in those cgroups.
func (i *Installation) SandboxProcesses() (pids []int) {
	for _, group := range i.SandboxGroups() {
		members, _ := cgroups.GetPids(group) // It may just have gone.
		pids = append(pids, members...)
	}
	slices.Sort(pids)
	return slices.Compact(pids)
}

// inDataDirs returns the paths that match a pattern in any data directory.
func (i *Installation) inDataDirs(pattern string) []string {
	i.mu.Lock()
	defer i.mu.Unlock()
	var paths []string
	for _, directory := range i.dataDirs {
		matches, _ := filepath.Glob(filepath.Join(directory, pattern)) // The patterns are well formed.
		paths = append(paths, matches...)
	}
	return paths
}

// Machines counts the sandboxes and spares on the installation's nodes, from their making to their removal.
func (i *Installation) Machines() int { return len(i.inDataDirs("nodes/*/sandbox-*")) }

// Volumes returns the paths of the persistent volumes of all the installation's nodes.
func (i *Installation) Volumes() []string { return i.inDataDirs("volumes/*/*") }

// Leftovers lists what the installation has on the machine, apart from what is
// meant to last: images, persistent volumes and control's records. Each line
// begins with process, mount, loop, cgroup or file.
func (i *Installation) Leftovers() []string {
	var found []string
	mountTables := []string{"/proc/self/mountinfo"}
	for _, program := range programNames {
		for _, pid := range i.Processes(program) {
			found = append(found, fmt.Sprintf("process %d (%s)", pid, program))
			mountTables = append(mountTables, fmt.Sprintf("/proc/%d/mountinfo", pid))
		}
	}
	for _, table := range mountTables {
		mounts, _ := os.ReadFile(table)
		if slices.ContainsFunc(i.inDataDirs("."), func(directory string) bool { return bytes.Contains(mounts, []byte(" "+directory+"/")) }) {
			found = append(found, "mount in "+table)
		}
	}
	owners := slices.Clone(i.nodes.seen())
	for _, volumes := range i.inDataDirs("volumes/*") {
		owners = append(owners, filepath.Base(volumes))
	}
	backings, _ := filepath.Glob("/sys/block/loop*/loop/backing_file")
	for _, backing := range backings {
		// Once the node's mounts are gone, the path may have lost its beginning.
		file, _ := os.ReadFile(backing)
		if slices.ContainsFunc(owners, func(id string) bool { return bytes.Contains(file, []byte("/"+id+"/")) }) {
			found = append(found, "loop "+backing)
		}
	}
	for _, path := range i.Cgroups() {
		found = append(found, "cgroup "+path)
	}
	for _, file := range i.inDataDirs("nodes/*") {
		found = append(found, "file "+file)
	}
	return found
}

// AssertNoSandboxLeft is [Installation.AssertNothingLeft] while a node still runs.
func (i *Installation) AssertNoSandboxLeft(tb testing.TB) {
	tb.Helper()
	var left []string
	if !Eventually(func() bool {
		left = slices.Concat(i.inDataDirs("nodes/*/sandbox-*"), i.inDataDirs("nodes/*/volume-*"))
		left = append(left, slices.DeleteFunc(i.Leftovers(), func(line string) bool {
			return !strings.HasPrefix(line, "loop") && !strings.HasPrefix(line, "mount")
		})...)
		for _, pid := range i.SandboxProcesses() {
			left = append(left, fmt.Sprint("process ", pid))
		}
		return len(left) == 0
	}) {
		tb.Errorf("left of a sandbox:\n%s", strings.Join(left, "\n"))
	}
}

// AssertNothingLeft fails the test if anything is left once the kernel has had
// time to release it.
func (i *Installation) AssertNothingLeft(tb testing.TB) {
	tb.Helper()
	if !Eventually(func() bool { return len(i.Leftovers()) == 0 }) {
		tb.Errorf("left on the machine:\n%s", strings.Join(i.Leftovers(), "\n"))
	}
}

// Eventually reports whether a condition comes to hold. Its patience is far
// beyond what any passing test needs.
func Eventually(condition func() bool) bool {
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if condition() {
			return true
		}
	}
	return false
}
