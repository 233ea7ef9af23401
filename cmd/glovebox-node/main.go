// Command glovebox-node is the execution service. It holds no secret, and is
// the only program that touches a runtime. `glovebox` starts it.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/glovebox-sh/glovebox/internal/datadir"
	"github.com/glovebox-sh/glovebox/internal/node"
	"github.com/glovebox-sh/glovebox/internal/node/driver/gvisor"
	"github.com/glovebox-sh/glovebox/internal/node/home"
	"github.com/glovebox-sh/glovebox/internal/node/image"
	"github.com/glovebox-sh/glovebox/internal/node/privilege"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/sandbox/fake"
	"github.com/glovebox-sh/glovebox/internal/wire/nodewire"
)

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
	var settings nodewire.Settings
	if json.Unmarshal([]byte(strings.Join(args, "")), &settings) != nil {
		return errors.New("glovebox starts this program; try `glovebox run -- PROGRAM`")
	}
	if err := settings.Production.Check(sandbox.Description{Mechanism: settings.Mechanism}, ""); err != nil {
		return err
	}
	control := os.NewFile(nodewire.PrivateFD, "control")
	switch settings.Mechanism {
	case sandbox.GVisor:
		if err := privilege.Confine(control); err != nil {
			return err
		}
		return serveGVisor(control, settings)
	case sandbox.Fake:
		return serve(control, fake.NewNode(), func() error { return nil })
	default:
		return fmt.Errorf("this release has no driver for the mechanism %q; use %q", settings.Mechanism, sandbox.GVisor)
	}
}

func serveGVisor(control *os.File, settings nodewire.Settings) (err error) {
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	self, err := os.Executable()
	if err != nil {
		return err
	}
	data, err := datadir.Open(settings.DataDir)
	if err != nil {
		return err
	}
	own, err := home.Claim(data.Nodes(), log)
	if err != nil {
		return data.Explain(err)
	}
	defer func() { err = errors.Join(err, own.Release()) }()
	images, err := image.Open(data.Images())
	if err != nil {
		return data.Explain(err)
	}
	size, err := own.HostSize()
	if err != nil {
		return err
	}
	driver, err := gvisor.New(gvisor.Config{
		Programs: filepath.Dir(self), Directory: own.Directory, Images: images, Cgroups: own.Cgroups,
		HostRoot: privilege.HostRoot(), DiskFloorBytes: int64(settings.Capacity.FreeDiskBytes),
	})
	if err != nil {
		return data.Explain(err)
	}
	if err := settings.Production.Check(driver.Describe(), ""); err != nil {
		return err
	}
	service := node.New(node.Config{
		Driver: driver, Images: images, Host: node.Host{Size: size, FreeDisk: own.FreeDisk},
		Ceilings: settings.Ceilings, Capacity: settings.Capacity, Production: settings.Production, Log: log,
		Egress: settings.Egress.Listed, EgressOptions: settings.Egress.Options(),
	})
	return serve(control, service, func() error { return service.Shutdown(context.Background()) })
}

// serve answers control until it hangs up, or a signal says to stop.
func serve(control *os.File, service sandbox.Node, shutdown func() error) error {
	conn, err := net.FileConn(control)
	if err != nil {
		return fmt.Errorf("descriptor %d is not control's socket: %w", nodewire.PrivateFD, err)
	}
	control.Close()
	// Control takes the log's reader with it when it dies, and we must still clean up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	stopping, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	return nodewire.ServePrivate(stopping, conn, service, shutdown)
}
