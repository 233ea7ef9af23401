//go:build linux

package cluster

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/product"
)

func (c *tenant) newOwner(t *testing.T, name string) *product.Caller {
	return c.Replicas[0].NewKey(t, c.name, "--owner", name)
}

// wantExactlyTen has owners race for 50 sandboxes, each through both replicas.
func (c *tenant) wantExactlyTen(t *testing.T, quota string, owners ...*product.Caller) {
	t.Helper()
	var created []string
	for _, reply := range race(t, 50, func(i int) call {
		return call{owners[i/2%len(owners)].Via(c.Replicas[i%2]), "POST /v1/sandboxes", "{}"}
	}) {
		if reply.Status == http.StatusCreated {
			created = append(created, reply.Body.Get("id"))
		} else if reply.Status != http.StatusTooManyRequests || reply.Body.Get("error.details.quota") != quota {
			t.Errorf("a create got %d: %s", reply.Status, reply.Body)
		}
	}
	slices.Sort(created)
	live, running := c.live(t), slices.Sorted(slices.Values(append(c.onNode(t, 0), c.onNode(t, 1)...)))
	if len(created) != 10 || !slices.Equal(live, created) || !slices.Equal(running, created) {
		t.Fatalf("want the same 10; created %d, recorded %d, running %d:\n%q\n%q\n%q", len(created), len(live), len(running), created, live, running)
	}
}

func testTenantQuota(t *testing.T, c *tenant) {
	defer c.configure(t, "quota: {sandboxes_per_tenant: 10}")()
	c.wantExactlyTen(t, "sandboxes_per_tenant", c.newOwner(t, "ann"), c.newOwner(t, "bo"), c.newOwner(t, "cy"))
	stranger := c.Replicas[1].NewKey(t, "stranger")
	stranger.Expect(t, http.StatusNoContent, "DELETE "+stranger.Create(t, "{}"), nil)
}

func testOwnerQuota(t *testing.T, c *tenant) {
	defer c.configure(t, "quota: {sandboxes_per_owner: 10}")()
	c.wantExactlyTen(t, "sandboxes_per_owner", c.newOwner(t, "ann"))
	c.newOwner(t, "bo").Create(t, "{}")
}

// testDanglingNames goes on until each side has often won, for a class and a
// policy, and for a configuration that is new or changed.
func testDanglingNames(t *testing.T, c *tenant) {
	const rounds, wins = 200, 10
	var taken, deleted int
	for round := 0; round < rounds || min(taken, deleted) < wins; round++ {
		if round == 10*rounds {
			t.Fatalf("it is no race: the configuration won %d times, and the deletion %d", taken, deleted)
		}
		field, collection := "class", "/v1/classes"
		if round/2%2 == 0 {
			field, collection = "policy", "/v1/policies"
		}
		name := fmt.Sprint("raced@", c.a.Expect(t, http.StatusCreated, "POST "+collection, `{"name": "raced"}`).Get("revision"))
		spec := map[string]string{"id": "taker", "class": "default", "policy": "default"}
		take := call{c.via(round), "POST /v1/configurations", spec}
		if round/4%2 == 0 {
			c.a.Expect(t, http.StatusCreated, take.request, spec)
			take.caller, take.request = take.caller.With("If-Match", "*"), "PUT /v1/configurations/taker"
		}
		spec[field] = name
		revision := collection + "/" + name
		replies := race(t, 2, func(i int) call { return []call{take, {c.via(round + 1), "DELETE " + revision, nil}}[i] })

		named := c.b.Do(t, "GET /v1/configurations/taker", nil).Body.Get(field) == name
		exists := c.b.Do(t, "GET "+revision, nil).Status == http.StatusOK
		switch taking, deleting := replies[0].Status, replies[1].Status; {
		case named && exists && taking/100 == 2 && deleting == http.StatusConflict:
			taken++
		case !named && !exists && taking == http.StatusUnprocessableEntity && deleting == http.StatusNoContent:
			deleted++
		default:
			t.Fatalf("%s is named: %t; it exists: %t; the replies were %d %s and %d %s", revision, named, exists, taking, replies[0].Body, deleting, replies[1].Body)
		}
		c.a.Do(t, "DELETE /v1/configurations/taker", nil)
		c.a.Do(t, "DELETE "+revision, nil)
	}
}

// wantOne fails unless all replies have a status, and the same value at a place.
func wantOne(t *testing.T, replies []product.Reply, status int, place string) string {
	t.Helper()
	first := replies[0].Body.Get(place)
	for _, reply := range replies {
		if reply.Status != status || reply.Body.Get(place) != first {
			t.Fatalf("want %d with the %s %s; got %d: %s", status, place, first, reply.Status, reply.Body)
		}
	}
	return first
}

func testOneKeyRunsOnce(t *testing.T, c *tenant) {
	repeat := func(key, request string, body any) []product.Reply {
		return race(t, 6, func(i int) call { return call{c.via(i).With("Idempotency-Key", key), request, body} })
	}
	id := wantOne(t, repeat("create", "POST /v1/sandboxes", "{}"), http.StatusCreated, "id")
	if live := c.live(t); !slices.Equal(live, []string{id}) {
		t.Errorf("one key made %q", live)
	}
	for _, box := range []string{"/v1/sandboxes/" + id, "/v1/conversations/new"} {
		for round := range 3 {
			wantOne(t, repeat(fmt.Sprint(box, round), "POST "+box+"/commands", shell(fmt.Sprint("echo ", round, " >> log"))), http.StatusOK, "command_id")
		}
		if log := c.b.Expect(t, http.StatusOK, "GET "+box+"/files?path=log", nil); log != "0\n1\n2\n" {
			t.Errorf("three keys wrote %q in %s", log, box)
		}
		for _, event := range []string{"command.started", "command.finished"} {
			if ids := c.a.Expect(t, http.StatusOK, "GET "+box+"/events?type="+event, nil).Each("id"); len(ids) != 3 {
				t.Errorf("three commands left %d of %s", len(ids), event)
			}
		}
	}
	if epoch := wantOne(t, repeat("claim", "POST /v1/runs/job/lease", "{}"), http.StatusCreated, "lease_epoch"); epoch != "1" {
		t.Errorf("one key raised the epoch to %s", epoch)
	}
}

func testRacingFirstUses(t *testing.T, c *tenant) {
	for round := range 4 {
		conversation := fmt.Sprint("/v1/conversations/chat-", round)
		first := map[string]string{"shell": "printf x >> log", "configuration_id": []string{"default", "assistant"}[round%2]}
		id := wantOne(t, race(t, 8, func(i int) call { return call{c.via(i), "POST " + conversation + "/execute-command", first} }), http.StatusOK, "sandbox_id")
		c.a.Shell(t, conversation, "cat log").Has(t, "stdout", "xxxxxxxx")
		erased := product.Eventually(func() bool { return len(c.Volumes()) == round%2 })
		if running := append(c.onNode(t, 0), c.onNode(t, 1)...); !slices.Equal(running, []string{id}) || !erased {
			t.Errorf("the nodes have %q and %q", running, c.Volumes())
		}
		c.b.Expect(t, http.StatusNoContent, "DELETE "+conversation, nil)
	}
}
