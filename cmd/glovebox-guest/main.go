// Command glovebox-guest is PID 1 in a sandbox. A node starts it; people don't.
package main

import (
	"fmt"
	"os"

	"github.com/glovebox-sh/glovebox/internal/guest"
)

func main() {
	if exitCode, asked := guest.Tool(os.Args[1:]); asked {
		os.Exit(exitCode)
	}
	if err := guest.Main(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "glovebox-guest:", err)
		os.Exit(1)
	}
}
