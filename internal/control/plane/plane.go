// Package plane puts control together from the operator's settings: its store,
// its nodes, its services, and the work that goes on between requests. Start at [Open].
package plane

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/approvals"
	"github.com/glovebox-sh/glovebox/internal/control/artifacts"
	"github.com/glovebox-sh/glovebox/internal/control/audit"
	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/catalog"
	"github.com/glovebox-sh/glovebox/internal/control/environment"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/fleet"
	"github.com/glovebox-sh/glovebox/internal/control/images"
	"github.com/glovebox-sh/glovebox/internal/control/leases"
	"github.com/glovebox-sh/glovebox/internal/control/library"
	"github.com/glovebox-sh/glovebox/internal/control/metrics"
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
	"github.com/glovebox-sh/glovebox/internal/control/secret"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/control/tools"
	"github.com/glovebox-sh/glovebox/internal/datadir"
	"github.com/glovebox-sh/glovebox/internal/telemetry/export"
	"github.com/glovebox-sh/glovebox/internal/wire/nodewire"
)

// Config is what a replica is made of.
type Config struct {
	Settings *config.Settings
	Data     datadir.Dir
	// Images are the operator's.
	Images    *images.Catalog
	Variables *environment.Builder
	Log       *slog.Logger
	// Programs and NodeLog are for the child that is the node, if the settings list none.
	Programs string
	NodeLog  io.Writer
}

// Plane is one replica of control. Its life is Open, serving, Release and Close.
type Plane struct {
	Store         *store.Store
	Authenticator auth.Authenticator
	Keys          *auth.Keys
	SandboxTokens *auth.SandboxTokens
	Catalog       *catalog.Catalog
	Images        *library.Library
	Sandboxes     *sandboxes.Service
	Leases        *leases.Service
	Artifacts     *artifacts.Service
	Approvals     *approvals.Service
	Tools         *tools.Pipeline
	Metrics       *metrics.Service
	// Registry is for the front doors' own metrics.
	Registry *prometheus.Registry

	config      Config
	trail       *audit.Trail
	nodes       fleet.Fleet
	credentials map[string]nodewire.Credential
	// child is nil if the nodes are services of their own.
	child *child

	stopChores context.CancelFunc
	chores     sync.WaitGroup
	// undo holds what Close must do, in the order of acquisition.
	undo []func() error
}

// OpenStore opens the database that the settings name.
func OpenStore(ctx context.Context, settings *config.Settings, data datadir.Dir) (*store.Store, error) {
	if settings.Database.URL == "" {
		db, err := store.OpenSQLite(ctx, data.Database())
		return db, data.Explain(err)
	}
	reference := secret.Reference(settings.Database.URL)
	if err := reference.Validate(); err != nil {
		return nil, settings.Blame("database.url", fmt.Errorf("database.url: %w", err))
	}
	address, err := secret.NewResolver(os.LookupEnv).Resolve(ctx, reference)
	var db *store.Store
	if err == nil {
		db, err = store.OpenPostgres(ctx, address, int(settings.Database.MaxConnections))
	}
	return db, settings.Blame("database.url", err)
}

// Open starts a replica.
func Open(ctx context.Context, c Config) (_ *Plane, err error) {
	p := &Plane{Registry: export.Runtime(), config: c, credentials: map[string]nodewire.Credential{}}
	defer func() {
		if err != nil {
			err = errors.Join(err, p.Close())
		}
	}()
	if err := p.listNodes(); err != nil {
		return nil, err
	}
	if err := p.openServices(ctx); err != nil {
		return nil, err
	}
	if p.child != nil {
		if err := p.child.start(ctx); err != nil {
			return nil, err
		}
		p.undo = append(p.undo, p.child.close)
	}
	if access, _, _ := c.Settings.BuiltInNetwork(); access != c.Settings.Network.Access && access == string(catalog.Deny) {
		c.Log.Warn("network.access opens no destination; list some under egress, with mode: allowlist", "access", c.Settings.Network.Access)
	}
	p.startChores()
	return p, nil
}

func (p *Plane) openServices(ctx context.Context) (err error) {
	settings, log := p.config.Settings, p.config.Log
	if p.Store, err = OpenStore(ctx, settings, p.config.Data); err != nil {
		return err
	}
	p.trail = audit.NewTrail(p.Store, log)
	p.undo = append(p.undo, p.Store.Close, func() error { p.trail.Close(); return nil })

	p.Keys, p.SandboxTokens = auth.NewKeys(p.Store), auth.NewSandboxTokens(settings, p.Store, p.tokenKeys())
	if p.Authenticator, err = auth.New(settings, p.Keys, log); err != nil {
		return err
	}
	if p.Images, err = library.New(library.Config{
		Store: p.Store, Local: p.config.Images, Settings: settings, Secrets: secret.NewResolver(os.LookupEnv),
		Scratch: p.config.Data.Scratch(), Nodes: p.nodes.Images, Log: log,
	}); err != nil {
		return err
	}
	if p.Catalog, err = catalog.Open(ctx, p.Store, settings, p.Images); err != nil {
		return err
	}
	p.Sandboxes = sandboxes.New(sandboxes.Config{
		Store: p.Store, Trail: p.trail, Nodes: p.nodes, Catalog: p.Catalog, Images: p.Images,
		Variables: p.config.Variables, Tokens: p.SandboxTokens, Quota: settings.Quota, Production: settings.Production(), Log: log,
	})
	p.Leases = leases.New(p.Store, p.Sandboxes)
	objects, err := p.openArtifactStore(ctx)
	if err != nil {
		return err
	}
	p.Artifacts = artifacts.New(artifacts.Config{
		Store: p.Store, Objects: objects, Trail: p.trail, Settings: settings.Artifacts, BytesPerTenant: settings.Quota.ArtifactBytesPerTenant,
		Log: log, Registry: p.Registry,
	})
	if p.Approvals, err = p.openApprovals(ctx); err != nil {
		return err
	}
	p.Tools = tools.New(tools.Config{
		Store: p.Store, Trail: p.trail, Catalog: p.Catalog, Sandboxes: p.Sandboxes, Artifacts: p.Artifacts, Approvals: p.Approvals, Log: log,
	})
	p.Metrics = &metrics.Service{Own: p.Registry, Store: p.Store, Nodes: p.nodes, Tenant: settings.Telemetry.MetricsTenant, Log: log}
	if settings.AuthMode == config.DevAuth {
		p.Metrics.Tenant = auth.LocalTenant
	} else if p.Metrics.Tenant != "" {
		return settings.Blame("telemetry.metrics_tenant", fault.CheckName("telemetry.metrics_tenant", p.Metrics.Tenant))
	}
	return nil
}

// Ready says why this replica should get no new requests, if it shouldn't. A node
// that is down is no reason: every replica would have the same one.
func (p *Plane) Ready(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	return p.Store.Ping(ctx)
}

// Release ends the requests that are waiting for commands. On the child, which
// can't outlive this replica, those get SERVICE_SHUTDOWN. On other nodes they run
// on, for their callers to attach to through another replica.
func (p *Plane) Release() {
	if p.child == nil {
		p.Sandboxes.Detach()
		return
	}
	p.stopChores()
	p.chores.Wait()
	p.child.drain()
}

// Close ends the replica. It carries on past a failed step, and reports every error.
func (p *Plane) Close() (err error) {
	if p.Sandboxes != nil {
		p.Sandboxes.Detach()
	}
	for _, undo := range slices.Backward(p.undo) {
		err = errors.Join(err, undo())
	}
	return err
}
