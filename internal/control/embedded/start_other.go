//go:build !linux

package embedded

import (
	"net"
	"os/exec"
)

const supported = false

func startConnected(*exec.Cmd, int) ([]net.Conn, error) {
	return nil, errNotLinux
}
