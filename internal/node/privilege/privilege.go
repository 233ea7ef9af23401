// Package privilege finds out what a node may do on its host, and moves the
// node into namespaces of its own.
//
// A node keeps its mounts in a private mount namespace, so the kernel removes
// them, and their loop devices, however the node ends. Without root it also
// needs a user namespace, in which it may mount a tmpfs.
package privilege

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// confinedName is the argv[0] of a node that has its namespaces.
const confinedName = "glovebox-node (confined)"

// HostRoot reports whether the process is root on the host, as opposed to an
// ordinary user or root in a user namespace.
func HostRoot() bool {
	mapping, err := os.ReadFile("/proc/self/uid_map")
	initialNamespace := errors.Is(err, os.ErrNotExist) || slices.Equal(strings.Fields(string(mapping)), []string{"0", "0", "4294967295"})
	return initialNamespace && os.Geteuid() == 0
}

// Confine runs the program again in its namespaces, with the arguments, and the
// files that it inherited as descriptors 3 and up. It returns nil only in that
// new process. Elsewhere it returns an error, which is an [exec.ExitError] once
// the new process has ended, or [ErrFinished] if it ended well. Control's child, which
// has inherited files, is spared the second start if control has made the namespace.
func Confine(args []string, inherited ...*os.File) error {
	if os.Args[0] == confinedName || len(inherited) > 0 && HostRoot() && hasOwnMounts() {
		if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
			return explain(err)
		}
		return nil
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	args = append([]string{confinedName}, args...)
	// Namespaces and the parent-death signal belong to a thread.
	runtime.LockOSThread()
	if HostRoot() {
		if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
			return explain(err)
		}
		return unix.Exec(program, args, nil)
	}
	return runInUserNamespace(program, args, inherited)
}

// hasOwnMounts reports whether the parent has made a mount namespace for this process.
func hasOwnMounts() bool {
	ours, err := os.Stat("/proc/self/ns/mnt")
	parents, parentErr := os.Stat(fmt.Sprintf("/proc/%d/ns/mnt", os.Getppid()))
	return err == nil && parentErr == nil && !os.SameFile(ours, parents)
}

// ErrFinished says that the confined process has done the program's work.
var ErrFinished = errors.New("the confined node has finished")

// runInUserNamespace needs a child, as a process with threads can't enter one.
func runInUserNamespace(program string, args []string, inherited []*os.File) error {
	child := &exec.Cmd{
		Path: program, Args: args, Env: []string{},
		Stderr: os.Stderr, ExtraFiles: inherited,
		SysProcAttr: &syscall.SysProcAttr{
			Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
			Pdeathsig:   unix.SIGKILL,
		},
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGINT, unix.SIGTERM, unix.SIGHUP)
	if err := child.Start(); err != nil {
		return explain(err)
	}
	for _, file := range inherited {
		file.Close()
	}
	go func() {
		for received := range signals {
			_ = child.Process.Signal(received) // It may have just ended.
		}
	}()
	if err := child.Wait(); err != nil {
		return err
	}
	return ErrFinished
}
