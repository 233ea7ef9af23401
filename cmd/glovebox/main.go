// Command glovebox runs untrusted code in sandboxes. See `glovebox --help`.
package main

import (
	"os"

	"github.com/glovebox-sh/glovebox/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
