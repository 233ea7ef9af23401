package runsclaunch

import (
	"cmp"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Handover returns the two ends of the way by which a launch gets its workspace.
// That comes late, so that the volume can be made while the program loads.
func Handover() (sending, receiving *os.File, _ error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	return os.NewFile(uintptr(ends[0]), "handover"), os.NewFile(uintptr(ends[1]), "handover"), nil
}

// SendWorkspace hands over a detached mount, so that the launch needs no path to it.
func SendWorkspace(handover, mount *os.File) error {
	return os.NewSyscallError("sendmsg", unix.Sendmsg(int(handover.Fd()), []byte{0}, unix.UnixRights(int(mount.Fd())), nil, unix.MSG_NOSIGNAL))
}

func receiveWorkspace() (mountFD int, err error) {
	defer unix.Close(HandoverFD)
	rights := make([]byte, unix.CmsgSpace(4))
	var size int
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		_, size, _, _, err = unix.Recvmsg(HandoverFD, make([]byte, 1), rights, unix.MSG_CMSG_CLOEXEC)
	}
	messages, parseErr := unix.ParseSocketControlMessage(rights[:size])
	if err != nil || len(messages) != 1 {
		return 0, cmp.Or(err, parseErr, errors.New("the node sent none"))
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return 0, err
	}
	return fds[0], nil
}
