// Package guest is PID 1 in a sandbox. It starts commands, meters them, kills
// them and relays their streams.
//
// The guest makes limits pleasant: it stops one command where the host could
// only stop the whole sandbox. It is not what makes them safe. The node treats
// all that it says as untrusted.
package guest

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// The descriptors on which the node's stream arrives.
const (
	fromNodeFD = 3
	toNodeFD   = 4
)

// Main serves the node until it closes the stream.
func Main(args []string) error {
	flags := flag.NewFlagSet("glovebox-guest", flag.ContinueOnError)
	user := flags.Int("user", -1, "the uid and gid of commands")
	if err := flags.Parse(args); err != nil {
		return err
	}
	// What follows changes its kernel's settings and signals whole cgroups.
	if os.Getpid() != 1 || *user < 0 {
		return errors.New("this program runs only inside a sandbox; try `glovebox run -- PROGRAM`")
	}
	fromNode, err := inherit(fromNodeFD)
	if err != nil {
		return err
	}
	toNode, err := inherit(toNodeFD)
	if err != nil {
		return err
	}
	if err := protectSelf(*user); err != nil {
		return err
	}
	stream := guestwire.Duplex{Reader: fromNode, Writer: toNode, Closers: []io.Closer{fromNode, toNode}}
	return serve(stream, newRunner(*user).run, bridgeHome{guestwire.GuestDirectory, *user})
}

// inherit takes over a descriptor, so that no command gets it.
func inherit(fd int) (*os.File, error) {
	unix.CloseOnExec(fd)
	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, fmt.Errorf("descriptor %d: %w", fd, err)
	}
	return os.NewFile(uintptr(fd), "node"), nil
}
