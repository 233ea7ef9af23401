//go:build linux

package server

import (
	"io"
	"net/http"
	"path"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/product"
)

func TestLifetimes(t *testing.T) {
	t.Parallel()
	c := serveDev(t, product.Install(t), "").Caller
	for name, test := range map[string]func(*testing.T, *product.Caller){
		"idle": testIdle, "maximum": testMaximumLifetime, "deleted configuration": testDeletedConfiguration,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, c)
		})
	}
}

// edit replaces the times of a configuration that [configure] made.
func edit(t *testing.T, c *product.Caller, name string, times object) {
	t.Helper()
	times["class"], times["policy"] = name, name
	c.With("If-Match", "*").Expect(t, http.StatusOK, "PUT /v1/configurations/"+name, times)
}

func testIdle(t *testing.T, c *product.Caller) {
	name := configure(t, c, "", "", "")
	busy, uploading, idle := create(t, c, name), create(t, c, name), create(t, c, name)
	stream, _ := begin(t, c, busy, waitFor("go"))
	upload := dial(t, c, "PUT "+file(uploading, "f"), 2<<20)
	_, err := io.CopyN(upload, spaces{}, 1<<20)
	must(t, err)
	// It is used last, so the others have had longer to be taken for idle.
	c.Shell(t, idle, "sleep 1")
	edit(t, c, name, object{"idle_timeout": "1s"})
	await(t, c, idle, "state", "ended").Has(t, "end_reason", "idle")
	refuse(t, c, http.StatusGone, "SandboxGone", "POST "+idle+"/commands", object{"shell": "true"}).Has(t, "details.end_reason", "idle")

	_, err = io.CopyN(upload, spaces{}, 1<<20)
	must(t, err)
	await(t, c, uploading+"/events?type=file.written", "items.0.details.size_bytes", "2097152")
	c.Expect(t, http.StatusOK, "PUT "+file(busy, "go"), "")
	stream.Until(t, "result").Data.Has(t, "exit_code", "0")
	await(t, c, busy, "end_reason", "idle")
}

func testMaximumLifetime(t *testing.T, c *product.Caller) {
	name := configure(t, c, "", "", "")
	box := create(t, c, name)
	stream, _ := begin(t, c, box, "sleep 300")
	edit(t, c, name, object{"maximum_lifetime": "1s"})
	stream.Until(t, "result").Data.Has(t, "killed_by", "EXPIRED", "stdout", "begun\n", "timed_out", "false")
	c.Expect(t, http.StatusOK, "GET "+box, nil).Has(t, "end_reason", "expired")
}

func testDeletedConfiguration(t *testing.T, c *product.Caller) {
	name := configure(t, c, "", "", "idle_timeout: 5s")
	box := create(t, c, name)
	edit(t, c, name, object{"idle_timeout": "1h"})
	c.Expect(t, http.StatusOK, "GET "+box, nil).Has(t, "idle_timeout", "1h", "resolved_configuration.idle_timeout", "5s")
	for _, kind := range []string{"configurations", "classes", "policies"} {
		c.Expect(t, http.StatusNoContent, "DELETE /v1/"+kind+"/"+name, nil)
	}
	c.Shell(t, box, "true").Has(t, "exit_code", "0")
	await(t, c, box, "end_reason", "idle").Has(t, "idle_timeout", "5s")
}

func TestQuota(t *testing.T) {
	t.Parallel()
	c := serveDev(t, product.Install(t), "quota: {sandboxes_per_tenant: 3, sandboxes_per_owner: 2}").Caller
	ann, bob := c.With("X-User-Identity", "ann"), c.With("X-User-Identity", "bob")
	var made []string
	for _, reply := range race(t, ann, "POST /v1/sandboxes", nil) {
		if reply.Status == http.StatusCreated {
			made = append(made, reply.Header.Get("Location"))
		} else if reply.Status != http.StatusTooManyRequests || reply.Header.Get("Retry-After") == "" || reply.Body.Get("error.details.quota") != "sandboxes_per_owner" {
			t.Errorf("got %+v", reply)
		}
	}
	if len(made) != 2 {
		t.Fatalf("a quota of 2 let through %q", made)
	}
	first := bob.Create(t, nil)
	conversation, retrying := newConversation(), keyed(bob)
	refuse(t, retrying, http.StatusTooManyRequests, "QuotaExceeded", "POST "+conversation+"/commands", object{"shell": "true"}).Has(t, "details.quota", "sandboxes_per_tenant")
	ann.Expect(t, http.StatusNoContent, "DELETE "+made[0], nil)
	result := retrying.Shell(t, conversation, "true")
	result.Has(t, "exit_code", "0", "reset", "<missing>")
	wantList(t, bob.Expect(t, http.StatusOK, "GET /v1/sandboxes", nil).Each("id"), path.Base(first), result.Get("sandbox_id"))
}
