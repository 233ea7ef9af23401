//go:build linux

package server

import (
	"errors"
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/product"
)

func TestIdempotencyKeys(t *testing.T) {
	t.Parallel()
	share(t, serveDev(t, product.Install(t), "").Caller, map[string]func(*testing.T, *product.Caller){
		"commands": testRepeatedCommands, "lost reply": testLostReply, "large result": testRepeatedLargeResult, "conversations": testRepeatsInConversations,
		"creates": testRepeatedCreates, "leases": testRepeatedClaims, "forms": testRepeatedForms,
	})
}

func keyed(c *product.Caller) *product.Caller { return c.With("Idempotency-Key", newName()) }

// race sends a request several times at once.
func race(t *testing.T, c *product.Caller, request string, body any) []product.Reply {
	t.Helper()
	replies, errs := make([]product.Reply, 6), make([]error, 6)
	var racing sync.WaitGroup
	for i := range replies {
		racing.Go(func() { replies[i], errs[i] = c.Try(t.Context(), request, body) })
	}
	racing.Wait()
	must(t, errors.Join(errs...))
	return replies
}

// agreed returns the value that all replies have at a place, and fails the test unless they have a status too.
func agreed(t *testing.T, replies []product.Reply, status int, place string) string {
	t.Helper()
	value := replies[0].Body.Get(place)
	if slices.ContainsFunc(replies, func(r product.Reply) bool { return r.Status != status || r.Body.Get(place) != value }) {
		t.Fatalf("want %d and one %s in %v", status, place, replies)
	}
	return value
}

func testRepeatedCommands(t *testing.T, c *product.Caller) {
	box, once := create(t, c, "default"), keyed(c)
	request, body := "POST "+box+"/commands", object{"shell": "echo x >> n; cat n"}
	// A refusal leaves the key free.
	once.Expect(t, http.StatusUnprocessableEntity, request, object{"shell": 1})
	id := agreed(t, race(t, once, request, body), http.StatusOK, "command_id")
	once.Stream(t, request, body).Until(t, "result").Data.Has(t, "command_id", id, "stdout", "x\n")
	refuse(t, once, http.StatusUnprocessableEntity, "IdempotencyKeyReused", request, object{"shell": "echo y >> n"})
	refuse(t, once, http.StatusUnprocessableEntity, "IdempotencyKeyReused", "POST "+newConversation()+"/commands", body)
	wantFile(t, c, box, "n", "x\n")
	wantList(t, c.Expect(t, http.StatusOK, "GET "+box+"/events?type=command.started", nil).Each("details.command_id"), id)

	c.Expect(t, http.StatusNoContent, "DELETE "+box, nil)
	reply := once.Do(t, request, body)
	reply.Body.Has(t, "command_id", id, "stdout", "x\n")
	if reply.Header.Get("Idempotent-Replayed") != "true" {
		t.Errorf("the repeat has the headers %v", reply.Header)
	}
	if text, result := output(t, once.Stream(t, request, body)); text != "stdout:x\n" || result+"\n" != reply.Body {
		t.Errorf("as events, the repeat got %q and %s", text, result)
	}
}

func testLostReply(t *testing.T, c *product.Caller) {
	box, once := create(t, c, "default"), keyed(c)
	body := hangUpOn(t, once, box, "echo x >> n; "+waitFor("go")+"sleep .3; cat n")
	c.Expect(t, http.StatusOK, "PUT "+file(box, "go"), "")
	once.Expect(t, http.StatusOK, "POST "+box+"/commands", body).Has(t, "exit_code", "0", "stdout", "x\n")
}

// testRepeatedLargeResult has one that is too large to be stored.
func testRepeatedLargeResult(t *testing.T, c *product.Caller) {
	box, once := create(t, c, "default"), keyed(c)
	const script = "echo x >> n; seq 150000; seq 150000 >&2"
	if first := once.Shell(t, box, script); len(first) < 2<<20 || once.Shell(t, box, script) != first {
		t.Errorf("the repeat of a result of %d bytes differs", len(first))
	}
	wantFile(t, c, box, "n", "x\n")
}

func testRepeatsInConversations(t *testing.T, c *product.Caller) {
	conversation, once, body := newConversation(), keyed(c), object{"shell": "echo x >> n"}
	agreed(t, race(t, once, "POST "+conversation+"/execute-command", body), http.StatusOK, "command_id")
	wantFile(t, c, conversation, "n", "x\n")

	// No reply is stored for a stream, and still its repeat must not run in the next sandbox.
	streamed := keyed(c)
	streamed.Stream(t, "POST "+conversation+"/commands", body).Until(t, "result")
	c.Expect(t, http.StatusNoContent, "DELETE "+conversation+"/sandbox", nil)
	for range 2 {
		refuse(t, streamed, http.StatusGone, "SandboxGone", "POST "+conversation+"/commands", body)
	}
	c.Expect(t, http.StatusOK, "GET "+conversation+"/sandbox", nil).Has(t, "state", "ended")
}

func testRepeatedCreates(t *testing.T, c *product.Caller) {
	once, label := keyed(c), newName()
	body, list := object{"labels": object{"test": label}}, "GET /v1/sandboxes?label=test="+label
	id := agreed(t, race(t, once, "POST /v1/sandboxes", body), http.StatusCreated, "id")
	wantList(t, c.Expect(t, http.StatusOK, list, nil).Each("id"), id)
	refuse(t, once, http.StatusUnprocessableEntity, "IdempotencyKeyReused", "POST /v1/sandboxes", nil)

	c.Expect(t, http.StatusNoContent, "DELETE /v1/sandboxes/"+id, nil)
	if reply := once.Do(t, "POST /v1/sandboxes", body); reply.Status != http.StatusCreated || reply.Header.Get("Location") != "/v1/sandboxes/"+id {
		t.Errorf("the repeat got %+v", reply)
	}
	wantList(t, c.Expect(t, http.StatusOK, list, nil).Each("id"))
}

func testRepeatedClaims(t *testing.T, c *product.Caller) {
	once, name := keyed(c), newName()
	lease := "/v1/runs/" + name + "/lease"
	if epoch := agreed(t, race(t, once, "POST "+lease, nil), http.StatusCreated, "lease_epoch"); epoch != "1" {
		t.Errorf("the epoch is %s", epoch)
	}
	first := c.Create(t, object{"run_id": name, "lease_epoch": 1})
	c.Expect(t, http.StatusCreated, "POST "+lease, nil).Has(t, "lease_epoch", "2")
	c.Expect(t, http.StatusOK, "GET "+first, nil).Has(t, "end_reason", "fenced")
	refuse(t, c, http.StatusConflict, "StaleLease", "PUT "+lease, object{"lease_epoch": 1})

	// A late repeat doesn't take the run back, whatever it would accept.
	second := c.Create(t, object{"run_id": name, "lease_epoch": 2})
	for _, accept := range []string{"*/*", "application/json, text/event-stream"} {
		once.With("Accept", accept).Expect(t, http.StatusCreated, "POST "+lease, nil).Has(t, "lease_epoch", "1")
	}
	c.Expect(t, http.StatusNoContent, "DELETE "+lease+"?lease_epoch=2", nil)
	c.Expect(t, http.StatusOK, "GET "+second, nil).Has(t, "end_reason", "lease_released")
}

func testRepeatedForms(t *testing.T, c *product.Caller) {
	box, once := create(t, c, "default"), keyed(c)
	first := postForm(t, once, http.StatusOK, box+"/files?path=d/", "a", "1", "b\xff", "2")
	c.Shell(t, box, "echo edited > d/a")
	// Each of these forms has another boundary.
	if again := postForm(t, once, http.StatusOK, box+"/files?path=d/", "a", "1", "b\xff", "2"); again != first {
		t.Errorf("got %s, want %s", again, first)
	}
	for _, other := range [][]string{{"a", "1", "b\xff", "3"}, {"a", "1", "b\xfe", "2"}, {"a", "1"}, {"a", "1", "b\xff", "2", "c", ""}} {
		postForm(t, once, http.StatusUnprocessableEntity, box+"/files?path=d/", other...).Has(t, "error.code", "IdempotencyKeyReused")
	}
	wantFile(t, c, box, "d/a", "edited\n")
}
