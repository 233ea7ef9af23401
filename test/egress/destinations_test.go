//go:build linux

package egress

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/sealed"
)

func TestDestinationsNarrowOneCommand(t *testing.T) {
	sealed.Run(t, func(t *testing.T, network *sealed.Network) {
		network.DNS.Set(t, "a.example.test", "203.0.113.10")
		network.DNS.Set(t, "b.example.test", "203.0.113.10")
		serve(t, network, "203.0.113.10:80", func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, r.Host) // The sandbox says whether it came.
		})
		box := startNode(t, product.Allowing(t, "*.example.test:80")).NewSandbox(t)
		const both = `for name in "ab": print(get(f"http://{name}.example.test/"))`

		narrowed := script(both)
		narrowed.Destinations = []egress.Destination{{Host: "A.example.test", Ports: []int{80}}}
		// The two relays work side by side.
		narrowed.Bridge = true
		result := box.Execute(t, narrowed)
		wantLines(t, strings.Fields(string(result.Stdout)), "a.example.test", string(egress.HostNotAllowed))
		if len(result.EgressRefusals) != 1 || result.EgressRefusals[0].Host != "b.example.test" {
			t.Errorf("the refusals are %+v", result.EgressRefusals)
		}
		wantLines(t, lines(t, box, both), "a.example.test", "b.example.test")
	})
}
