package vminit

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

const (
	plain = unix.MS_NOSUID | unix.MS_NODEV
	inert = plain | unix.MS_NOEXEC

	workspacePath = "/workspace"
)

// mount is a new file system. The source is its kind too, unless it is a tag of virtiofs.
type mount struct {
	source, target string
	flags          uintptr
	options        string
}

var (
	image     = mount{guestwire.ImageTag, "/", plain | unix.MS_RDONLY, ""}
	workspace = mount{guestwire.WorkspaceTag, workspacePath, plain, ""}
)

func mountAll(mounts ...mount) error {
	for _, m := range mounts {
		kind := m.source
		if kind == guestwire.ImageTag || kind == guestwire.WorkspaceTag {
			kind = "virtiofs"
		}
		if err := cmp.Or(os.MkdirAll(m.target, 0o755), unix.Mount(m.source, m.target, kind, m.flags, m.options)); err != nil {
			return fmt.Errorf("mounting %s on %s: %w", m.source, m.target, err)
		}
	}
	return nil
}

func enterImage(boot guestwire.Boot) error {
	const staging = "/image"
	if err := mountAll(mount{image.source, staging, image.flags, ""}); err != nil {
		return err
	}
	// An initramfs can't be pivoted away from, only covered.
	if err := cmp.Or(unix.Chdir(staging), unix.Mount(".", "/", "", unix.MS_MOVE, ""), unix.Chroot("."), unix.Chdir("/")); err != nil {
		return fmt.Errorf("entering the image: %w", err)
	}
	mounts := []mount{
		workspace,
		// Or ps would list the kernel's threads.
		{"proc", "/proc", inert, "hidepid=noaccess"},
		{"sysfs", "/sys", inert | unix.MS_RDONLY, ""},
		{"cgroup2", "/sys/fs/cgroup", inert, ""},
		{"tmpfs", "/dev", unix.MS_NOSUID | unix.MS_NOEXEC, "mode=755,size=64k"},
		{"devpts", "/dev/pts", unix.MS_NOSUID | unix.MS_NOEXEC, "ptmxmode=666,mode=620"},
	}
	for path, options := range boot.Scratch {
		mounts = append(mounts, mount{"tmpfs", path, plain, options})
	}
	if err := mountAll(mounts...); err != nil {
		return err
	}
	if err := errors.Join(fillDev(), os.WriteFile("/proc/sys/kernel/modules_disabled", []byte("1"), 0)); err != nil || boot.User != 0 {
		return err
	}
	return sealProc()
}

// fillDev gives the sandbox only the devices that hold nothing.
func fillDev() error {
	var errs []error
	for name, device := range map[string]uint64{
		"null": unix.Mkdev(1, 3), "zero": unix.Mkdev(1, 5), "full": unix.Mkdev(1, 7),
		"random": unix.Mkdev(1, 8), "urandom": unix.Mkdev(1, 9), "tty": unix.Mkdev(5, 0),
	} {
		errs = append(errs, unix.Mknod("/dev/"+name, unix.S_IFCHR|0o666, int(device)))
	}
	for name, target := range map[string]string{
		"fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2", "ptmx": "pts/ptmx",
	} {
		errs = append(errs, os.Symlink(target, "/dev/"+name))
	}
	return errors.Join(append(errs, makeReadOnly("/dev"))...)
}

// sealProc is for commands that are uid 0. They have no capability, but most of
// the kernel's settings ask only for that uid.
func sealProc() error {
	entries, err := os.ReadDir("/proc")
	errs := []error{err}
	bind := func(path string) error { return unix.Mount(path, path, "", unix.MS_BIND|unix.MS_REC, "") }
	// These do ask for one, and the guest must set them.
	errs = append(errs, bind("/proc/sys/user"))
	for _, entry := range entries {
		if _, notProcess := strconv.Atoi(entry.Name()); notProcess != nil && entry.Type() != fs.ModeSymlink {
			errs = append(errs, bind("/proc/"+entry.Name()), makeReadOnly("/proc/"+entry.Name()))
		}
	}
	return errors.Join(errs...)
}

func makeReadOnly(path string) error {
	if err := unix.MountSetattr(unix.AT_FDCWD, path, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
		return fmt.Errorf("making %s read-only: %w", path, err)
	}
	return nil
}
