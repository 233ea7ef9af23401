//go:build linux

package e2e

import (
	"testing"

	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/sandbox/sandboxtest"
	"github.com/glovebox-sh/glovebox/test/rig/mechanism"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

// The suites reach the mechanism under test through the node's RPC client.

func TestEnvironmentContract(t *testing.T) {
	t.Parallel()
	node := mechanism.StartNode(t, product.Install(t), sandbox.HostImage, product.Allowing(t, sandboxtest.ListedHost+":443"))
	sandboxtest.TestEnvironment(t, func(t *testing.T) sandboxtest.EnvironmentFixture {
		t.Parallel()
		return sandboxtest.EnvironmentFixture{Node: node, Spec: func() sandbox.Spec {
			spec := node.Spec(t)
			spec.Egress = egress.Policy{}
			return spec
		}}
	})
}

func TestBackgroundContract(t *testing.T) {
	t.Parallel()
	testBackground(t, mechanism.StartNode(t, product.Install(t), sandbox.HostImage).Client)
}

func TestBackgroundContractWithoutRoot(t *testing.T) {
	t.Parallel()
	install := product.InstallRootless(t)
	// Control never starts, so the reaper gets no verdict.
	testBackground(t, install.StartService(t, product.ServiceOptions{ControlURL: install.NewServer(t).URL}).Client)
}

func testBackground(t *testing.T, node *product.Client) {
	sandboxtest.TestBackground(t, func(t *testing.T) sandboxtest.EnvironmentFixture {
		t.Parallel()
		return sandboxtest.EnvironmentFixture{Node: node, Spec: func() sandbox.Spec { return node.Spec(t) }}
	})
}

func TestWorkspaceContract(t *testing.T) {
	node := mechanism.StartNode(t, product.Install(t), sandbox.HostImage)
	sandboxtest.TestWorkspace(t, func(t *testing.T) sandboxtest.WorkspaceFixture {
		box := node.NewSandbox(t)
		return sandboxtest.WorkspaceFixture{Workspace: box.Workspace, WriteAsCommand: func(path string, content []byte) {
			command := product.Command("sh", "-c", `cat > "$1"`, "sh", path)
			command.Stdin = content
			wantExit(t, box.Execute(t, command), 0, "")
		}}
	})
}
