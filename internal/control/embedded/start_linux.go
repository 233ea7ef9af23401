package embedded

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"
)

const supported = true

// startConnected starts cmd with one end of a socket pair, and returns the other.
func startConnected(cmd *exec.Cmd) (net.Conn, error) {
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	ours, theirs := os.NewFile(uintptr(ends[0]), "node"), os.NewFile(uintptr(ends[1]), "control")
	defer ours.Close()
	defer theirs.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		return nil, err
	}
	cmd.ExtraFiles = []*os.File{theirs}
	// Ctrl-C is for control, which then ends the command and the node in order.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		conn.Close()
		return nil, fmt.Errorf("can't start the node: %w", err)
	}
	return conn, nil
}
