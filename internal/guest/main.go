// Package guest is PID 1 in a sandbox. It starts commands, meters them, kills
// them and relays their streams.
//
// The guest makes limits pleasant: it stops one command where the host could
// only stop the whole sandbox. It is not what makes them safe. The node treats
// all that it says as untrusted.
package guest

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/guest/filetool"
	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// platform is all that differs between the places where the guest runs.
type platform struct {
	stream io.ReadWriteCloser
	// user is the uid and gid of commands, or ownUser.
	user   int
	limits limits
	// refresh makes the kernel let go of a file that the node has deleted or replaced.
	refresh func(path string)
	// ownCgroups says that commands are cloned into cgroups, on a kernel that is ours alone.
	ownCgroups bool
	// noLoopback says that the guest has a network, which only the filter keeps from commands.
	noLoopback bool
}

// ownUser stands for the guest's own ids, as it does to chown.
const ownUser = -1

var errOutsideSandbox = errors.New("this program runs only inside a sandbox; try `glovebox run -- PROGRAM`")

// How the guest starts its own program, as a process like any other.
const (
	ownProgram       = "/proc/self/exe"
	guestName        = "glovebox-guest"
	fileToolCommand  = "files"
	rehearsalCommand = "rehearse"
)

// Tool runs the guest's program as one of its own processes, if the arguments ask for that.
func Tool(args []string) (exitCode int, asked bool) {
	switch {
	case len(args) > 0 && args[0] == fileToolCommand:
		return filetool.Main(args[1:]), true
	case len(args) > 0 && args[0] == rehearsalCommand:
		return 0, true
	case len(args) > 3 && args[0] == markCommand:
		return becomeMarked(args[1:]), true
	}
	return 0, false
}

// Main serves the node until it closes the stream.
func Main(args []string) error {
	switch {
	case len(args) == 3 && args[0] == guestwire.ExecCommand && args[1] == guestwire.RequestFlag:
		return relayStream(args[2])
	case len(args) == 2 && args[0] == guestwire.InstallCommand:
		return install(args[1])
	}
	// What follows changes its kernel's settings, and signals every process.
	if os.Getpid() != 1 || len(args) == 0 {
		return errOutsideSandbox
	}
	p, err := platform{}, errOutsideSandbox
	switch guestwire.Platform(args[0]) {
	case guestwire.OnGVisor:
		p, err = onGVisor(args[1:])
	case guestwire.InContainer:
		p, err = inContainer()
	case guestwire.AsInit:
		p, err = asInit()
	case guestwire.InPod:
		p, err = inPod(args[1:])
	}
	if err != nil {
		return err
	}
	if err := protectSelf(p.user); err != nil {
		return err
	}
	r := newRunner(p)
	return serve(p, worker{r.run, r.expect, r.rest, r.meter.usage})
}

// inherit takes over the stream's two descriptors, so that no command gets them.
func inherit(fromNodeFD, toNodeFD int) (io.ReadWriteCloser, error) {
	var files []*os.File
	for _, fd := range []int{fromNodeFD, toNodeFD} {
		unix.CloseOnExec(fd)
		if err := unix.SetNonblock(fd, true); err != nil {
			return nil, fmt.Errorf("descriptor %d: %w", fd, err)
		}
		files = append(files, os.NewFile(uintptr(fd), "node"))
	}
	return guestwire.Duplex{Reader: files[0], Writer: files[1], Closers: []io.Closer{files[0], files[1]}}, nil
}
