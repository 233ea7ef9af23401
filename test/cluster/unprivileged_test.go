//go:build linux

package cluster

import (
	"net/http"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/product"
)

// TestControlNeedsNoPrivilege sets up production as the manual does: control as an
// ordinary user, and the node as root.
func TestControlNeedsNoPrivilege(t *testing.T) {
	const production = "deployment_mode: production\n"
	user := product.InstallRootless(t)
	control := user.NewServer(t)
	node := product.Install(t).StartService(t, product.ServiceOptions{ControlURL: control.URL, Settings: production})
	control.Settings = production + "auth_mode: token\nimage: test\n" + product.NodesYAML(node)
	image := func(args ...string) product.Outcome {
		return product.Finish(t, control.Command(t, append([]string{"image"}, args...)...))
	}
	if outcome := image("import", "--name", "test", user.ImageArchive(t)); outcome.ExitCode != 0 {
		t.Fatalf("%+v", outcome)
	}
	caller := control.NewKey(t, "acme")
	control.Start(t)
	box := caller.Create(t, nil)
	caller.Shell(t, box, "id -u").Has(t, "stdout", "1000\n")

	if outcome := image("remove", "test"); !strings.Contains(outcome.Stderr, node.Remote.ID+": a sandbox is using the image") {
		t.Errorf("%+v", outcome)
	}
	caller.Expect(t, http.StatusNoContent, "DELETE "+box, nil)
	if outcome := image("remove", "test"); outcome.ExitCode != 0 {
		t.Errorf("%+v", outcome)
	}
	caller.Expect(t, http.StatusUnprocessableEntity, "POST /v1/sandboxes", nil)
}
