// Package daemon puts a node together and serves it: to the control plane whose
// child it is ([RunEmbedded]), or over TLS as a service of its own ([RunService]).
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/glovebox-sh/glovebox/internal/datadir"
	"github.com/glovebox-sh/glovebox/internal/node"
	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/node/driver/local"
	"github.com/glovebox-sh/glovebox/internal/node/home"
	"github.com/glovebox-sh/glovebox/internal/node/image"
	"github.com/glovebox-sh/glovebox/internal/node/privilege"
	"github.com/glovebox-sh/glovebox/internal/node/reaper"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/sandbox/fake"
	"github.com/glovebox-sh/glovebox/internal/telemetry"
	"github.com/glovebox-sh/glovebox/internal/telemetry/export"
	"github.com/glovebox-sh/glovebox/internal/wire/nodewire"
)

// daemon is a node, and its ties to control.
type daemon struct {
	settings nodewire.Settings
	// log is set by run.
	log *slog.Logger
	// judge is nil for a node without a reaper.
	judge sandbox.Judge
	// serve answers control until ctx ends, and calls shutdown before it returns.
	serve func(ctx context.Context, node sandbox.Node, shutdown func() error) error
}

type reapableNode interface {
	sandbox.Node
	reaper.Node
}

// confine returns nil only in a process that is fit to run the mechanism. See [privilege.Confine].
func confine(settings nodewire.Settings, args []string, inherited ...*os.File) error {
	if len(settings.Mechanisms) == 0 {
		return errors.New("the settings name no mechanism")
	}
	for _, mechanism := range settings.Mechanisms {
		if err := settings.Production.Check(sandbox.Description{Mechanism: mechanism}, ""); err != nil {
			return err
		}
	}
	// Neither runs anything on this machine.
	if first := settings.Mechanisms[0]; first == sandbox.Fake || first == sandbox.Kubernetes {
		return nil
	}
	return privilege.Confine(args, inherited...)
}

// run serves until control hangs up, or a signal says to stop.
func (d *daemon) run() error {
	// The log's reader may die first, and we must still clean up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	d.log = telemetry.NewLogger(os.Stderr, d.settings.Telemetry)
	// Control has already chosen what to trace.
	stopTracing, err := export.Traces(telemetry.Traces{Endpoint: d.settings.Telemetry.Traces.Endpoint, SamplePercent: 100}, "glovebox-node", d.log)
	if err != nil {
		return err
	}
	defer stopTracing()
	data, err := datadir.Open(d.settings.DataDir)
	if err != nil {
		return err
	}
	var volumes string
	if id := d.settings.NodeID; id != "" {
		volumes = data.Volumes(id)
		lock, err := home.ClaimVolumes(volumes)
		if errors.Is(err, home.ErrInUse) {
			return fmt.Errorf("the node %q is already running on the data directory %q; stop it, or name another with --data-dir", id, data)
		} else if err != nil {
			return data.Explain(err)
		}
		defer lock.Close()
	}
	if d.settings.Mechanisms[0] == sandbox.Fake {
		return d.serveAndReap(ctx, fake.NewNode(), func() error { return nil })
	}
	if d.settings.Mechanisms[0] == sandbox.Kubernetes {
		return d.runOnCluster(ctx)
	}
	return d.runDrivers(ctx, data, volumes)
}

func (d *daemon) runDrivers(ctx context.Context, data datadir.Dir, volumes string) (err error) {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	own, err := home.Claim(data.Nodes(), d.log)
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
	settings := d.settings
	host, err := local.Open(local.Config{
		Programs: filepath.Dir(self), Directory: own.Directory, Volumes: volumes, Images: images, Cgroups: own.Cgroups,
		HostRoot: privilege.HostRoot(), DiskFloorBytes: int64(settings.Capacity.FreeDiskBytes),
	})
	if err != nil {
		return data.Explain(err)
	}
	drivers, closeDrivers, err := d.openDrivers(ctx, host, data)
	defer func() { err = errors.Join(err, closeDrivers()) }()
	if err != nil {
		return data.Explain(err)
	}
	return d.serveDrivers(ctx, images, node.Host{Size: size, FreeDisk: own.FreeDisk}, drivers...)
}

func (d *daemon) serveDrivers(ctx context.Context, images sandbox.Images, host node.Host, drivers ...driver.Driver) error {
	settings := d.settings
	// A node without an id is for one run.
	if settings.NodeID == "" {
		settings.Pool = sandbox.Pool{}
	}
	service := node.New(node.Config{
		Drivers: drivers, Images: images, Host: host,
		Ceilings: settings.Ceilings, Capacity: settings.Capacity, Pool: settings.Pool, Production: settings.Production, Log: d.log,
		Egress: settings.Egress.Listed, EgressOptions: settings.Egress.Options(),
	})
	return d.serveAndReap(ctx, service, func() error { return service.Shutdown(context.WithoutCancel(ctx)) })
}

func (d *daemon) serveAndReap(ctx context.Context, service reapableNode, shutdown func() error) error {
	var reaping sync.WaitGroup
	defer reaping.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if d.judge != nil {
		reaping.Go(func() { reaper.Run(ctx, service, d.judge, time.Duration(d.settings.ReaperInterval), d.log) })
	}
	return d.serve(ctx, service, shutdown)
}
