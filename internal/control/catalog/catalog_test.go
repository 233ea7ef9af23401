//go:build linux

package catalog

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/stores"
)

func TestCatalog(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Open) {
		for name, test := range map[string]func(*testing.T, *store.Store){
			"built-ins follow the settings":       testBuiltIns,
			"a tenant shadows a built-in":         testShadowing,
			"revisions are numbered once":         testNumbering,
			"a named revision stays":              testDeletion,
			"ETags never recur":                   testETags,
			"tenants and scopes":                  testIsolation,
			"lists come in pages":                 testPages,
			"a tenant's storage is capped":        testCaps,
			"the example applies":                 testApplyExample,
			"a mistake applies nothing":           testApplyMistakes,
			"replicas start at once":              testRacingStarts,
			"racing publications":                 testRacingPublications,
			"racing updates have one winner":      testRacingUpdates,
			"a deletion races with a new pinning": testRacingDeletion,
		} {
			t.Run(name, func(t *testing.T) { test(t, open(t)) })
		}
	})
}

func testBuiltIns(t *testing.T, db *store.Store) {
	c := start(t, db, "")
	for id, want := range map[string]string{"default": "false ephemeral", "interactive": "true ephemeral", "assistant": "true dedicated"} {
		r := resolve(t, c, ada, id)
		assertEqual(t, fmt.Sprint(r.Policy.Process.Background, " ", r.Class.Workspace), want)
		assertEqual(t, r.Class.Limits, config.Default().Limits)
		assertEqual(t, r.Egress, egress.Policy{Mode: egress.Deny})
		assertEqual(t, fmt.Sprint(r.IdleTimeout, r.MaximumLifetime, r.Class.BuiltIn, r.Policy.BuiltIn, r.Policy.Environment.AllowCaller), "15m 24h true true true")
	}
	apply(t, c, "{kind: Configuration, name: pinned, class: default, policy: default}")
	seeded := eventTypes(t, db, "")
	start(t, db, "")
	assertEqual(t, eventTypes(t, db, ""), seeded)

	c = start(t, db, "image: base\nidle_timeout: 1h\nlimits: {lifetime_seconds: 7200}")
	r := resolve(t, c, ada, "default")
	assertEqual(t, fmt.Sprint(r.Class.Revision, r.Policy.Revision, r.IdleTimeout, r.MaximumLifetime), "2 1 1h 2h")
	assertEqual(t, r.Class.ImageDigest, baseDigest)
	assertEqual(t, resolve(t, c, ada, "pinned").Class.ImageDigest, sandbox.HostImage)

	for text, want := range map[string]string{
		"\nimage: own": `s.yaml:2: image is refused: there is no image "own"`,
		"deployment_mode: production\n\nimage: host": `s.yaml:3: image is refused: deployment_mode is "production"`,
	} {
		if _, err := Open(t.Context(), db, loadSettings(t, text), fixedImages{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func testShadowing(t *testing.T, db *store.Store) {
	c, ctx := start(t, db, ""), t.Context()
	assertFault(t, c.DeleteConfiguration(ctx, ada, "default", nil), fault.Conflict)
	assertFault(t, c.Policies().Delete(ctx, ada, "assistant@1"), fault.Conflict)
	builtIn, err := c.Configuration(ctx, ada, "default")
	check(t, err)
	spec := ConfigurationSpec{ID: "default", Class: "assistant", Policy: "default"}
	for _, shadow := range []func() (Configuration, error){
		func() (Configuration, error) { return c.CreateConfiguration(ctx, ada, "", spec) },
		func() (Configuration, error) {
			return c.UpdateConfiguration(ctx, ada, "default", IfMatch{builtIn.ETag}, spec)
		},
	} {
		own, err := shadow()
		check(t, err)
		assertEqual(t, own.BuiltIn, false)
		assertEqual(t, resolve(t, c, ada, "default").Class.Workspace, Dedicated)
		assertEqual(t, resolve(t, c, bob, "default").Class.Workspace, Ephemeral)
		listed, err := c.Configurations(ctx, ada, store.Page{After: "assistant", Limit: 2})
		check(t, err)
		assertEqual(t, listed[0], own)
		assertEqual(t, listed[1].ID, "interactive")
		check(t, c.DeleteConfiguration(ctx, ada, "default", nil))
		back, err := c.Configuration(ctx, ada, "default")
		check(t, err)
		assertEqual(t, back, builtIn)
	}
}

func testNumbering(t *testing.T, db *store.Store) {
	classes := start(t, db, "").Classes()
	publish := func(pids int64, want string) {
		t.Helper()
		class, outcome, err := classes.Publish(t.Context(), ada, ClassSpec{Name: "a", Limits: LimitsSpec{PIDsMax: &pids}})
		check(t, err)
		assertEqual(t, class.Reference()+" "+string(outcome), want)
		stored, err := classes.Get(t.Context(), ada, "a")
		check(t, err)
		assertEqual(t, stored, class)
	}
	publish(10, "a@1 created")
	publish(10, "a@1 unchanged")
	publish(20, "a@2 updated")
	publish(10, "a@3 updated")
	check(t, classes.Delete(t.Context(), ada, "a@3"))
	publish(10, "a@4 updated")
	check(t, classes.Delete(t.Context(), ada, "a"))
	publish(10, "a@5 created")
	const published, deleted = "class.published", "class.deleted"
	assertEqual(t, eventTypes(t, db, ada.Tenant), []string{published, published, published, deleted, published, deleted, published})
}

func testDeletion(t *testing.T, db *store.Store) {
	c, ctx := start(t, db, ""), t.Context()
	apply(t, c, "{kind: Class, name: a, image: own}\n---\n{kind: Policy, name: a}\n---\n{kind: Configuration, name: a, class: a, policy: a}")
	apply(t, c, "{kind: Class, name: a, image: own, workspace: shared}")
	assertFault(t, c.Classes().Delete(ctx, ada, "a@1"), fault.Conflict)
	assertFault(t, c.Classes().Delete(ctx, ada, "a"), fault.Conflict)
	assertFault(t, c.Policies().Delete(ctx, ada, "a"), fault.Conflict)
	for _, kind := range []store.Kind{store.Classes, store.Policies} {
		if _, err := db.DeleteRevisions(ctx, kind, store.RevisionKey{Tenant: ada.Tenant, Name: "a"}); err == nil {
			t.Errorf("no foreign key keeps a %s", kind)
		}
	}
	for tenant, want := range map[string][]string{ada.Tenant: {"a@1", "a@2"}, bob.Tenant: nil} {
		users, err := db.ClassesWithImage(ctx, tenant, ownDigest)
		check(t, err)
		assertEqual(t, users, want)
	}
	check(t, c.Classes().Delete(ctx, ada, "a@2"))
	check(t, c.DeleteConfiguration(ctx, ada, "a", nil))
	check(t, c.Classes().Delete(ctx, ada, "a"))
	assertFault(t, c.Classes().Delete(ctx, ada, "a"), fault.NotFound)
}

func testETags(t *testing.T, db *store.Store) {
	c, ctx := start(t, db, ""), t.Context()
	spec := ConfigurationSpec{ID: "a", Class: "default", Policy: "default"}
	seen := map[string]bool{}
	for _, operation := range []string{"first", "second"} {
		created, err := c.CreateConfiguration(ctx, ada, operation, spec)
		check(t, err)
		repeated, err := c.CreateConfiguration(ctx, ada, operation, spec)
		check(t, err)
		assertEqual(t, repeated, created)
		assertFault(t, errorOf(c.CreateConfiguration(ctx, ada, "another", spec)), fault.Conflict)
		assertFault(t, errorOf(c.UpdateConfiguration(ctx, ada, "a", nil, spec)), fault.PreconditionRequired)
		updated, err := c.UpdateConfiguration(ctx, ada, "a", IfMatch{created.ETag}, spec)
		check(t, err)
		assertFault(t, c.DeleteConfiguration(ctx, ada, "a", IfMatch{created.ETag}), fault.PreconditionFailed)
		check(t, c.DeleteConfiguration(ctx, ada, "a", IfMatch{updated.ETag}))
		seen[created.ETag], seen[updated.ETag] = true, true
	}
	assertEqual(t, len(seen), 4)
	assertEqual(t, strings.Join(eventTypes(t, db, ada.Tenant)[3:], " "), "configuration.created configuration.updated configuration.deleted")
}

func testIsolation(t *testing.T, db *store.Store) {
	c, ctx := start(t, db, ""), t.Context()
	const file = "{kind: Class, name: a}\n---\n{kind: Policy, name: a}\n---\n{kind: Configuration, name: a, class: a, policy: a}"
	apply(t, c, file)
	spec := ConfigurationSpec{ID: "a", Class: "a", Policy: "a"}
	reads := func(caller auth.Principal) []error {
		return []error{errorOf(c.Classes().Get(ctx, caller, "a")), errorOf(c.Policies().Get(ctx, caller, "a@1")), errorOf(c.Configuration(ctx, caller, "a"))}
	}
	changes := func(caller auth.Principal) []error {
		return []error{
			c.Classes().Delete(ctx, caller, "a"), c.Policies().Delete(ctx, caller, "a@1"), c.DeleteConfiguration(ctx, caller, "a", nil),
			errorOf(c.UpdateConfiguration(ctx, caller, "a", IfMatch{"*"}, spec)),
		}
	}
	for _, err := range append(append(reads(bob), changes(bob)...), errorOf(c.Resolve(ctx, bob.Tenant, "a"))) {
		assertFault(t, err, fault.NotFound)
	}
	assertFault(t, errorOf(c.CreateConfiguration(ctx, bob, "", spec)), fault.Invalid)
	assertFault(t, publishError(c.Classes().Publish(ctx, bob, ClassSpec{Name: "b", Image: "own"})), fault.Invalid)

	writer := auth.Principal{Tenant: ada.Tenant, Scopes: []auth.Scope{auth.CatalogWrite}}
	page := store.Page{Limit: 10}
	for _, err := range append(reads(writer), errorOf(c.Classes().List(ctx, writer, "", page)), errorOf(c.Configurations(ctx, writer, page))) {
		assertFault(t, err, fault.Forbidden)
	}
	for _, caller := range []auth.Principal{{Tenant: ada.Tenant, Scopes: auth.DefaultScopes()}, {Scopes: auth.Scopes()}} {
		for _, err := range append(changes(caller),
			publishError(c.Policies().Publish(ctx, caller, PolicySpec{Name: "default"})),
			errorOf(c.CreateConfiguration(ctx, caller, "", spec)),
			errorOf(c.Apply(ctx, caller, File{"a.yaml", []byte(file)}, true)),
		) {
			assertFault(t, err, fault.Forbidden)
		}
	}
}

func testPages(t *testing.T, db *store.Store) {
	c := start(t, db, "")
	apply(t, c, "{kind: Policy, name: b}\n---\n{kind: Policy, name: z}")
	apply(t, c, "{kind: Policy, name: b, process: {background: true}}")
	check(t, publishError(c.Policies().Publish(t.Context(), bob, PolicySpec{Name: "c"})))
	for after, want := range map[string]string{"": "assistant@1 b@1 ", "b@1": "b@2 default@1 ", "interactive@1": "z@1 ", "z@1": ""} {
		policies, err := c.Policies().List(t.Context(), ada, "", store.Page{After: after, Limit: 2})
		check(t, err)
		var got strings.Builder
		for _, policy := range policies {
			got.WriteString(policy.Reference() + " ")
		}
		assertEqual(t, got.String(), want)
	}
}

func testCaps(t *testing.T, db *store.Store) {
	c, ctx := start(t, db, ""), t.Context()
	check(t, db.Update(ctx, "fill", func(q store.Queries) (err error) {
		builtIn := store.RevisionKey{Name: "default", Number: 1}
		for i := 1; i < maxRevisions && err == nil; i++ {
			_, err = q.AddRevision(ctx, store.Classes, store.Revision{Tenant: ada.Tenant, Name: "filler"})
		}
		for i := 1; i < maxConfigurations && err == nil; i++ {
			err = q.PutConfiguration(ctx, store.Configuration{Tenant: ada.Tenant, ID: fmt.Sprint(i), Class: builtIn, Policy: builtIn})
		}
		return err
	}))
	for _, format := range []string{"{kind: Class, name: %s}", "{kind: Configuration, name: %s, class: default, policy: default}"} {
		apply(t, c, fmt.Sprintf(format, "last"))
		apply(t, c, fmt.Sprintf(format, "last"))
		over := File{"a.yaml", fmt.Appendf(nil, format, "over")}
		assertFault(t, errorOf(c.Apply(ctx, ada, over, false)), fault.QuotaExceeded)
		check(t, errorOf(c.Apply(ctx, bob, over, false)))
	}
	check(t, c.Classes().Delete(ctx, ada, "filler"))
	assertEqual(t, apply(t, c, "{kind: Class, name: over}")[0].Revision, 1)
	revisions, names, err := db.CountRevisions(ctx, store.Classes, ada.Tenant)
	check(t, err)
	assertEqual(t, [2]int{revisions, names}, [2]int{2, 3})
}

func TestDeletedNamesAreCapped(t *testing.T) {
	db, ctx := stores.SQLite(t), t.Context()
	policies := start(t, db, "").Policies()
	check(t, db.Update(ctx, "fill", func(q store.Queries) (err error) {
		for i := 0; i < maxNames && err == nil; i++ {
			key := store.RevisionKey{Tenant: ada.Tenant, Name: fmt.Sprint(i)}
			err = errors.Join(errorOf(q.AddRevision(ctx, store.Policies, store.Revision{RevisionKey: key})), errorOf(q.DeleteRevisions(ctx, store.Policies, key)))
		}
		return err
	}))
	assertFault(t, publishError(policies.Publish(ctx, ada, PolicySpec{Name: "new"})), fault.QuotaExceeded)
	check(t, publishError(policies.Publish(ctx, ada, PolicySpec{Name: "0"})))
}

func testRacingStarts(t *testing.T, db *store.Store) {
	for revision, text := range []string{"", "image: base\non_quota: error"} {
		settings := loadSettings(t, text)
		check(t, errors.Join(race(6, func(int) error { return errorOf(Open(t.Context(), db, settings, fixedImages{})) })...))
		r := resolve(t, start(t, db, text), ada, "assistant")
		assertEqual(t, [2]int64{r.Class.Revision, r.Policy.Revision}, [2]int64{int64(revision + 1), int64(revision + 1)})
	}
}

func testRacingPublications(t *testing.T, db *store.Store) {
	c := start(t, db, "")
	check(t, errors.Join(race(16, func(i int) error {
		return errors.Join(
			publishError(c.Classes().Publish(t.Context(), ada, ClassSpec{Name: "same"})),
			publishError(c.Classes().Publish(t.Context(), ada, ClassSpec{Name: "different", Limits: LimitsSpec{PIDsMax: new(int64(i + 1))}})))
	})...))
	for name, want := range map[string]int{"same": 1, "different": 16} {
		classes, err := c.Classes().List(t.Context(), ada, name, store.Page{Limit: 100})
		check(t, err)
		assertEqual(t, len(classes), want)
		assertEqual(t, classes[len(classes)-1].Revision, int64(want))
	}
}

func testRacingUpdates(t *testing.T, db *store.Store) {
	c := start(t, db, "")
	// The first round shadows the built-in, and the second changes the shadow.
	for range 2 {
		current, err := c.Configuration(t.Context(), ada, "default")
		check(t, err)
		idle := func(i int) sandbox.Duration { return sandbox.Duration(time.Duration(i+1) * time.Minute) }
		var winners []sandbox.Duration
		for i, err := range race(8, func(i int) error {
			return errorOf(c.UpdateConfiguration(t.Context(), ada, "default", IfMatch{current.ETag}, ConfigurationSpec{Class: "default", Policy: "default", IdleTimeout: new(idle(i))}))
		}) {
			if err == nil {
				winners = append(winners, idle(i))
			} else {
				assertFault(t, err, fault.PreconditionFailed)
			}
		}
		assertEqual(t, winners, []sandbox.Duration{resolve(t, c, ada, "default").IdleTimeout})
	}
}

func testRacingDeletion(t *testing.T, db *store.Store) {
	one, other := start(t, db, ""), start(t, db, "")
	for round := range 30 {
		name := fmt.Sprint("n", round)
		apply(t, one, "{kind: Class, name: "+name+"}")
		errs := race(2, func(i int) error {
			if i == round%2 {
				return one.Classes().Delete(t.Context(), ada, name+"@1")
			}
			return errorOf(other.CreateConfiguration(t.Context(), ada, "", ConfigurationSpec{ID: name, Class: name + "@1", Policy: "default"}))
		})
		if deletion, creation := errs[round%2], errs[1-round%2]; creation == nil {
			assertFault(t, deletion, fault.Conflict)
			assertEqual(t, resolve(t, one, ada, name).Class.Name, name)
		} else {
			check(t, deletion)
			assertFault(t, creation, fault.Invalid)
			assertFault(t, errorOf(one.Configuration(t.Context(), ada, name)), fault.NotFound)
		}
	}
}

func BenchmarkResolve(b *testing.B) {
	c := start(b, stores.SQLite(b), operatorSettings+"network: {access: allow}")
	for b.Loop() {
		resolve(b, c, ada, "default")
	}
}
