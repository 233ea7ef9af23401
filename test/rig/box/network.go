//go:build linux

package box

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/vishvananda/netns"
)

// InNetwork calls f on a thread that is in the box's network namespace. Sockets that
// f opens stay there, but not those of goroutines that it starts, as a lookup does.
func (b *Box) InNetwork(f func() error) error { return InNetworkOf(b.pid, f) }

// InNetworkOf is [Box.InNetwork] for any process, such as a pod's.
func InNetworkOf(pid int, f func() error) error {
	inside, err := netns.GetFromPid(pid)
	if err != nil {
		return fmt.Errorf("find the network of process %d: %w", pid, err)
	}
	defer inside.Close()

	runtime.LockOSThread()
	home, err := netns.Get()
	if err != nil {
		runtime.UnlockOSThread()
		return err
	}
	defer home.Close()
	if err = netns.Set(inside); err == nil {
		err = f()
	}
	if stranded := netns.Set(home); stranded != nil {
		// The thread stays locked, so that it ends with its goroutine.
		return errors.Join(err, fmt.Errorf("leave the network of process %d: %w", pid, stranded))
	}
	runtime.UnlockOSThread()
	return err
}
