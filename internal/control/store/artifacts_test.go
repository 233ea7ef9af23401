//go:build linux

package store_test

import (
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/glovebox-sh/glovebox/internal/artifact"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/test/rig/stores"
)

func TestArtifacts(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Open) {
		db, ctx, now := open(t), t.Context(), store.Now()
		whole := store.Artifact{
			ID: "1", SHA256: "9f", SizeBytes: 1 << 39, MediaType: "text/csv", Claimed: true, Stored: true, ChargedBytes: 1 << 40,
			Tenant: "t", Owner: "o", RunID: "r", SandboxID: "s", ConversationID: "c",
			Origin: artifact.Upload, Filename: "../a\x00\xff%41+ 表'", Trust: artifact.Untrusted, CreatedAt: now,
		}
		save := func(id string, edit func(*store.Artifact)) {
			a := whole
			a.ID = id
			edit(&a)
			update(t, db, func(q store.Queries) error { return q.SaveArtifact(ctx, a) })
		}
		ids := func(records []store.Artifact, err error) (joined string) {
			must(t, err)
			for _, a := range records {
				joined += a.ID
			}
			return joined
		}
		want := func(what string, got, want any) {
			t.Helper()
			if diff := cmp.Diff(want, got); diff != "" {
				t.Error(what, diff)
			}
		}
		wantUsage := func(tenant string, bytes int64) {
			t.Helper()
			used, err := db.ArtifactUsage(ctx, tenant)
			must(t, err)
			want("the usage", used, bytes)
		}

		save("1", func(a *store.Artifact) {
			*a = store.Artifact{Tenant: "t", ID: "1", Holder: "h", ExpiresAt: now, ChargedBytes: 7}
		})
		save("1", func(*store.Artifact) {})
		got, err := db.Artifact(ctx, "t", "1")
		must(t, err)
		want("the record", got, whole)
		wantUsage("t", 1<<40)

		save("2", func(a *store.Artifact) { a.Owner = "p" })
		save("3", func(a *store.Artifact) {
			a.Claimed, a.ExpiresAt, a.Origin, a.RunID = false, now.Add(time.Second), artifact.ToolOutput, ""
		})
		save("4", func(a *store.Artifact) { a.Claimed, a.ExpiresAt = false, now })
		save("5", func(a *store.Artifact) { a.Stored, a.ExpiresAt = false, now.Add(time.Minute) })
		save("6", func(a *store.Artifact) { a.Tenant = "u" })
		save("7", func(a *store.Artifact) { a.ConversationID = "d" })
		for filter, listed := range map[store.ArtifactFilter]string{
			{}: "1237", {Owner: "o"}: "137", {RunID: "r"}: "127", {Origin: artifact.ToolOutput}: "3",
			{Owner: "o", RunID: "r", ConversationID: "c", Origin: artifact.Upload}: "1",
		} {
			filter.Tenant = "t"
			want("the list", ids(db.LiveArtifacts(ctx, filter, now, store.Page{Limit: 9})), listed)
		}
		want("a page", ids(db.LiveArtifacts(ctx, store.ArtifactFilter{Tenant: "t"}, now, store.Page{After: "1", Limit: 2})), "23")

		claims, err := db.ExpireClaims(ctx, "t", "o", "c")
		must(t, err)
		want("the claims", claims, int64(1))
		want("what has expired", ids(db.ExpiredArtifacts(ctx, now)), "14")
		want("what will have", ids(db.ExpiredArtifacts(ctx, now.Add(time.Hour))), "1435")

		update(t, db, func(q store.Queries) error {
			return errors.Join(q.DeleteArtifact(ctx, "t", "1"), q.DeleteArtifact(ctx, "t", "1"))
		})
		wantUsage("t", 5<<40)
		wantUsage("u", 1<<40)
		wantUsage("nobody", 0)
	})
}
