//go:build linux

package gates

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/embedded"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

// TestProductionRefusesDev is gate 1: every mechanism outside the isolating set
// fails start-up, on either trigger, and a new value inherits the check.
func TestProductionRefusesDev(t *testing.T) {
	install := product.Install(t)
	digest := install.ImportImage(t)
	runUnder := func(settings string, flags ...string) product.Outcome {
		args := []string{"run", "--image", "test", "--config", install.WriteFile(t, "settings.yaml", settings)}
		return install.Glovebox(t, slices.Concat(args, flags, []string{"--", "echo", "ran"})...)
	}
	if outcome := runUnder("mechanism: fake\n"); outcome.ExitCode != 0 {
		t.Fatalf("in development, the fake should start: %+v", outcome)
	}

	isolating := []sandbox.Mechanism{"gvisor", "microvm", "kubernetes"}
	for _, trigger := range [][2]string{{"deployment_mode", "production"}, {"auth_mode", "token"}, {"auth_mode", "oidc"}} {
		setting, named := fmt.Sprintf("%s: %s\n", trigger[0], trigger[1]), fmt.Sprintf("%s is %q", trigger[0], trigger[1])
		if trigger[1] == "oidc" {
			setting += "oidc: {issuer: \"https://127.0.0.1:1\", audience: a, tenant_claim: t}\n"
		}
		if outcome := runUnder(setting); outcome.Stdout != "ran\n" {
			t.Fatalf("with %s, gVisor should run: %+v", named, outcome)
		}
		for _, mechanism := range append(sandbox.Mechanisms(), "next-years") {
			if !slices.Contains(isolating, mechanism) {
				value := fmt.Sprintf("mechanism is %q", mechanism)
				wantRefusal(t, runUnder(setting+"mechanism: "+string(mechanism)+"\n"), named, value)
				wantRefusal(t, runUnder(setting, "--mechanism", string(mechanism)), named, value)
				wantRefusal(t, runUnder(setting+"mechanisms: ["+string(mechanism)+"]\n"), named, value)
			}
		}
		wantRefusal(t, runUnder(setting+"microvm: {emulation: true}\n", "--mechanism", "microvm"), named, "microvm.emulation is true")
		wantRefusal(t, runUnder(setting, "--image", "host"), named, `image is "host"`)

		serve := []string{"serve", "--listen", "127.0.0.1:0", "--config", install.WriteFile(t, "settings.yaml", setting)}
		wantRefusal(t, install.Glovebox(t, append(serve, "--image", "test", "--mechanism", "fake")...), named, `mechanism is "fake"`)
		wantRefusal(t, install.Glovebox(t, serve...), named, `image is "host"`)
	}

	t.Run("the node checks for itself", func(t *testing.T) {
		settings := config.Default().ForNode(install.DataDir)
		settings.Production, settings.Mechanisms[0] = `auth_mode is "token"`, sandbox.Fake
		if node, err := embedded.Start(t.Context(), install.Programs, settings, t.Output()); err == nil {
			t.Errorf("the node started with the fake (and closed with %v)", node.Close())
		} else if !strings.Contains(err.Error(), `mechanism is "fake"`) {
			t.Errorf("the node failed with %v", err)
		}

		settings.Mechanisms[0] = sandbox.GVisor
		child, err := embedded.Start(t.Context(), install.Programs, settings, t.Output())
		must(t, err)
		defer func() { must(t, child.Close()) }()
		spec := (&product.Client{Node: child, Digest: digest}).Spec(t)
		spec.ImageDigest = sandbox.HostImage
		if _, err := child.Provision(t.Context(), spec); !errors.Is(err, sandbox.ErrRejected) {
			t.Errorf("provisioning the host image gave %v", err)
		}
	})
}
