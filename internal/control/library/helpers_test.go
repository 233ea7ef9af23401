//go:build linux

package library

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/images"
	"github.com/glovebox-sh/glovebox/internal/control/secret"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	nodeimage "github.com/glovebox-sh/glovebox/internal/node/image"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/registry"
)

var acme, globex = auth.Operator("acme"), auth.Operator("globex")

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// wantError also checks that the message is one line, and names no path of the test's.
func wantError(t *testing.T, err, class error, text string) {
	t.Helper()
	if !errors.Is(err, class) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want %v with %q", err, class, text)
	}
	if strings.Contains(err.Error(), filepath.Dir(t.TempDir())) || strings.Contains(err.Error(), "\n") {
		t.Errorf("%q has a path, or a second line", err)
	}
}

// A node is a real node's store, which verifies what it is sent, with faults to order.
type node struct {
	*nodeimage.Store
	down, busy        atomic.Bool
	lookups, installs atomic.Int64
	// onInstall, if set, runs first.
	onInstall func(context.Context) error
}

func newNode(t *testing.T) *node {
	images, err := nodeimage.Open(t.TempDir())
	must(t, err)
	return &node{Store: images}
}

func (n *node) Image(ctx context.Context, digest sandbox.Digest) (sandbox.Image, error) {
	if n.down.Load() {
		return sandbox.Image{}, sandbox.ErrNoAnswer
	}
	defer n.lookups.Add(1)
	return n.Store.Image(ctx, digest)
}

func (n *node) InstallImage(ctx context.Context, digest sandbox.Digest, blobs io.Reader) (sandbox.Image, error) {
	if n.installs.Add(1); n.onInstall != nil {
		if err := n.onInstall(ctx); err != nil {
			return sandbox.Image{}, err
		}
	}
	return n.Store.InstallImage(ctx, digest, blobs)
}

func (n *node) RemoveImage(ctx context.Context, digest sandbox.Digest) error {
	if n.down.Load() {
		return sandbox.ErrNoAnswer
	} else if n.busy.Load() {
		return sandbox.ErrConflict.Errorf("a sandbox is using it")
	}
	return n.Store.RemoveImage(ctx, digest)
}

func (n *node) has(digest sandbox.Digest) bool {
	_, err := n.Store.Image(context.Background(), digest)
	return err == nil
}

// A replica is a library with a disk of its own.
type replica struct {
	*Library
	t                 *testing.T
	node              *node
	scratch, localDir string
}

func newReplica(t *testing.T, db *store.Store, edits ...func(*config.Settings)) *replica {
	t.Helper()
	settings := config.Default()
	for _, edit := range edits {
		edit(settings)
	}
	r := &replica{t: t, node: newNode(t), scratch: filepath.Join(t.TempDir(), "scratch"), localDir: t.TempDir()}
	local, err := images.Open(r.localDir)
	must(t, err)
	r.Library, err = New(Config{
		Store: db, Local: local, Settings: settings, Scratch: r.scratch, Log: slog.New(slog.DiscardHandler),
		Secrets: secret.NewResolver(func(name string) (string, bool) { return "right", name == "PASSWORD" }),
		Nodes:   func() []sandbox.Images { return []sandbox.Images{r.node} },
	})
	must(t, err)
	return r
}

func quota(size int64) func(*config.Settings) {
	return func(s *config.Settings) { s.Quota.ImageBytesPerTenant = sandbox.Bytes(size) }
}

func rootOf(t *testing.T, id string) []byte { return registry.Tar(t, map[string]string{"etc/id": id}) }

func imageOf(t *testing.T, id string) v1.Image {
	return registry.Image(t, nil, registry.Layer(t, map[string]string{"etc/id": id}))
}

// noise returns text that doesn't compress.
func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return string(data)
}

func (r *replica) try(caller auth.Principal, name, id string) (Entry, error) {
	return r.Import(r.t.Context(), caller, name, bytes.NewReader(rootOf(r.t, id)), nil)
}

// add imports an image whose /etc/id holds id.
func (r *replica) add(caller auth.Principal, name, id string) Entry {
	r.t.Helper()
	entry, err := r.try(caller, name, id)
	must(r.t, err)
	return entry
}

// share is add for the operator.
func (r *replica) share(name, id string) images.Entry {
	r.t.Helper()
	path := filepath.Join(r.t.TempDir(), "root.tar")
	must(r.t, os.WriteFile(path, rootOf(r.t, id), 0o600))
	entry, err := r.local.Import(r.t.Context(), r.node, path, name, nil)
	must(r.t, err)
	return entry
}

// pin publishes a class, and returns a function that deletes it.
func (r *replica) pin(tenant string, digest sandbox.Digest) func() {
	key := store.RevisionKey{Tenant: tenant, Name: "analysis"}
	must(r.t, r.db.Update(r.t.Context(), store.CatalogLock(tenant), func(q store.Queries) error {
		_, err := q.AddRevision(r.t.Context(), store.Classes, store.Revision{RevisionKey: key, Digest: string(digest), Content: "{}"})
		return err
	}))
	return func() {
		_, err := r.db.DeleteRevisions(r.t.Context(), store.Classes, key)
		must(r.t, err)
	}
}

// sweepAfter sweeps as it would be done some time from now.
func (r *replica) sweepAfter(wait time.Duration) {
	r.t.Helper()
	r.now = func() time.Time { return store.Now().Add(wait) }
	must(r.t, r.Sweep(r.t.Context()))
	r.now = store.Now
}

// wantNames reads the list one entry at a time.
func (r *replica) wantNames(caller auth.Principal, want ...string) {
	r.t.Helper()
	var got []string
	for page := (store.Page{Limit: 1}); len(got) <= len(want); {
		entries, err := r.List(r.t.Context(), caller, page)
		must(r.t, err)
		if len(entries) == 0 {
			break
		}
		for _, entry := range entries {
			got, page.After = append(got, entry.Name), entry.Key()
		}
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("%s has %q, want %q", caller.Tenant, got, want)
	}
}

func (r *replica) wantEvents(tenant string, want ...string) {
	r.t.Helper()
	events, err := r.db.Events(r.t.Context(), store.EventFilter{Tenant: tenant, Limit: 100})
	must(r.t, err)
	var got []string
	for _, event := range events {
		got = append(got, event.Type)
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("the events are %q, want %q", got, want)
	}
}

func (r *replica) discarded() []store.Image {
	r.t.Helper()
	discarded, err := r.db.DiscardedImages(r.t.Context(), store.Page{Limit: 1000})
	must(r.t, err)
	return discarded
}

// wantNothing checks that a tenant has no quota, turn, chunk or staged file to its name.
func (r *replica) wantNothing(tenant string) {
	r.t.Helper()
	used, err := r.db.ImageBytes(r.t.Context(), tenant)
	must(r.t, err)
	arriving, err := r.db.ArrivingImages(r.t.Context(), tenant)
	must(r.t, err)
	if used != 0 || arriving != 0 {
		r.t.Errorf("%d bytes and %d arrivals are left", used, arriving)
	}
	for _, image := range r.discarded() {
		if found, err := r.db.PurgeImageChunks(r.t.Context(), image.ID); found || err != nil {
			r.t.Errorf("chunks of %s are left (%v)", image.Digest, err)
		}
	}
	must(r.t, filepath.WalkDir(r.scratch, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && filepath.Ext(path) != ".lock" {
			r.t.Errorf("%s is left", path)
		}
		return err
	}))
}
