//go:build linux && integration

package installed

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/chart"
)

func TestSparesGiveWayInAFullNamespace(t *testing.T) {
	f := newFixture(t)
	f.wantNothingLeft()
	usual, other := f.configure(`"limits": {"inodes_max": 4001}`, ""), f.configure(`"limits": {"inodes_max": 4002}`, "")
	// Two misses ask for two spares, which are all that the pool holds.
	for _, b := range []box{f.start(usual), f.start(usual)} {
		f.control.Expect(t, http.StatusNoContent, "DELETE "+b.conversation, nil)
	}
	f.wantNothingLeft()
	var spares []string
	f.eventually("there are two spares", func() bool {
		spares = f.Spares(t)
		return len(spares) == 2 && strings.Count(f.Kubectl(t, chart.Sandboxes, "get", "pods"), " Running ") == 2
	})
	f.Create(t, chart.Sandboxes, `{apiVersion: v1, kind: ResourceQuota, metadata: {name: full}, spec: {hard: {pods: "2"}}}`)
	f.eventually("the quota counts them", func() bool {
		return f.Kubectl(t, chart.Sandboxes, "get", "resourcequota", "full", "--output=jsonpath={.status.used.pods}") == "2"
	})

	b := f.start(other)
	f.shell(b, "true").Has(t, "exit_code", "0")
	if slices.Contains(spares, b.pod) {
		t.Errorf("the sandbox got %s, a spare of another shape", b.pod)
	}
}
