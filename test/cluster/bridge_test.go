//go:build linux

package cluster

import (
	"net/http"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/cluster"
)

// It has a cluster of its own, as it needs the host image's Python.
func TestABridgeOutlivesItsReplica(t *testing.T) {
	c := cluster.Start(t, "", "")
	a, b := c.Replicas[0], c.Replicas[1]
	box := a.Create(t, "{}")
	first := a.Stream(t, "POST "+box+"/commands", `{"bridge": {"tools": [{"name": "look"}, {"name": "send", "requires_approval": true}]},
		"python": "import glovebox as g\nfor i in range(20): g.write_text('f', str(i))\nprint(g.call('look'), g.call('send'), g.read_text('f'))"}`)
	command := box + "/commands/" + first.Until(t, "started").Data.Get("command_id")
	// Both replicas serve the first calls at once.
	second := b.Stream(t, "GET "+command+"/events", nil)
	b.Expect(t, http.StatusNoContent, "PUT "+command+"/calls/"+first.Until(t, "call").Data.Get("call_id"), `{"result": "found"}`)
	approvalID := first.Until(t, "waiting").Data.Get("approval_id")
	second.Until(t, "waiting").Data.Has(t, "approval_id", approvalID)

	a.Kill()
	b.Expect(t, http.StatusOK, "POST /v1/approvals/"+approvalID+"/approve", "{}")
	call := second.Until(t, "call").Data
	call.Has(t, "call", "send")
	b.Expect(t, http.StatusNoContent, "PUT "+command+"/calls/"+call.Get("call_id"), `{"result": "sent"}`)
	second.Until(t, "result").Data.Has(t, "stdout", "found sent 19\n")
	if writes := b.Expect(t, http.StatusOK, "GET "+box+"/events?type=file.written", nil).Each("id"); len(writes) != 20 {
		t.Errorf("20 calls made %d writes", len(writes))
	}
	b.Expect(t, http.StatusNoContent, "DELETE "+box, nil)
}
