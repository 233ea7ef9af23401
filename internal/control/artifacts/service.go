// Package artifacts keeps the files that outlive a sandbox. Start at [New].
package artifacts

import (
	"context"
	"errors"
	"io"
	"log/slog"

	"github.com/glovebox-sh/glovebox/internal/artifact"
	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/audit"
	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Config is what the service is made of.
type Config struct {
	Store          *store.Store
	Objects        artifact.Store
	Trail          *audit.Trail
	Settings       config.Artifacts
	BytesPerTenant sandbox.Bytes
	Log            *slog.Logger
}

// Service is safe for concurrent use.
type Service struct{ config Config }

// New returns the service. Its owner must call [Service.Sweep] at intervals.
func New(config Config) *Service { return &Service{config: config} }

// Source is what control, and never a tool, says of an artifact.
type Source struct {
	// ID is a UUIDv7. Any number of writes under one, also at once, make one artifact.
	ID     string
	Origin artifact.Origin
	// Trust is the most that the artifact can have.
	Trust                            artifact.Trust
	RunID, SandboxID, ConversationID string
}

// Writer returns the way to store one artifact for an owner. It checks no scope.
func (s *Service) Writer(auth.Principal, Source) artifact.Writer { return nil }

// Export names a workspace's file. The rest defaults from its path and its content.
type Export struct{ Path, Filename, MediaType string }

// Export copies a workspace's file to the artifact with an id.
func (s *Service) Export(context.Context, auth.Principal, string, sandboxes.Files, Export) (artifact.Artifact, error) {
	return artifact.Artifact{}, errors.ErrUnsupported
}

// Open returns an artifact and its bytes.
func (s *Service) Open(context.Context, auth.Principal, string) (artifact.Artifact, io.ReadSeekCloser, error) {
	return artifact.Artifact{}, nil, errors.ErrUnsupported
}

// Sweep deletes what has expired, and what was never finished.
func (s *Service) Sweep(context.Context) error { return nil }
