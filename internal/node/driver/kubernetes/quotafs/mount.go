//go:build linux

package quotafs

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

type mount struct {
	point      string
	device     uint64
	connection *connection
}

func mountAt(point string) (*mount, error) {
	fd, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("opening /dev/fuse: %w", err)
	}
	options := fmt.Sprintf("fd=%d,rootmode=%o,user_id=%d,group_id=%d,max_read=%d,allow_other,default_permissions",
		fd, unix.S_IFDIR, os.Geteuid(), os.Getegid(), maxTransferBytes)
	if err := unix.Mount(fileSystemName, point, "fuse."+fileSystemName, unix.MS_NOSUID|unix.MS_NODEV, options); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	// The device can't be polled until it is mounted.
	file := os.NewFile(uintptr(fd), "/dev/fuse")
	m := &mount{point: point}
	if m.device, err = deviceAt(point); err == nil {
		m.connection, err = newConnection(file)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close(), unix.Unmount(point, unix.MNT_DETACH))
	}
	return m, nil
}

// deviceAt sends no request, so it works on a mount that nobody serves.
func deviceAt(path string) (uint64, error) {
	var stat unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, unix.AT_STATX_DONT_SYNC, 0, &stat)
	return unix.Mkdev(stat.Dev_major, stat.Dev_minor), err
}

// detach spares whatever lies at the mount point if this mount has already gone.
func (m *mount) detach() error {
	device, err := deviceAt(m.point)
	if err == nil && device == m.device {
		err = unix.Unmount(m.point, unix.MNT_DETACH)
	}
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("detaching %s: %w", m.point, err)
	}
	return nil
}
