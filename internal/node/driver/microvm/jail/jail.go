// Package jail runs a program of the host with nothing to reach: in a user
// namespace, as an id that owns nothing, in a read-only root that holds only the
// host's programs and what the caller adds.
//
// Mounts can be made only from inside. So [Jail.Command] starts the node's own
// program under the name [Name], and [Main] then becomes the prisoner.
package jail

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// Name is the argv[0] that must make glovebox-node call [Main].
const Name = "glovebox-jail"

// plan is what [Main] is told.
type plan struct {
	// Targets holds the places of detached mounts, in the order of their descriptors.
	Targets []string
	FirstFD int
	// Powerless drops the capabilities that the prisoner has in its namespace.
	Powerless bool
	Argv      []string
}

// Jail is the makings of one prisoner's world. The first error ends up in [Jail.Command].
type Jail struct {
	// IDs maps the prisoner's uids and gids to ours. It runs as 0.
	IDs []syscall.SysProcIDMap
	// Powerless is for a program that needs no capability, even over those ids.
	Powerless bool

	targets []string
	mounts  []*os.File
	err     error
}

// Attach puts a detached mount in the jail, which takes the file over.
func (j *Jail) Attach(target string, mount *os.File, err error) {
	j.targets, j.mounts, j.err = append(j.targets, target), append(j.mounts, mount), cmp.Or(j.err, err)
}

// Show puts a path of ours in the jail, read-only.
func (j *Jail) Show(target, path string) {
	mount, err := Clone(path, unix.MOUNT_ATTR_RDONLY|unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV)
	j.Attach(target, mount, err)
}

// Clone returns a path and all beneath it as a detached mount, with more attributes.
func Clone(path string, attributes uint64) (*os.File, error) {
	fd, err := unix.OpenTree(unix.AT_FDCWD, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err != nil {
		return nil, &fs.PathError{Op: "open_tree", Path: path, Err: err}
	}
	mount := os.NewFile(uintptr(fd), path)
	if err := unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: attributes, Propagation: unix.MS_PRIVATE}); err != nil {
		mount.Close()
		return nil, fmt.Errorf("restricting a mount, which needs Linux 5.12: %w", err)
	}
	return mount, nil
}

// Command returns what runs a program in the jail, with the files as descriptors
// 3 and up. The caller adds new mount, PID and network namespaces, and closes
// the command's ExtraFiles, even after an error.
func (j *Jail) Command(argv []string, files ...*os.File) (*exec.Cmd, error) {
	for _, path := range []string{"/usr", "/lib", "/lib64", "/etc/ld.so.cache"} {
		if _, err := os.Stat(path); err == nil {
			j.Show(path, path)
		}
	}
	const firstExtraFD = 3
	instructions, err := json.Marshal(plan{Targets: j.targets, FirstFD: firstExtraFD + len(files), Powerless: j.Powerless, Argv: argv})
	// Where we may, we leave our groups behind. Otherwise the kernel insists that they stay.
	setgroups, _ := os.ReadFile("/proc/self/setgroups")
	return &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{Name, string(instructions)}, Env: []string{"GOMAXPROCS=1"}, Dir: "/",
		ExtraFiles: slices.Concat(files, j.mounts),
		SysProcAttr: &syscall.SysProcAttr{
			Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS,
			UidMappings: j.IDs, GidMappings: j.IDs, GidMappingsEnableSetgroups: string(setgroups) == "allow\n",
			Credential: &syscall.Credential{},
		},
	}, cmp.Or(j.err, err)
}
