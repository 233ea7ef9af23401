//go:build linux && integration

package installed

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/chart"
)

// foreignSpare stands for another node's.
const foreignSpare = `{apiVersion: v1, kind: Pod, metadata: {name: foreign, labels: {glovebox.sh/spare: "true"}},
  spec: {runtimeClassName: gvisor, terminationGracePeriodSeconds: 1, automountServiceAccountToken: false, containers: [{name: idle, image: %q, command: [sleep, "600"]}]}}`

func TestSparesGiveWayInAFullNamespace(t *testing.T) {
	f := newFixture(t)
	f.wantNothingLeft()
	usual, other := f.configure(`"limits": {"inodes_max": 4001}`, ""), f.configure(`"limits": {"inodes_max": 4002}`, "")
	f.control.Expect(t, http.StatusNoContent, "DELETE "+f.start(usual).conversation, nil)
	f.wantNothingLeft()
	f.Create(t, chart.Sandboxes, fmt.Sprintf(foreignSpare, f.Image))
	var spares []string
	f.eventually("the node has a spare too", func() bool {
		spares = f.Spares(t)
		return len(spares) > 1 && strings.Count(f.Kubectl(t, chart.Sandboxes, "get", "pods"), " Running ") == len(spares)
	})
	f.Create(t, chart.Sandboxes, `{apiVersion: v1, kind: ResourceQuota, metadata: {name: full}, spec: {hard: {pods: "1"}}}`)
	f.eventually("the quota counts them", func() bool {
		return f.Kubectl(t, chart.Sandboxes, "get", "resourcequota", "full", "--output=jsonpath={.status.used.pods}") != ""
	})

	b := f.start(other)
	f.shell(b, "true").Has(t, "exit_code", "0")
	if slices.Contains(spares, b.pod) {
		t.Errorf("the sandbox got %s, a spare of another shape", b.pod)
	}
	// A sandbox gives way to nothing.
	if message := f.control.Expect(t, http.StatusServiceUnavailable, "POST /v1/sandboxes", "{}").Get("error.message"); !strings.Contains(message, "exceeded quota") {
		t.Errorf("the error is %q", message)
	}
	f.shell(b, "true").Has(t, "exit_code", "0", "reset", "<missing>")
}
