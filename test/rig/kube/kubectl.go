//go:build linux

package kube

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/box"
)

// Command returns a command that runs in the control box, where kubectl and helm
// act as the administrator. Add to its Env; don't replace it.
func (c *Cluster) Command(argv ...string) *exec.Cmd {
	cmd := c.Control.Command(argv...)
	cmd.Env = []string{"PATH=" + c.programs.conda + "/bin:" + box.SystemPath, "HOME=" + c.path("home"), "KUBECONFIG=" + c.Kubeconfig}
	return cmd
}

// Kubectl returns what kubectl prints, and fails the test if it fails.
func (c *Cluster) Kubectl(tb testing.TB, args ...string) string {
	tb.Helper()
	printed, err := output(c.Command(append([]string{"kubectl"}, args...)...))
	if err != nil {
		tb.Fatalf("kubectl %q: %v", args, err)
	}
	return printed
}

// Apply creates or updates the objects.
func (c *Cluster) Apply(tb testing.TB, yaml string) {
	tb.Helper()
	// On the server's side, kubectl needn't fetch the schemas.
	cmd := c.Command("kubectl", "apply", "--server-side", "--force-conflicts", "--filename=-")
	cmd.Stdin = strings.NewReader(yaml)
	if _, err := output(cmd); err != nil {
		tb.Fatalf("kubectl apply: %v", err)
	}
}

func (c *Cluster) describeFailure(tb testing.TB) {
	if tb.Failed() {
		state, _ := c.Command("kubectl", "get", "pods,events", "--all-namespaces", "--request-timeout=10s").CombinedOutput()
		tb.Logf("the cluster's pods and events:\n%s", state)
	}
}
