//go:build linux

package cluster

import (
	"bytes"
	"net/http"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/product"
)

// awaitFile waits for a file, which its test uploads.
func awaitFile(name string) string { return "until [ -e " + name + " ]; do sleep 0.05; done; " }

func testCommandAcrossReplicas(t *testing.T, c *tenant) {
	box := c.a.Create(t, "{}")
	original := c.a.Stream(t, "POST "+box+"/commands", shell("echo one; "+awaitFile("go")+"echo two; sleep 200"))
	command := box + "/commands/" + original.Until(t, "started").Data.Get("command_id")
	seen := original.Until(t, "stdout")

	c.b.Expect(t, http.StatusOK, "GET "+command, nil).Has(t, "state", "running")
	c.b.Stream(t, "GET "+command+"/events", nil).Until(t, "stdout").Data.Has(t, "text", "one\n")
	resumed := c.b.Stream(t, "GET "+command+"/events?after="+seen.ID, nil)
	c.b.Expect(t, http.StatusOK, "PUT "+box+"/files?path=go", "")
	resumed.Until(t, "stdout").Data.Has(t, "text", "two\n")

	for _, result := range []product.Document{
		c.b.Expect(t, http.StatusOK, "POST "+command+"/cancel", "{}"),
		original.Until(t, "result").Data,
		resumed.Until(t, "result").Data,
		c.a.Expect(t, http.StatusOK, "GET "+command, nil),
	} {
		result.Has(t, "killed_by", "CANCELLED", "stdout", "one\ntwo\n")
	}
}

func testCommandOutlivesReplica(t *testing.T, c *tenant) {
	dying := c.Replicas[0]
	for signal, end := range map[string]func(){"SIGTERM": func() { must(t, dying.Stop()) }, "SIGKILL": dying.Kill} {
		script := shell("echo ran >> log; echo begun; " + awaitFile("go") + "cat log")
		plainBox, keyedBox := c.a.Create(t, "{}"), c.a.Create(t, "{}")
		plain := c.a.Stream(t, "POST "+plainBox+"/commands", script)
		id := plain.Until(t, "started").Data.Get("command_id")
		plain.Until(t, "stdout")
		c.a.With("Idempotency-Key", signal).Stream(t, "POST "+keyedBox+"/commands", script).Until(t, "stdout")

		end()
		if signal == "SIGTERM" {
			plain.Until(t, "error").Data.Has(t, "error.code", "ServiceUnavailable", "error.details.command_id", id)
		}
		for box, resumed := range map[string]*product.Stream{
			plainBox: c.b.Stream(t, "GET "+plainBox+"/commands/"+id+"/events", nil),
			keyedBox: c.b.With("Idempotency-Key", signal).Stream(t, "POST "+keyedBox+"/commands", script),
		} {
			c.b.Expect(t, http.StatusOK, "PUT "+box+"/files?path=go", "")
			resumed.Until(t, "result").Data.Has(t, "exit_code", "0", "stdout", "begun\nran\n")
			c.b.Expect(t, http.StatusOK, "GET "+box+"/events?type=command.finished", nil).Has(t, "items.0.details.exit_code", "0", "items.1", "<missing>")
		}
		dying.Start(t)
	}
}

func testImageAcrossReplicas(t *testing.T, c *tenant) {
	c.a.Expect(t, http.StatusCreated, "POST /v1/images/imports?name=own", bytes.NewReader(smallImage(t, c.name)))
	request := c.addConfiguration(t, "imported", map[string]string{"image": "own"})
	c.Replicas[0].Kill()
	defer c.Replicas[0].Start(t)
	// The import has put it on one node. The other can get it only from the database.
	c.untilBothNodes(t, func() string {
		box := c.b.Create(t, request)
		c.b.Shell(t, box, "cat /mark").Has(t, "stdout", c.name)
		return box
	})
}

func testDatabaseOutage(t *testing.T, c *tenant) {
	box := c.a.Create(t, "{}")
	running := c.a.Stream(t, "POST "+box+"/commands", shell("echo begun; "+awaitFile("go")+"echo done"))
	running.Until(t, "stdout")

	func() {
		c.Database.Stop()
		defer c.Database.Resume(t)
		for _, caller := range []*product.Caller{c.a, c.b} {
			caller.Expect(t, http.StatusOK, "GET /health/live", nil)
			caller.Expect(t, http.StatusServiceUnavailable, "GET /health/ready", nil)
			caller.Expect(t, http.StatusServiceUnavailable, "GET "+box, nil).Has(t, "error.code", "ServiceUnavailable")
			caller.Expect(t, http.StatusServiceUnavailable, "POST /v1/sandboxes", "{}")
			caller.Expect(t, http.StatusServiceUnavailable, "POST "+box+"/commands", shell("touch refused"))
		}
	}()

	for _, caller := range []*product.Caller{c.a, c.b} {
		eventually(t, "a replica is ready", func() bool { return caller.Do(t, "GET /health/ready", nil).Status == http.StatusOK })
		caller.Expect(t, http.StatusOK, "PUT "+box+"/files?path=go", "")
		caller.Shell(t, box, "ls").Has(t, "stdout", "go\n")
		caller.Create(t, "{}")
	}
	running.Until(t, "result").Data.Has(t, "stdout", "begun\ndone\n")
}
