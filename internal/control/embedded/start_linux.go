package embedded

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"
)

const supported = true

// startConnected starts cmd with one end of each of some socket pairs, and
// returns the other ends.
func startConnected(cmd *exec.Cmd, sockets int) (_ []net.Conn, err error) {
	var conns []net.Conn
	defer func() {
		for i, conn := range conns {
			cmd.ExtraFiles[i].Close()
			if err != nil {
				conn.Close()
			}
		}
	}()
	for range sockets {
		ours, theirs, err := socketPair()
		if err != nil {
			return nil, err
		}
		conns, cmd.ExtraFiles = append(conns, ours), append(cmd.ExtraFiles, theirs)
	}
	if err := startApart(cmd); err != nil {
		return nil, fmt.Errorf("can't start the node: %w", err)
	}
	return conns, nil
}

// startApart starts cmd in a session of its own: Ctrl-C is for control, which then
// ends the command and the node in order.
func startApart(cmd *exec.Cmd) error {
	if os.Geteuid() == 0 {
		// The node would otherwise start twice, to get its mount namespace.
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Cloneflags: syscall.CLONE_NEWNS}
		if cmd.Start() == nil {
			return nil
		}
		// It knows best how to say what this host forbids.
		*cmd = exec.Cmd{Path: cmd.Path, Args: cmd.Args, Env: cmd.Env, Dir: cmd.Dir, Stderr: cmd.Stderr, ExtraFiles: cmd.ExtraFiles}
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd.Start()
}

func socketPair() (net.Conn, *os.File, error) {
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	ours, theirs := os.NewFile(uintptr(ends[0]), "node"), os.NewFile(uintptr(ends[1]), "control")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		theirs.Close()
		return nil, nil, err
	}
	return conn, theirs, nil
}
