package pod

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

const (
	cgroupRoot = "/sys/fs/cgroup"
	plain      = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
)

// takeCgroup covers the runtime's read-only view with one that can be written.
func takeCgroup() error {
	switch unified := unix.Access(cgroupRoot+"/cgroup.controllers", unix.F_OK) == nil; {
	case OnGVisor() && !unified:
		return errors.New("this gVisor ignores the annotation dev.gvisor.flag.in-sandbox-cgroup; upgrade it, and list dev.gvisor.* in containerd's pod_annotations")
	case !unified:
		return mountOwn(cgroupRoot+"/pids", "cgroup", "pids")
	}
	if err := mountOwn(cgroupRoot, "cgroup2", ""); err != nil {
		return err
	}
	// Only a cgroup without processes hands controllers down.
	const leaf = cgroupRoot + "/guest"
	if err := errors.Join(
		os.Mkdir(leaf, 0o755),
		os.WriteFile(leaf+"/cgroup.procs", []byte("1"), 0),
		os.WriteFile(cgroupRoot+"/cgroup.subtree_control", []byte("+memory +pids"), 0),
	); err != nil {
		return err
	}
	if OnGVisor() {
		// Commands get cgroups beside the leaf, and the guest forbids user namespaces by a setting.
		return unix.Mount("proc", "/proc", "proc", plain, "")
	}
	// Commands stay in the leaf. Were it the root of our namespace, nsdelegate would keep us from setting its limits.
	return unix.Mount(leaf, cgroupRoot, "", unix.MS_BIND, "")
}

// mountOwn mounts a hierarchy whose root is the cgroup that we are in.
func mountOwn(target, kind, options string) error {
	if err := unix.Unshare(unix.CLONE_NEWCGROUP); err != nil {
		return err
	}
	// Linux won't mount a file system straight over itself.
	if err := unix.Unmount(target, unix.MNT_DETACH); err != nil {
		return err
	}
	return unix.Mount(kind, target, kind, plain, options)
}
