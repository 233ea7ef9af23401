package local

import (
	"fmt"
	"net"
	"os"
)

// Listen makes a Unix socket of that name in the plot's directory, whose own path
// may be too long for an address. It lasts until done is called.
func (p *Plot) Listen(name string) (listener *net.UnixListener, done func(), err error) {
	directory, err := os.Open(p.Directory)
	if err != nil {
		return nil, nil, err
	}
	address := &net.UnixAddr{Net: "unix", Name: fmt.Sprintf("/proc/self/fd/%d/%s", directory.Fd(), name)}
	if listener, err = net.ListenUnix("unix", address); err != nil {
		directory.Close()
		return nil, nil, err
	}
	// In this order, since the listener removes its file by that address.
	return listener, func() { listener.Close(); directory.Close() }, nil
}
