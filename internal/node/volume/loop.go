package volume

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

const loopControl = "/dev/loop-control"

// attachLoop returns a loop device over file. The kernel frees the device once
// it is closed and unmounted.
func attachLoop(file *os.File) (*os.File, error) {
	control, err := os.OpenFile(loopControl, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer control.Close()
	config := unix.LoopConfig{Fd: uint32(file.Fd()), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR}}
	// Another process may take a free device before we do.
	for range 1000 {
		number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		if err != nil {
			return nil, fmt.Errorf("finding a free loop device: %w", err)
		}
		device, err := os.OpenFile(fmt.Sprintf("/dev/loop%d", number), os.O_RDWR, 0)
		switch {
		case errors.Is(err, unix.ENXIO):
			continue
		case errors.Is(err, fs.ErrNotExist):
			return nil, sandbox.ErrUnavailable.Errorf("the kernel's next free loop device has no node in /dev; in a container, mount the host's /dev")
		case err != nil:
			return nil, err
		}
		if err = unix.IoctlLoopConfigure(int(device.Fd()), &config); err == nil {
			return device, nil
		}
		device.Close()
		if !errors.Is(err, unix.EBUSY) {
			return nil, fmt.Errorf("attaching a loop device: %w", err)
		}
	}
	return nil, fmt.Errorf("finding a free loop device: %w", unix.EBUSY)
}
