//go:build !linux

package embedded

import (
	"errors"
	"net"
	"os/exec"
)

const supported = false

func startConnected(*exec.Cmd, int) ([]net.Conn, error) {
	return nil, errors.New("sandboxes need Linux; run this in a Linux machine or virtual machine")
}
