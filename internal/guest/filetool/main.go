// Package filetool is the guest's program for file calls on paths outside the
// workspace. It runs as a background process of the sandbox's user, so it can do
// nothing that a command could not.
package filetool

import (
	"fmt"
	"os"
)

// Main runs one call, and returns the status to exit with.
func Main(args []string) (exitCode int) {
	fmt.Fprintf(os.Stderr, "the file tool has no call %q\n", args)
	return 2
}
