// Package artifacts keeps the files that outlive a sandbox. Start at [New].
//
// The record leads and the store follows. A record is committed before the first
// byte is put, and forgotten only after the last is removed. For as long as its
// bytes are being written or removed it is hidden, and under a hold that lapses
// unless it is renewed. So whatever a crash or an outage leaves is a record that
// expires, and [Service.Sweep] has one job: to remove what has expired.
package artifacts

import (
	"context"
	"errors"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/glovebox-sh/glovebox/internal/artifact"
	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/audit"
	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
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
	// Registry may be nil.
	Registry prometheus.Registerer
}

// Service is safe for concurrent use. It keeps nothing that another replica needs.
type Service struct {
	config    Config
	deletions *prometheus.CounterVec
}

// New returns the service. Its owner must call [Service.Sweep] at intervals.
func New(config Config) *Service {
	deletions := promauto.With(config.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "glovebox_artifact_deletions_total", Help: "Artifacts that this replica has deleted.",
	}, []string{"reason"})
	for _, reason := range []string{byRequest, byRetention, withConversation} {
		deletions.WithLabelValues(reason)
	}
	return &Service{config: config, deletions: deletions}
}

// Record is what is known of an artifact.
type Record = store.Artifact

// Get returns an artifact's record.
func (s *Service) Get(ctx context.Context, caller auth.Principal, id string) (Record, error) {
	if err := caller.Require(auth.ArtifactRead); err != nil {
		return Record{}, err
	}
	record, err := s.config.Store.Artifact(ctx, caller.Tenant, id)
	if err != nil && !errors.Is(err, store.ErrNoRecord) {
		return Record{}, err
	}
	if err := checkVisible(caller, record, id); err != nil {
		return Record{}, err
	}
	return record, nil
}

func checkVisible(caller auth.Principal, record Record, id string) error {
	if !live(record) || record.Owner != caller.Owner && !caller.SeesAllOwners() {
		return fault.NotFound.Errorf("there is no artifact %.140q, or it has expired; check the id, and the credential", id)
	}
	return nil
}

func live(record Record) bool { return record.Stored && !expired(record) }

func expired(record Record) bool {
	return !record.ExpiresAt.IsZero() && !record.ExpiresAt.After(store.Now())
}

// Filter narrows a list, by each field that is set.
type Filter struct {
	RunID, ConversationID string
	Origin                artifact.Origin
	NewestFirst           bool
}

// List returns a page of the caller's artifacts, oldest first unless the filter says otherwise.
func (s *Service) List(ctx context.Context, caller auth.Principal, filter Filter, page store.Page) ([]Record, error) {
	if err := caller.Require(auth.ArtifactRead); err != nil {
		return nil, err
	}
	where := store.ArtifactFilter{Tenant: caller.Tenant, RunID: filter.RunID, ConversationID: filter.ConversationID, Origin: filter.Origin, NewestFirst: filter.NewestFirst}
	if !caller.SeesAllOwners() {
		where.Owner = caller.Owner
	}
	if err := filter.validate(); err != nil {
		return nil, err
	}
	return s.config.Store.LiveArtifacts(ctx, where, store.Now(), page)
}

func errStore(cause error) error {
	return fault.Unavailable.Errorf("the artifact store failed; try again, and see the service's log if it goes on").Because(cause)
}
