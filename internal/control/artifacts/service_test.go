//go:build linux

package artifacts_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/glovebox-sh/glovebox/internal/artifact"
	"github.com/glovebox-sh/glovebox/internal/control/artifacts"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/idempotency"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/test/rig/stores"
)

func TestRaces(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Open) {
		t.Run("writes under one id make one artifact", func(t *testing.T) {
			f, id := newFixture(t, open(t)), idempotency.NewID()
			var refs [8]artifact.Ref
			var racing sync.WaitGroup
			for i := range refs {
				racing.Go(func() {
					var err error
					refs[i], err = f.write(id, strings.NewReader(strings.Repeat(strconv.Itoa(i), 100_000)))
					f.fails(err, nil)
				})
			}
			racing.Wait()
			content, err := f.read(id)
			f.must(err)
			for _, ref := range refs {
				if same, _ := artifacts.Matches(ref, strings.NewReader(content)); !same {
					t.Errorf("a writer was told of %+v, which is not what is stored", ref)
				}
			}
			f.wantHeld(1, 100_000)
			f.wantEvents("created", "read")
		})
		t.Run("the quota is exact", func(t *testing.T) {
			f, content := newFixture(t, open(t)), strings.Repeat("x", quota/4)
			var stored atomic.Int64
			var racing sync.WaitGroup
			for range 16 {
				racing.Go(func() {
					upload := artifacts.Upload{Content: strings.NewReader(content), Size: int64(len(content))}
					if _, err := artifacts.New(f.config).Upload(t.Context(), alice, idempotency.NewID(), upload); err == nil {
						stored.Add(1)
					} else {
						f.fails(err, fault.QuotaExceeded)
					}
				})
			}
			racing.Wait()
			if stored.Load() != 4 {
				t.Errorf("%d were stored", stored.Load())
			}
			f.wantHeld(4, quota)
		})
	})
}

func TestQuota(t *testing.T) {
	withClock(t, func(f *fixture) {
		write := func(size int) error {
			return errorOf(f.write(idempotency.NewID(), strings.NewReader(strings.Repeat("x", size))))
		}
		f.fails(write(quota+1), fault.QuotaExceeded)
		f.wantHeld(0, 0)

		// What is on its way counts.
		finish := f.begin(f.Service, idempotency.NewID())
		f.fails(write(quota-len(begun)+1), fault.QuotaExceeded)
		f.must(finish())

		// Charging ahead refuses nothing that fits, and what is empty has a price.
		f.must(write(quota - len(begun) - 4096))
		empty := f.upload("", "")
		f.fails(write(0), fault.QuotaExceeded)
		f.wantHeld(3, quota)
		f.must(f.Delete(f.t.Context(), alice, empty))
		f.must(write(4096))
	})
}

func TestFailedWriteLeavesNothing(t *testing.T) {
	withClock(t, func(f *fixture) {
		id := idempotency.NewID()
		for _, before := range []string{"", begun} {
			f.fails(errorOf(f.write(id, io.MultiReader(strings.NewReader(before), iotest.ErrReader(io.ErrUnexpectedEOF)))), io.ErrUnexpectedEOF)
			f.wantHeld(0, 0)
		}
		f.must(errorOf(f.write(id, strings.NewReader("whole"))))
		f.wantEvents("created")
	})
}

func TestSlowWriteIsNeverSwept(t *testing.T) {
	withClock(t, func(f *fixture) {
		id := idempotency.NewID()
		finish := f.begin(f.Service, id)
		for range 20 {
			f.sweepAfter(7 * time.Second)
		}
		f.fails(errorOf(f.Get(f.t.Context(), alice, id)), fault.NotFound)
		f.fails(errorOf(f.write(id, strings.NewReader("impatient"))), fault.Unavailable)
		f.must(finish())
		f.wantContent(id, begun)

		// Other bytes under its id are not acknowledged.
		f.fails(errorOf(f.Upload(f.t.Context(), alice, id, artifacts.Upload{Content: strings.NewReader(begun + "x")})), fault.KeyReused)
		f.must(errorOf(f.Upload(f.t.Context(), alice, id, artifacts.Upload{Content: strings.NewReader(begun)})))
	})
}

// withDeadWrite runs a test once another replica has lost its database in the middle of a write.
func withDeadWrite(t *testing.T, test func(f *fixture, id string, finish func() error)) {
	synctest.Test(t, func(t *testing.T) {
		path, id := filepath.Join(t.TempDir(), "db"), idempotency.NewID()
		db, err := store.OpenSQLite(t.Context(), path)
		f := newFixture(t, db)
		f.must(err)
		defer db.Close()
		other := f.config
		other.Store, err = store.OpenSQLite(t.Context(), path)
		f.must(err)
		finish := f.begin(artifacts.New(other), id)
		f.must(other.Store.Close())
		test(f, id, finish)
	})
}

func TestDeadWrite(t *testing.T) {
	t.Run("is swept", func(t *testing.T) {
		withDeadWrite(t, func(f *fixture, _ string, finish func() error) {
			f.sweepAfter(21 * time.Second)
			f.wantHeld(0, 0)
			f.fails(finish(), fault.Unavailable)
			f.wantHeld(0, 0)
			f.wantEvents()
		})
	})
	t.Run("gives way to a retry, and can't come back", func(t *testing.T) {
		withDeadWrite(t, func(f *fixture, id string, finish func() error) {
			f.must(errorOf(f.write(id, strings.NewReader("retry"))))
			f.wantHeld(1, 4096)
			f.fails(finish(), fault.Unavailable)
			f.sweepAfter(time.Minute)
			f.wantContent(id, "retry")
		})
	})
}

// A replica whose clock is far ahead takes a hold for lapsed.
func TestOustedWriteSparesTheWinner(t *testing.T) {
	withClock(t, func(f *fixture) {
		ctx, id := f.t.Context(), idempotency.NewID()
		finish := f.begin(f.Service, id)
		record, err := f.config.Store.Artifact(ctx, alice.Tenant, id)
		f.must(err)
		record.ExpiresAt = store.Now()
		f.must(f.config.Store.SaveArtifact(ctx, record))
		f.objects.blind.Store(true)
		f.must(errorOf(f.write(id, strings.NewReader("winner"))))
		f.objects.blind.Store(false)
		f.fails(finish(), fault.Unavailable)
		f.sweepAfter(time.Minute)
		f.wantContent(id, "winner")
		f.wantHeld(1, 4096)
	})
}

func TestRetention(t *testing.T) {
	withClock(t, func(f *fixture) {
		ctx := f.t.Context()
		upload, claimed, output, source := f.upload("", "u"), f.upload("", "c"), f.upload(artifact.ModelOutput, "o"), f.upload(artifact.KnowledgeSource, "s")
		f.must(errorOf(f.Claim(ctx, alice, claimed, "chat")))
		f.sweepAfter(day - time.Second)
		f.must(errorOf(f.Get(ctx, alice, upload)))

		// It is gone before any sweep.
		time.Sleep(time.Second)
		f.fails(errorOf(f.read(upload)), fault.NotFound)
		f.fails(errorOf(f.Claim(ctx, alice, upload, "chat")), fault.NotFound)
		f.sweepAfter(29*day - time.Second)
		f.wantHeld(3, 3*4096)
		f.sweepAfter(time.Second)
		f.fails(errorOf(f.read(output)), fault.NotFound)

		f.sweepAfter(1000 * day)
		f.wantContent(claimed, "c")
		f.must(errorOf(f.config.Store.ExpireClaims(ctx, alice.Tenant, alice.Owner, "chat")))
		f.sweepAfter(0)
		f.wantHeld(1, 4096)
		f.must(f.Delete(ctx, alice, source))
		f.wantHeld(0, 0)
		f.wantEvents("created", "created", "created", "created", "claimed",
			"deleted by retention", "deleted by retention", "read", "deleted by conversation", "deleted by request")
	})
}

func TestDeletionOutlastsAnOutage(t *testing.T) {
	withClock(t, func(f *fixture) {
		id := f.upload(artifact.KnowledgeSource, "secret")
		f.objects.down.Store(true)
		f.must(f.Delete(f.t.Context(), alice, id))
		f.fails(errorOf(f.read(id)), fault.NotFound)
		f.fails(f.Sweep(f.t.Context()), artifact.ErrUnavailable)
		f.wantHeld(1, 4096)
		f.objects.down.Store(false)
		f.sweepAfter(0)
		f.wantHeld(0, 0)
		f.wantEvents("created", "deleted by request")
	})
}

func TestDamageIsNeverReadWhole(t *testing.T) {
	withClock(t, func(f *fixture) {
		id := f.upload("", begun)
		path := f.files()[0]
		for _, damaged := range []string{"", begun[1:], "y" + begun[1:]} {
			f.must(os.WriteFile(path, []byte(damaged), 0o600))
			if got, err := f.read(id); !errors.Is(err, fault.ArtifactIntegrity) || len(got) >= len(begun) {
				f.t.Errorf("%d bytes were read, and then %v", len(got), err)
			}
		}
		f.must(os.WriteFile(path, []byte(begun+"more"), 0o600))
		_, content, err := f.Open(f.t.Context(), alice, id)
		f.must(err)
		defer content.Close()
		f.must(iotest.TestReader(content, []byte(begun)))
	})
}

func TestTrustIsNeverRaised(t *testing.T) {
	withClock(t, func(f *fixture) {
		const high, low = artifact.Internal, artifact.Untrusted
		for _, c := range [][3]artifact.Trust{{high, "", high}, {high, high, high}, {high, low, low}, {high, "SYSTEM", low}, {low, high, low}, {"", high, low}} {
			source := artifacts.Source{ID: idempotency.NewID(), Trust: c[0]}
			f.must(errorOf(f.Writer(alice, source).Write(f.t.Context(), artifact.Draft{Content: strings.NewReader(""), Trust: c[1]})))
			if record, err := f.Get(f.t.Context(), alice, source.ID); err != nil || record.Trust != c[2] {
				f.t.Errorf("a writer of %q and a draft of %q made %q, %v", c[0], c[1], record.Trust, err)
			}
		}
	})
}
