//go:build linux

package library

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/registry"
	"github.com/glovebox-sh/glovebox/test/rig/stores"
)

func TestLibrary(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Open) {
		for name, test := range map[string]func(*testing.T, *store.Store){
			"any replica installs on any node":     testReplicas,
			"tenants see their own and shared":     testVisibility,
			"scopes":                               testScopes,
			"a class keeps its image":              testPins,
			"publishing races with deleting":       testPinRace,
			"the quota is exact":                   testQuota,
			"the quota bounds staging":             testStagingBound,
			"names are bounded":                    testNameBound,
			"arrivals are bounded":                 testArrivalBound,
			"a failed import leaves nothing":       testFailures,
			"a silent arrival is swept":            testSilentArrival,
			"a slow arrival is kept":               testSlowArrival,
			"removal from nodes is retried":        testRemoval,
			"a shared digest stays on nodes":       testSharedDigest,
			"a trusted registry":                   testTrustedRegistry,
			"a digest is no key to others' images": testBorrowing,
		} {
			t.Run(name, func(t *testing.T) { test(t, open(t)) })
		}
	})
}

func testReplicas(t *testing.T, db *store.Store) {
	one, other := newReplica(t, db), newReplica(t, db)
	content := noise(3*chunkBytes + 17)
	entry := one.add(acme, "tools", content)
	if !one.node.has(entry.Digest) {
		t.Error("the image was acknowledged without a check")
	}
	if stored, err := db.HeldImage(t.Context(), entry.Digest); err != nil || stored.Chunks != 4 {
		t.Errorf("got %+v, %v; want 4 chunks", stored, err)
	}
	other.sweepAfter(time.Hour)
	must(t, db.Update(t.Context(), "test", func(q store.Queries) error {
		digest, err := other.Resolve(t.Context(), q, "acme", "docker.io/library/tools:latest")
		if digest != entry.Digest {
			t.Errorf("resolved to %q, want %q", digest, entry.Digest)
		}
		return err
	}))
	_, err := other.Install(t.Context(), other.node, entry.Digest)
	must(t, err)
	root, err := other.node.Acquire(entry.Digest)
	must(t, err)
	defer root.Close()
	if got, err := os.ReadFile(filepath.Join(root.Path, "etc/id")); string(got) != content {
		t.Errorf("the node has %d other bytes (%v)", len(got), err)
	}
	if again := other.add(acme, "tools:latest", content); again != entry {
		t.Errorf("a repeat gave %+v, want %+v", again, entry)
	}
	one.wantEvents("acme", "image.imported")
}

func testVisibility(t *testing.T, db *store.Store) {
	r := newReplica(t, db)
	base, shadowed := r.share("base", "base"), r.share("tools", "the operator's")
	own := r.add(acme, "tools", "acme's")
	r.add(acme, "zebra", "acme's")
	r.wantNames(acme, "tools", "zebra", "base", "tools")
	r.wantNames(globex, "base", "tools")
	digest := string(own.Digest)
	for _, c := range []struct {
		tenant, ref string
		want        sandbox.Digest
	}{
		{"acme", "tools", own.Digest},
		{"acme", digest[:20], own.Digest},
		{"acme", "base", base.Digest},
		{"acme", string(shadowed.Digest), shadowed.Digest},
		{"acme", "host", sandbox.HostImage},
		{"globex", "tools", shadowed.Digest},
		{"globex", "zebra", ""},
		{"globex", digest, ""},
		{"globex", digest[:20], ""},
		{"globex", "tools@" + digest, ""},
		{"", "tools", shadowed.Digest},
		{"", digest, ""},
	} {
		got, err := r.Resolve(t.Context(), db.Queries, c.tenant, c.ref)
		if got != c.want || errors.Is(err, sandbox.ErrNotFound) != (c.want == "") {
			t.Errorf("%q for %q: got %q, %v; want %q", c.ref, c.tenant, got, err, c.want)
		}
	}
	wantError(t, r.Delete(t.Context(), globex, digest), sandbox.ErrNotFound, "no image")
	wantError(t, r.Delete(t.Context(), acme, "base"), fault.Forbidden, "operator")
	wantError(t, r.Delete(t.Context(), acme, "host"), fault.Forbidden, "operator")
	must(t, r.Delete(t.Context(), acme, digest))
	r.wantNames(acme, "base", "tools")
	r.wantEvents("acme", "image.imported", "image.imported", "image.deleted", "image.deleted")
	r.wantEvents("globex")
}

func testScopes(t *testing.T, db *store.Store) {
	r := newReplica(t, db)
	r.add(acme, "tools", "one")
	reader := auth.Principal{Tenant: "acme", Scopes: []auth.Scope{auth.CatalogRead}}
	nobody := auth.Principal{Tenant: "acme"}
	_, listing := r.List(t.Context(), nobody, store.Page{Limit: 1})
	_, getting := r.Get(t.Context(), nobody, "tools")
	_, importing := r.try(reader, "more", "two")
	_, pulling := r.Pull(t.Context(), reader, registry.Start(t).Host+"/more", nil)
	for _, err := range []error{listing, getting, importing, pulling, r.Delete(t.Context(), reader, "tools")} {
		wantError(t, err, fault.Forbidden, "scope catalog.")
	}
	r.wantNames(reader, "tools")
}

func testPins(t *testing.T, db *store.Store) {
	r := newReplica(t, db)
	first := r.add(acme, "tools", "first")
	unpin := r.pin("acme", first.Digest)
	wantError(t, r.Delete(t.Context(), acme, "tools"), fault.Conflict, "analysis@1")

	second := r.add(acme, "tools", "second")
	r.pin("globex", second.Digest)
	third := r.add(acme, "tools", "third")
	r.sweepAfter(0)
	r.wantNames(acme, "tools", "")
	wantError(t, r.Delete(t.Context(), acme, string(first.Digest)), fault.Conflict, "analysis@1")
	if !r.node.has(first.Digest) || r.node.has(second.Digest) {
		t.Error("want the pinned image on the node, and not the one that only another tenant's class names")
	}
	_, err := r.Install(t.Context(), newNode(t), first.Digest)
	must(t, err)

	// A name takes the place of the nameless entry, and gives it back.
	r.add(acme, "old", "first")
	r.wantNames(acme, "old", "tools")
	r.add(acme, "old", "third")
	r.wantNames(acme, "old", "tools", "")

	unpin()
	r.sweepAfter(0)
	r.wantNames(acme, "old", "tools")
	if used, err := db.ImageBytes(t.Context(), "acme"); int64(used) != third.SizeBytes || r.node.has(first.Digest) {
		t.Errorf("%d bytes are used (%v), or the node has the first image; want only the third", used, err)
	}
}

func testPinRace(t *testing.T, db *store.Store) {
	r := newReplica(t, db)
	r.add(acme, "tools", "one")
	deleted := make(chan error, 1)
	must(t, db.Update(t.Context(), store.CatalogLock("acme"), func(q store.Queries) error {
		digest, err := r.Resolve(t.Context(), q, "acme", "tools")
		must(t, err)
		go func() { deleted <- r.Delete(t.Context(), acme, "tools") }()
		time.Sleep(50 * time.Millisecond) // Without the lock, the deletion would be done by now.
		_, err = q.AddRevision(t.Context(), store.Classes, store.Revision{Tenant: "acme", Name: "late", Digest: string(digest)})
		return err
	}))
	wantError(t, <-deleted, fault.Conflict, "late@1")
}

func testQuota(t *testing.T, db *store.Store) {
	size := newReplica(t, db).add(globex, "measure", "0").SizeBytes
	replicas := []*replica{newReplica(t, db, quota(2*size)), newReplica(t, db, quota(2*size))}
	var racing sync.WaitGroup
	var winners sync.Map
	var won atomic.Int64
	for i := range maxArrivals {
		racing.Go(func() {
			id := fmt.Sprint(i)
			if _, err := replicas[i%2].try(acme, "image"+id, id); err == nil {
				winners.Store(won.Add(1), id)
			} else if !errors.Is(err, fault.QuotaExceeded) {
				t.Error(err)
			}
		})
	}
	racing.Wait()
	if won.Load() != 2 {
		t.Fatalf("%d images fit, want 2", won.Load())
	}
	winner, _ := winners.Load(int64(1))
	replicas[0].add(acme, "alias", winner.(string))

	_, err := newReplica(t, db, quota(3*size-1)).try(acme, "third", "x")
	wantError(t, err, fault.QuotaExceeded, "quota.image_bytes_per_tenant")
	newReplica(t, db, quota(3*size)).add(acme, "third", "x")
}

func testStagingBound(t *testing.T, db *store.Store) {
	r := newReplica(t, db, quota(64<<10))
	long := bytes.NewReader(make([]byte, 4<<20))
	_, err := r.Import(t.Context(), acme, "long", long, nil)
	wantError(t, err, fault.QuotaExceeded, "the archive")
	if long.Len() < 3<<20 {
		t.Errorf("only %d bytes were left unread", long.Len())
	}

	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	_, err = zipper.Write(registry.Tar(t, map[string]string{"manifest.json": "[]", "padding": strings.Repeat("0", 1<<20)}))
	must(t, errors.Join(err, zipper.Close()))
	_, err = r.Import(t.Context(), acme, "packed", &packed, nil)
	wantError(t, err, fault.QuotaExceeded, "the decompressed archive")

	repeated := registry.Tar(t, map[string]string{
		"manifest.json": `[{"Config":"config","Layers":["layer","layer","layer"]}]`,
		"config":        fmt.Sprintf(`{"os":"linux","architecture":%q}`, runtime.GOARCH), "layer": noise(30 << 10),
	})
	_, err = r.Import(t.Context(), acme, "repeated", bytes.NewReader(repeated), func(stage string, _, _ int64) { t.Errorf("it came to %s", stage) })
	wantError(t, err, fault.QuotaExceeded, "the image")
	r.wantNothing("acme")
}

func testNameBound(t *testing.T, db *store.Store) {
	r := newReplica(t, db)
	entry := r.add(acme, "tools", "one").Entry
	must(t, db.Update(t.Context(), "test", func(q store.Queries) error {
		for i := range maxEntries - 1 {
			entry.Name = fmt.Sprint("alias", i)
			must(t, list(t.Context(), q, "acme", entry))
		}
		return nil
	}))
	_, err := r.try(acme, "more", "two")
	wantError(t, err, fault.QuotaExceeded, "1000 image names")
	r.add(acme, "tools", "two")
}

func testArrivalBound(t *testing.T, db *store.Store) {
	one, other := newReplica(t, db), newReplica(t, db)
	var arriving sync.WaitGroup
	var bodies []*io.PipeWriter
	root := rootOf(t, "one")
	for i := range maxArrivals {
		body, w := io.Pipe()
		bodies = append(bodies, w)
		arriving.Go(func() {
			if _, err := one.Import(t.Context(), acme, fmt.Sprint("image", i), body, nil); err != nil {
				t.Error(err)
			}
		})
		_, err := w.Write(root)
		must(t, err)
	}
	_, err := other.try(acme, "more", "one")
	wantError(t, err, fault.QuotaExceeded, "under way")
	other.add(globex, "more", "two")
	one.sweepAfter(0)
	for _, body := range bodies {
		body.Close()
	}
	arriving.Wait()

	// Of the copies that raced, one is kept, and goes with the last name.
	must(t, other.Delete(t.Context(), acme, string(other.add(acme, "more", "one").Digest)))
	one.sweepAfter(0)
	one.wantNothing("acme")
}

func testFailures(t *testing.T, db *store.Store) {
	r := newReplica(t, db)
	root := rootOf(t, noise(2*chunkBytes))
	for text, archive := range map[string][]byte{"is empty": nil, "cut short": root[:chunkBytes], "tar": []byte(noise(4096))} {
		_, err := r.Import(t.Context(), acme, "tools", bytes.NewReader(archive), nil)
		wantError(t, err, sandbox.ErrRejected, text)
	}
	for _, name := range []string{"", "host", "Tools", "a\x00b", "sha256:abcd", strings.Repeat("a", 600)} {
		_, err := r.try(acme, name, "one")
		wantError(t, err, fault.Invalid, "name")
	}
	_, err := r.Import(t.Context(), acme, "tools", io.MultiReader(bytes.NewReader(root), iotest.ErrReader(fault.Malformed.Errorf("hung up"))), nil)
	wantError(t, err, fault.Malformed, "hung up")

	for _, stopAt := range []string{"copying", "storing", "unpacking"} {
		ctx, cancel := context.WithCancel(t.Context())
		_, err := r.Import(ctx, acme, "tools", bytes.NewReader(root), func(stage string, done, _ int64) {
			if stage == stopAt && done > chunkBytes+chunkBytes/2 {
				cancel()
			}
		})
		cancel()
		wantError(t, err, context.Canceled, "")
		r.wantNothing("acme")
	}

	r.node.onInstall = func(context.Context) error { return sandbox.ErrRejected.Errorf("a layer escapes") }
	_, err = r.try(acme, "tools", "one")
	wantError(t, err, sandbox.ErrRejected, "a layer escapes")
	r.node.down.Store(true)
	_, err = r.try(acme, "tools", "one")
	wantError(t, err, sandbox.ErrNoAnswer, "")
	r.wantNames(acme)
	r.wantNothing("acme")
	r.wantEvents("acme")

	up := newNode(t)
	r.nodes = func() []sandbox.Images { return []sandbox.Images{r.node, r.node, r.node, up} }
	if !up.has(r.add(acme, "tools", "one").Digest) {
		t.Error("the node that is up didn't check the image")
	}
}

// To other replicas, one that was killed and one that is stuck look the same.
func testSilentArrival(t *testing.T, db *store.Store) {
	stuck, other := newReplica(t, db), newReplica(t, db)
	left := filepath.Join(other.scratch, "staging", "dead")
	must(t, errors.Join(os.MkdirAll(left, 0o700), os.WriteFile(filepath.Join(left, "blob"), nil, 0o600)))
	stuck.node.onInstall = func(context.Context) error {
		other.sweepAfter(arrivalLease + time.Second)
		other.wantNothing("acme")
		return nil
	}
	_, err := stuck.try(acme, "tools", "one")
	wantError(t, err, fault.Unavailable, "try again")

	// The node may have it all, and the arrival still must not commit.
	stuck.node.onInstall = nil
	_, err = stuck.Import(t.Context(), acme, "tools", bytes.NewReader(rootOf(t, "two")), func(stage string, _, _ int64) {
		if stage == "unpacking" {
			other.sweepAfter(arrivalLease + time.Second)
		}
	})
	wantError(t, err, fault.Unavailable, "given up")
	stuck.wantNames(acme)
}

func testSlowArrival(t *testing.T, db *store.Store) {
	slow, other := newReplica(t, db), newReplica(t, db)
	var elapsed, readings atomic.Int64
	slow.touchInterval = time.Millisecond
	slow.now = func() time.Time {
		readings.Add(1)
		return store.Now().Add(time.Duration(elapsed.Load()))
	}
	slow.node.onInstall = func(context.Context) error {
		elapsed.Store(int64(time.Hour))
		// The second reading from now follows a touch that began after the hour had passed.
		for readings.Store(0); readings.Load() < 2; {
			time.Sleep(time.Millisecond)
		}
		other.sweepAfter(time.Hour)
		return nil
	}
	slow.add(acme, "tools", "one")
}

func testRemoval(t *testing.T, db *store.Store) {
	r, second := newReplica(t, db), newNode(t)
	entry := r.add(acme, "tools", noise(17*chunkBytes))
	r.nodes = func() []sandbox.Images { return []sandbox.Images{r.node, second} }
	_, err := r.Install(t.Context(), second, entry.Digest)
	must(t, err)
	must(t, r.Delete(t.Context(), acme, "tools"))
	_, err = r.Install(t.Context(), newNode(t), entry.Digest)
	wantError(t, err, sandbox.ErrNotFound, "no longer")

	want := func(onFirst, onSecond bool, records int) {
		t.Helper()
		if r.node.has(entry.Digest) != onFirst || second.has(entry.Digest) != onSecond || len(r.discarded()) != records {
			t.Errorf("got %t, %t, %d; want %t, %t, %d", r.node.has(entry.Digest), second.has(entry.Digest), len(r.discarded()), onFirst, onSecond, records)
		}
	}
	r.node.busy.Store(true)
	second.down.Store(true)
	r.sweepAfter(time.Hour)
	r.wantNothing("acme")
	want(true, true, 1)
	r.node.busy.Store(false)
	r.sweepAfter(time.Hour)
	want(false, true, 1)
	second.down.Store(false)
	r.sweepAfter(0)
	want(false, false, 1)
	r.sweepAfter(time.Hour)
	want(false, false, 0)
}

func testSharedDigest(t *testing.T, db *store.Store) {
	r := newReplica(t, db)
	var saved bytes.Buffer
	must(t, tarball.Write(name.MustParseReference("saved"), imageOf(t, "saved"), &saved))
	var ofTenants Entry
	for _, caller := range []auth.Principal{acme, globex} {
		var err error
		ofTenants, err = r.Import(t.Context(), caller, "saved", bytes.NewReader(saved.Bytes()), nil)
		must(t, err)
	}
	ofOperator := r.share("base", "base")
	r.add(acme, "base", "base")
	must(t, errors.Join(r.Delete(t.Context(), acme, "saved"), r.Delete(t.Context(), acme, "base")))
	r.sweepAfter(time.Hour)
	for _, digest := range []sandbox.Digest{ofTenants.Digest, ofOperator.Digest} {
		if _, err := r.Install(t.Context(), newNode(t), digest); err != nil || !r.node.has(digest) {
			t.Errorf("%s has gone (%v)", digest, err)
		}
	}
}

func TestErrorsNameNoPath(t *testing.T) {
	r := newReplica(t, stores.SQLite(t))
	base := r.share("base", "base")
	must(t, os.RemoveAll(filepath.Join(r.localDir, "images")))
	_, err := r.Install(t.Context(), newNode(t), base.Digest)
	wantError(t, err, fault.Unavailable, "operator's images")

	must(t, os.WriteFile(filepath.Join(r.localDir, "index.json"), []byte("{"), 0o600))
	_, err = r.Get(t.Context(), acme, "base")
	wantError(t, err, fault.Unavailable, "operator's images")

	must(t, errors.Join(os.RemoveAll(r.scratch), os.WriteFile(r.scratch, nil, 0o600)))
	_, err = r.try(acme, "tools", "one")
	wantError(t, err, fault.Unavailable, "can't stage")
}

func TestOnlyTheLastNameOfAPinnedImageStays(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Open) {
		r := newReplica(t, open(t))
		r.pin("acme", r.add(acme, "one", "z").Digest)
		r.add(acme, "two", "z")
		if err := r.Delete(t.Context(), acme, "two"); err != nil {
			t.Errorf("deleting the second name: %v", err)
		}
		if err := r.Delete(t.Context(), acme, "one"); !errors.Is(err, fault.Conflict) {
			t.Errorf("deleting the last name: %v", err)
		}
	})
}
