// Package runsc makes one pure-Go program out of gVisor's runsc and the
// sidecars that runsc starts.
//
// runsc looks for the sidecars in a directory, where the driver has linked
// their names to this program. That contract is internal to gVisor, so read
// runsc/gvisorbinaries again whenever the pinned version changes.
package runsc

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/runsc/cli/maincli"
	"gvisor.dev/gvisor/runsc/cli/sentrycli"
	"gvisor.dev/gvisor/runsc/gvisorbinaries"

	"github.com/glovebox-sh/glovebox/internal/runsclaunch"
)

// sidecarFD is where runsc leaves a sidecar its one inherited file.
const sidecarFD = 3

// Main plays the part that argv[0] names, and does not return.
func Main() {
	switch filepath.Base(os.Args[0]) {
	case "runsc-sandbox":
		exitOn(closeSentryExecutable())
		sentrycli.Main(&gvisorbinaries.GvisorSentry)
	case gvisorbinaries.GvisorSentry.Name:
		sentrycli.Main(&gvisorbinaries.GvisorSentry)
	case gvisorbinaries.ProcUmounter.Name:
		exitOn(unmountWhenTold())
	case runsclaunch.Name:
		exitOn(runsclaunch.Prepare())
		maincli.Main()
	default:
		maincli.Main()
	}
}

// closeSentryExecutable closes the descriptor from which upstream's prewarmer
// would exec the Sentry. We are the Sentry already, and must not keep a way back
// to our own file. After the Sentry execs itself, the descriptor is not there.
func closeSentryExecutable() error {
	if flags, err := unix.FcntlInt(sidecarFD, unix.F_GETFL, 0); err == nil && flags&unix.O_PATH != 0 {
		return unix.Close(sidecarFD)
	}
	return nil
}

// unmountWhenTold takes /proc away from a parent that has by then dropped the
// capability to do so itself.
func unmountWhenTold() error {
	if len(os.Args) != 2 {
		return errors.New("expected one directory to unmount")
	}
	if _, err := os.NewFile(sidecarFD, "signal").Read(make([]byte, 1)); err != nil {
		return err
	}
	return unix.Unmount(os.Args[1], unix.MNT_DETACH)
}

func exitOn(err error) {
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", os.Args[0], err)
		os.Exit(1)
	}
}
