package architecture

import (
	"slices"
	"strings"
	"testing"
)

var (
	controlSide = under("cmd/glovebox", "internal/cli", "internal/frontdoor", "internal/control")
	nodeSide    = under("cmd/glovebox-node", "internal/node", "internal/workspace")
	guest       = under("cmd/glovebox-guest", "internal/guest")
	runsc       = under("cmd/glovebox-runsc", "internal/runsc")
	programs    = union(controlSide, nodeSide, guest, runsc)

	// A new package is shared, and so a leaf, until it is named above.
	shared = under("internal", "egress").except(programs)
)

// No package in from may import one in never, directly or through others.
// Test files are exempt.
var rules = []struct {
	from, never set
	reason      string
}{
	{
		controlSide, union(nodeSide, guest, runsc),
		"the control plane holds every secret, so it links no runtime and touches no workspace",
	},
	{
		under("internal/control"), under("internal/frontdoor", "internal/cli"),
		"rules live in control, and are the same behind every front door",
	},
	{
		under("internal/frontdoor"), under("internal/cli"),
		"a front door adapts control to one protocol, and knows nothing of the command that starts it",
	},
	{
		union(nodeSide, runsc), union(controlSide, under("internal/artifact", "client")),
		"what runs hostile code has no database, no artifact store and no tenant's secrets",
	},
	{
		nodeSide, union(guest, runsc),
		"the guest and gVisor are programs of their own, which the node runs and never links",
	},
	{
		runsc, nodeSide,
		"gVisor's program knows only how it is launched",
	},
	{
		under("internal/workspace"), under("internal/node"),
		"containment must be reviewable without the service that uses it",
	},
	{
		guest, everything.except(union(guest, under("internal/wire"))),
		"the guest is PID 1 of every sandbox: it stays small, and knows only its protocol",
	},
	{
		shared, programs,
		"a package that several trust zones link must bring none of them with it",
	},
	{
		under("client"), everything.except(under("client")),
		"the client is public and has types of its own, so that internal ones stay free to change",
	},
	{
		under("cmd"), under("test"),
		"test rigs are not shipped",
	},
}

func TestImports(t *testing.T) {
	prefix := readGoMod(t).Module.Mod.Path + "/"
	imports := graph{}
	for dir, files := range readPackages(t) {
		for _, file := range slices.DeleteFunc(files, sourceFile.isTest) {
			for _, spec := range file.Imports {
				if imported, ok := strings.CutPrefix(strings.Trim(spec.Path.Value, "\"`"), prefix); ok {
					imports[dir] = append(imports[dir], imported)
				}
			}
		}
	}
	if len(imports) == 0 {
		t.Fatalf("no package imports anything under %s", prefix)
	}

	for _, rule := range rules {
		for dir := range imports {
			if !rule.from(dir) {
				continue
			}
			if chain := imports.shortestChain(dir, rule.never); chain != nil {
				t.Errorf("%s: %s", strings.Join(chain, " → "), rule.reason)
			}
		}
	}
}
