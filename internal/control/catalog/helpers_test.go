//go:build linux

package catalog

import (
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

var (
	ada = auth.Principal{Tenant: "acme", Owner: "ada", Scopes: []auth.Scope{auth.CatalogRead, auth.CatalogWrite}}
	bob = auth.Principal{Tenant: "other", Owner: "bob", Scopes: []auth.Scope{auth.Admin}}

	baseDigest = sandbox.Digest("sha256:" + strings.Repeat("b", 64))
	ownDigest  = sandbox.Digest("sha256:" + strings.Repeat("c", 64))
)

const operatorSettings = `
egress:
  mode: allowlist
  destinations:
    - api.example.com:443
    - "*.example.org:443"
    - {host: pypi.example.net, ports: [443], package_install: true}
registries:
  - {registry: ours.example.com, username: u, password: "env:P", tenants: [acme]}
  - {registry: open.example.com, username: u, password: "env:P", tenants: ["*"]}
  - {registry: theirs.example.com, username: u, password: "env:P", tenants: [other]}
`

// fixedImages has two images of the operator's, and one of acme's.
type fixedImages struct{}

func (fixedImages) Resolve(_ context.Context, _ store.Queries, tenant, ref string) (sandbox.Digest, error) {
	switch {
	case ref == "host":
		return sandbox.HostImage, nil
	case path.Base(ref) == "base":
		return baseDigest, nil
	case ref == "own" && tenant == ada.Tenant:
		return ownDigest, nil
	case ref == "unreadable":
		return "", fault.Unavailable.Errorf("the database failed")
	}
	return "", fault.NotFound.Errorf("there is no image %q", ref)
}

func loadSettings(tb testing.TB, text string) *config.Settings {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "s.yaml")
	check(tb, os.WriteFile(path, []byte(text), 0o600))
	settings, err := config.Load(path)
	check(tb, err)
	return settings
}

// start is one replica's start, with the text of a settings file.
func start(tb testing.TB, db *store.Store, settings string) *Catalog {
	tb.Helper()
	c, err := Open(tb.Context(), db, loadSettings(tb, settings), fixedImages{})
	check(tb, err)
	return c
}

func apply(tb testing.TB, c *Catalog, text string) []Applied {
	tb.Helper()
	results, err := c.Apply(tb.Context(), ada, File{"a.yaml", []byte(text)}, false)
	check(tb, err)
	return results
}

func resolve(tb testing.TB, c *Catalog, caller auth.Principal, id string) Resolved {
	tb.Helper()
	resolved, err := c.Resolve(tb.Context(), caller.Tenant, id)
	check(tb, err)
	return resolved
}

func eventTypes(tb testing.TB, db *store.Store, tenant string) []string {
	tb.Helper()
	events, err := db.Events(tb.Context(), store.EventFilter{Tenant: tenant, Limit: 1000})
	check(tb, err)
	var types []string
	for _, event := range events {
		types = append(types, event.Type)
	}
	return types
}

// race runs attempts at once, and returns their errors.
func race(count int, attempt func(i int) error) []error {
	errs, begin := make([]error, count), make(chan struct{})
	var running sync.WaitGroup
	for i := range count {
		running.Go(func() {
			<-begin
			errs[i] = attempt(i)
		})
	}
	close(begin)
	running.Wait()
	return errs
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func publishError[T any](_ T, _ Outcome, err error) error { return err }

func assertFault(tb testing.TB, err error, want fault.Code) {
	tb.Helper()
	if !errors.Is(err, want) {
		tb.Errorf("got %v, want %s", err, want)
	}
}

func assertEqual[T any](tb testing.TB, got, want T) {
	tb.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		tb.Errorf("(-want +got):\n%s", diff)
	}
}
