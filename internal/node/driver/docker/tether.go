package docker

import (
	"cmp"
	"errors"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/node/driver/local"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// tetherName is the plot's file for [guestwire.TetherSocket].
const tetherName = "tether"

// tether is the node's own hold on a container, which outlasts the daemon.
type tether struct {
	conn *net.UnixConn
	// pidfd is the guest, whose end takes the whole container with it.
	pidfd int
}

// acceptTether waits for the guest, which connects before anything else has run.
func acceptTether(listener *net.UnixListener) (_ *tether, err error) {
	conn, err := listener.AcceptUnix()
	if err != nil {
		return nil, errors.Join(driver.ErrDiedStarting, err)
	}
	t := &tether{conn: conn, pidfd: -1}
	raw, err := conn.SyscallConn()
	if err == nil {
		controlErr := raw.Control(func(fd uintptr) { t.pidfd, err = openPeer(int(fd)) })
		err = cmp.Or(controlErr, err)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return t, nil
}

func openPeer(socket int) (int, error) {
	peer, err := unix.GetsockoptUcred(socket, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return -1, err
	}
	if peer.Pid == 0 {
		return -1, sandbox.ErrRejected.Errorf("the node can't see the Docker daemon's processes; run Glovebox outside any container")
	}
	pidfd, err := unix.PidfdOpen(int(peer.Pid), 0)
	if err != nil {
		return -1, errors.Join(driver.ErrDiedStarting, err)
	}
	// While the peer is connected, its id can't have passed to another process.
	if isReadable(socket, 0) {
		return -1, errors.Join(driver.ErrDiedStarting, unix.Close(pidfd))
	}
	return pidfd, nil
}

func isReadable(fd int, within time.Duration) bool {
	for deadline := time.Now().Add(within); ; {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(max(0, time.Until(deadline).Milliseconds())))
		if !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}

// mount attaches a detached mount inside the container. A volume is mounted only
// in the node's namespace, where the daemon can't find it.
func (t *tether) mount(detached *os.File, target string) error {
	done := make(chan error)
	local.OnOwnThread(func() {
		err := unix.Unshare(unix.CLONE_FS)
		if err == nil {
			err = unix.Setns(t.pidfd, unix.CLONE_NEWNS)
		}
		if err == nil {
			err = unix.MoveMount(int(detached.Fd()), "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH)
		}
		done <- err
	})
	return os.NewSyscallError("mounting the workspace in the container", <-done)
}

// hasEnded reports whether the guest has hung up, as it does only by ending.
func (t *tether) hasEnded() bool {
	_ = t.conn.SetReadDeadline(time.Now().Add(time.Millisecond))
	_, err := t.conn.Read(make([]byte, 1))
	return errors.Is(err, io.EOF)
}

// cut kills the container, and returns once all of its processes are gone. After
// an error it may be called again.
func (t *tether) cut() error {
	_ = unix.PidfdSendSignal(t.pidfd, unix.SIGKILL, nil, 0) // It may have ended already.
	if !isReadable(t.pidfd, local.HaltTimeout) {
		return driver.ErrSurvivor
	}
	return errors.Join(unix.Close(t.pidfd), t.conn.Close())
}
