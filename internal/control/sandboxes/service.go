// Package sandboxes is the life of sandboxes, as control sees it: their records,
// their places on nodes, their commands and files, and the conversations that
// address them. Start at [New].
//
// The record leads and the node follows. A record is committed before its sandbox
// is provisioned, and ended before that is destroyed, so whatever a crash or a
// lost reply leaves on a node is something that its reaper will be told to remove.
// Every change of a record reads it again under its tenant's lock, and so any
// replica can carry on what another began.
package sandboxes

import (
	"context"
	"log/slog"
	"time"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/audit"
	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/budget"
	"github.com/glovebox-sh/glovebox/internal/control/catalog"
	"github.com/glovebox-sh/glovebox/internal/control/environment"
	"github.com/glovebox-sh/glovebox/internal/control/fleet"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Config is what the service is made of.
type Config struct {
	Store   *store.Store
	Trail   *audit.Trail
	Nodes   fleet.Fleet
	Catalog interface {
		Resolve(ctx context.Context, tenant, configurationID string) (catalog.Resolved, error)
	}
	Images interface {
		Install(ctx context.Context, node sandbox.Images, digest sandbox.Digest) (sandbox.Image, error)
	}
	Variables  *environment.Builder
	Tokens     *auth.SandboxTokens
	Quota      config.Quota
	Production sandbox.Production
	Log        *slog.Logger
}

// Service is safe for concurrent use. It keeps nothing that another replica needs.
type Service struct {
	config   Config
	db       *store.Store
	activity *activity
	// output is the memory for commands' output, which is held until each result.
	output *budget.Budget
	// watches is the memory for the snapshots of watched directories.
	watches *budget.Budget
	turns   turns

	// life bounds the work that outlasts its caller.
	life    context.Context
	endLife context.CancelFunc
}

// New returns the service. Its owner must call [Service.SaveActivity],
// [Service.Tend], [Service.Erase] and [Service.Sweep] at intervals.
func New(config Config) *Service {
	s := &Service{config: config, db: config.Store, activity: newActivity(), output: budget.New(2 * sandbox.MaxOutputBytes), watches: budget.New(watchBytes)}
	s.life, s.endLife = context.WithCancel(context.Background())
	return s
}

// Detach lets go of every running command without killing it, for its caller to
// attach again through another replica. Call it before cutting the callers off,
// which would otherwise look like their wish to cancel.
func (s *Service) Detach() { s.endLife() }

// nodeTimeout bounds a call to a node that does no more than tidy up.
const nodeTimeout = 20 * time.Second

// outlasting returns a context that survives its caller's, but not the service.
func (s *Service) outlasting(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(s.life, cancel)
	return ctx, func() { stop(); cancel() }
}

// cleanup returns a context for finishing what a caller began, whatever becomes of it.
func cleanup(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), nodeTimeout)
}
