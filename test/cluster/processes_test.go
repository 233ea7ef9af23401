//go:build linux

package cluster

import (
	"net/http"
	"testing"
)

func testProcessAcrossReplicas(t *testing.T, c *tenant) {
	box, first := c.a.Create(t, `{"configuration_id": "interactive"}`), c.Replicas[0]
	process := box + "/processes/" + c.a.Expect(t, http.StatusCreated, "POST "+box+"/processes", `{"command": ["cat"], "stdin": true}`).Get("process_id")
	original := c.a.Stream(t, "GET "+process+"/events", nil)
	// The second is a repeat, through the other replica.
	for i := range 2 {
		c.via(i).With("Idempotency-Key", "one").Expect(t, http.StatusOK, "POST "+process+"/input", `{"text": "one\n"}`)
	}
	seen := original.Until(t, "stdout")

	first.Kill()
	defer first.Start(t)
	c.b.Expect(t, http.StatusOK, "GET "+box+"/processes", nil).Has(t, "items.0.state", "running")
	c.b.Expect(t, http.StatusOK, "POST "+process+"/input", `{"text": "two\n"}`)
	resumed := c.b.Stream(t, "GET "+process+"/events?after="+seen.ID, nil)
	resumed.Until(t, "stdout").Data.Has(t, "text", "two\n")
	c.b.Expect(t, http.StatusNoContent, "DELETE "+process, nil)
	resumed.Until(t, "result").Data.Has(t, "killed_by", "CANCELLED", "output_bytes", "8")
}
