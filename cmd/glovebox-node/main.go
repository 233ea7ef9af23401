// Command glovebox-node is the execution service. It holds no tenant's secret,
// and is the only program that touches a runtime. `glovebox` starts it as a
// child; with --config, it is a service of its own.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/baseimage"
	"github.com/glovebox-sh/glovebox/internal/node/daemon"
	"github.com/glovebox-sh/glovebox/internal/node/driver/kubernetes/probe"
	"github.com/glovebox-sh/glovebox/internal/node/driver/kubernetes/sidecar"
	"github.com/glovebox-sh/glovebox/internal/node/driver/microvm/jail"
	"github.com/glovebox-sh/glovebox/internal/node/privilege"
	"github.com/glovebox-sh/glovebox/internal/wire/nodewire"
)

const help = `Run sandboxes for a control plane, as a service of its own over TLS.
On one machine there is no need to: "glovebox serve" starts its own node.

Usage:
  glovebox-node --config FILE [--data-dir DIR] [--id ID]

Flags:
  --config FILE    the settings, in YAML
  --data-dir DIR   where images and volumes are kept, in place of data_dir
  --id ID          the node's name, in place of node.id
  --help           show this

The least that the settings must say:
  node:
    id: node-1
    listen: 0.0.0.0:7071
    tls: {certificate_file: node.crt, key_file: node.key}
    credential_file: node.credential    # openssl rand -hex 32
    control_url: https://control.internal:7070

SIGTERM ends the node's sandboxes, delivers the last results, and exits with 0.
`

func main() {
	err := run(os.Args[1:])
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		// The confined node has said why.
		os.Exit(exit.ExitCode())
	} else if err != nil && !errors.Is(err, privilege.ErrFinished) {
		fmt.Fprintln(os.Stderr, nodewire.FatalPrefix+strings.ReplaceAll(err.Error(), "\n", "; "))
		os.Exit(1)
	}
}

func run(args []string) error {
	if os.Args[0] == jail.Name {
		return jail.Main(args)
	}
	if len(args) == 3 && args[0] == nodewire.PrepareMicroVM {
		return daemon.PrepareMicroVM(args[1], args[2], os.Stdout)
	}
	if len(args) == 2 && args[0] == baseimage.BuildCommand {
		return daemon.BuildBase(args[1] == "true", os.Stdout, os.Stderr)
	}
	if sidecar.Is(args) {
		return sidecar.Main(args)
	}
	if len(args) == 2 && args[0] == probe.Subcommand {
		return probe.Workload(args[1], os.Stdout)
	}
	if daemon.IsEmbedded(args) {
		return daemon.RunEmbedded(args)
	}
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	configFile, dataDir, id := flags.String("config", "", ""), flags.String("data-dir", "", ""), flags.String("id", "", "")
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		_, err := fmt.Print(help)
		return err
	case err != nil:
		return fmt.Errorf("%w; see --help", err)
	case flags.NArg() > 0:
		return fmt.Errorf("%.80q is not a flag; see --help", flags.Arg(0))
	case *configFile == "":
		return errors.New("no settings were named; give --config FILE, or let `glovebox serve` start its own node")
	}
	return daemon.RunService(*configFile, *dataDir, *id)
}
