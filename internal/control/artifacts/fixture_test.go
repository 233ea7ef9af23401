//go:build linux

package artifacts_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/glovebox-sh/glovebox/internal/artifact"
	"github.com/glovebox-sh/glovebox/internal/artifact/fsstore"
	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/artifacts"
	"github.com/glovebox-sh/glovebox/internal/control/audit"
	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/idempotency"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/stores"
)

const (
	quota = 1 << 20
	day   = 24 * time.Hour
)

var alice = auth.Principal{Tenant: "acme", Owner: "alice", Scopes: auth.DefaultScopes()}

// fixture is the service, on a real database and a real directory.
type fixture struct {
	*artifacts.Service
	t         *testing.T
	config    artifacts.Config
	objects   *flakyStore
	directory string
}

// flakyStore is a store that can refuse to delete.
type flakyStore struct {
	artifact.Store
	down atomic.Bool
	// blind stands for a store that can't see a Put until it ends, as S3 can't a small one.
	blind atomic.Bool
}

func (s *flakyStore) Delete(ctx context.Context, tenant, id string) error {
	if s.down.Load() {
		return artifact.ErrUnavailable
	} else if s.blind.Load() {
		return nil
	}
	return s.Store.Delete(ctx, tenant, id)
}

func newFixture(t *testing.T, db *store.Store) *fixture {
	f := &fixture{t: t, directory: t.TempDir()}
	objects, err := fsstore.Open(f.directory)
	f.must(err)
	log := slog.New(slog.DiscardHandler)
	f.objects = &flakyStore{Store: objects}
	f.config = artifacts.Config{
		Store: db, Objects: f.objects, Trail: audit.NewTrail(db, log), BytesPerTenant: quota, Log: log,
		Settings: config.Artifacts{MaxBytes: 2 * quota, UploadBytes: 2 * quota, Retention: sandbox.Duration(30 * day), UploadRetention: sandbox.Duration(day)},
	}
	t.Cleanup(f.config.Trail.Close)
	f.Service = artifacts.New(f.config)
	return f
}

// withClock runs a test whose time passes only when everything waits.
func withClock(t *testing.T, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) { test(newFixture(t, stores.SQLite(t))) })
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) fails(err, want error) {
	f.t.Helper()
	if !errors.Is(err, want) {
		f.t.Errorf("the error is %v, want %v", err, want)
	}
}

func (f *fixture) write(id string, content io.Reader) (artifact.Ref, error) {
	return f.Writer(alice, artifacts.Source{ID: id, Origin: artifact.ToolOutput}).Write(f.t.Context(), artifact.Draft{Content: content})
}

func (f *fixture) upload(origin artifact.Origin, content string) string {
	f.t.Helper()
	record, err := f.Upload(f.t.Context(), alice, idempotency.NewID(), artifacts.Upload{Content: strings.NewReader(content), Origin: origin})
	f.must(err)
	return record.ID
}

// begin starts a write through a service, and returns once that has taken 8 KiB
// of x. Calling finish ends the content, and returns the write's outcome.
func (f *fixture) begin(through *artifacts.Service, id string) (finish func() error) {
	content, sender := io.Pipe()
	done := make(chan error, 1)
	go func() {
		_, err := through.Writer(alice, artifacts.Source{ID: id}).Write(f.t.Context(), artifact.Draft{Content: content})
		done <- err
	}()
	_, err := io.WriteString(sender, begun)
	f.must(err)
	synctest.Wait()
	return func() error { sender.Close(); return <-done }
}

var begun = strings.Repeat("x", 8<<10)

func (f *fixture) read(id string) (string, error) {
	_, content, err := f.Open(f.t.Context(), alice, id)
	if err != nil {
		return "", err
	}
	defer content.Close()
	data, err := io.ReadAll(content)
	return string(data), err
}

func (f *fixture) wantContent(id, want string) {
	f.t.Helper()
	if got, err := f.read(id); err != nil || got != want {
		f.t.Errorf("the artifact has %d bytes, %.20q, and %v; want %d, %.20q", len(got), got, err, len(want), want)
	}
}

func (f *fixture) sweepAfter(wait time.Duration) {
	f.t.Helper()
	time.Sleep(wait)
	f.must(f.Sweep(f.t.Context()))
}

// files includes the unfinished.
func (f *fixture) files() (paths []string) {
	f.must(filepath.WalkDir(f.directory, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

func (f *fixture) wantHeld(files int, charged int64) {
	f.t.Helper()
	used, err := f.config.Store.ArtifactUsage(f.t.Context(), alice.Tenant)
	if found := f.files(); err != nil || len(found) != files || used != charged {
		f.t.Errorf("there are %d files and a charge of %d (%v); want %d and %d", len(found), used, err, files, charged)
	}
}

// wantEvents compares each event's subtype, with its reason if it has one.
func (f *fixture) wantEvents(want ...string) {
	f.t.Helper()
	events, err := f.config.Store.Events(f.t.Context(), store.EventFilter{Tenant: alice.Tenant, Owner: alice.Owner, Limit: 100})
	f.must(err)
	var got []string
	for _, event := range events {
		name := strings.TrimPrefix(event.Type, "artifact.")
		if reason, ok := event.Details["reason"]; ok {
			name += fmt.Sprint(" by ", reason)
		}
		got = append(got, name)
	}
	if !slices.Equal(got, want) {
		f.t.Errorf("the events are %q, want %q", got, want)
	}
}

func errorOf[T any](_ T, err error) error { return err }
