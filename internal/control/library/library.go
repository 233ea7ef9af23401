// Package library holds the images that a tenant may use: its own, which are in
// the database, and the operator's, which are in a catalog that all may read.
// Start at [New].
//
// A tenant's image is staged and verified on this replica's disk, counted against
// the quota, stored in chunks, and installed on one node as a check. Only then
// does one transaction name it. Whatever a crash leaves is for [Library.Sweep].
//
// Names change under [store.CatalogLock], as classes do, so no class ever pins an
// image that has gone.
package library

import (
	"cmp"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/images"
	"github.com/glovebox-sh/glovebox/internal/control/secret"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Limits for each tenant, across all replicas.
const (
	maxEntries  = 1000
	maxArrivals = 4 // pulls and imports at once
)

// Config is what a [Library] needs.
type Config struct {
	Store *store.Store
	// Local is the operator's catalog.
	Local    *images.Catalog
	Settings *config.Settings
	Secrets  secret.Resolver
	// Scratch is a directory for staging, which other processes may share.
	Scratch string
	// Nodes returns every node, those that are down too.
	Nodes func() []sandbox.Images
	Log   *slog.Logger
}

// Library is safe for concurrent use, and holds nothing open between calls.
type Library struct {
	db      *store.Store
	local   *images.Catalog
	intake  *images.Intake
	quota   sandbox.Bytes
	nodes   func() []sandbox.Images
	log     *slog.Logger
	secrets secret.Resolver

	now func() time.Time
	// touchInterval is the time between an arrival's signs of life.
	touchInterval time.Duration

	credentials []images.Credential
	listed      egress.Policy
	network     egress.Options

	mu       sync.Mutex
	installs map[installKey]*install
}

// New checks the settings' registries, and creates the scratch directory.
func New(c Config) (*Library, error) {
	forNode := c.Settings.ForNode("").Egress
	l := &Library{
		db: c.Store, local: c.Local, quota: c.Settings.Quota.ImageBytesPerTenant, nodes: c.Nodes,
		log: cmp.Or(c.Log, slog.Default()), secrets: c.Secrets, now: store.Now, touchInterval: arrivalLease / 6,
		listed:   c.Settings.ListedEgress(),
		network:  egress.Options{DeniedAddresses: forNode.DeniedAddresses, ParentProxy: forNode.ParentProxy, Dial: images.Dial},
		installs: map[installKey]*install{},
	}
	for i, r := range c.Settings.Registries {
		credential := images.Credential{Registry: r.Registry, Username: r.Username, Password: secret.Reference(r.Password), Tenants: r.Tenants}
		if err := credential.Validate(); err != nil {
			return nil, c.Settings.Blame(fmt.Sprintf("registries[%d]", i), err)
		}
		l.credentials = append(l.credentials, credential)
	}
	var err error
	if l.intake, err = images.OpenIntake(c.Scratch, images.Bound{Bytes: l.quota, Refusal: overQuota}); err != nil {
		return nil, fmt.Errorf("can't make the directory for staging images: %w", err)
	}
	return l, nil
}

func overQuota(what string, quota sandbox.Bytes) error {
	return fault.QuotaExceeded.Errorf("%s would take the tenant's images over their quota of %s; delete an image, use a smaller one, "+
		"or have the operator raise quota.image_bytes_per_tenant", what, quota).With("limit", int64(quota))
}
