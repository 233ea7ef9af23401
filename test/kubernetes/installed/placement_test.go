//go:build linux && integration

package installed

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/chart"
	"github.com/glovebox-sh/glovebox/test/rig/kube"
)

// imageIn returns the test image's digest, under another name.
func (f fixture) imageIn(repository string) string {
	_, digest, _ := strings.Cut(f.Image, "@")
	return repository + "@" + digest
}

func TestAClassPlacesItsPod(t *testing.T) {
	f := newFixture(t)
	image := f.imageIn(f.PrivateRegistry + "/test")
	b := f.start(f.configure(fmt.Sprintf(`"image": %q, "node_pool": "second", "requests": {"cpu_millicores": 25}`, image), ""))
	f.shell(b, "echo $GLOVEBOX_SANDBOX_ID; id -un").Has(t, "stdout", b.id+"\nsandbox\n")
	const container = `.spec.containers[?(@.name=="sandbox")]`
	for field, want := range map[string]string{
		".spec.nodeName": "n2", ".spec.runtimeClassName": string(f.Runtime), ".spec.imagePullSecrets[*].name": "login",
		container + ".image": image, container + ".resources.requests.cpu": "25m", container + ".resources.limits.cpu": "1",
	} {
		if got := f.field(b.pod, field); got != want {
			t.Errorf("%s is %q, want %q", field, got, want)
		}
	}
}

func TestAPodThatCannotStartGivesTheClustersReason(t *testing.T) {
	f := newFixture(t)
	f.wantNothingLeft()
	t.Run("each", func(t *testing.T) {
		for name, test := range map[string]struct {
			class, reason string
			status        int
		}{
			"no machine":      {`"node_pool": "nowhere"`, "didn't match Pod's node affinity/selector", http.StatusServiceUnavailable},
			"no GPU":          {`"gpus": 1`, "Insufficient nvidia.com/gpu", http.StatusServiceUnavailable},
			"no RuntimeClass": {`"runtime_class": "missing"`, `RuntimeClass "missing" not found`, http.StatusUnprocessableEntity},
			"no image":        {fmt.Sprintf(`"image": %q`, f.imageIn(f.PrivateRegistry+"/absent")), "ErrImagePull", http.StatusUnprocessableEntity},
		} {
			budget := 5
			if test.status != http.StatusServiceUnavailable {
				budget = 60
			}
			configuration := f.configure(fmt.Sprintf(`%s, "workspace": "dedicated", "limits": {"start_budget_seconds": %d}`, test.class, budget), "")
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				message := f.control.Expect(t, test.status, "POST /v1/sandboxes", map[string]string{"configuration_id": configuration, "conversation_id": rand.Text()}).Get("error.message")
				if !strings.Contains(message, test.reason) || strings.Contains(message, kube.ControlAddress) {
					t.Errorf("the error is %q", message)
				}
			})
		}
	})
	if pods := f.Pods(t); len(pods) > 0 {
		t.Errorf("these pods are left: %v", pods)
	}
	f.wantNothingLeft()
}

func TestProductionRefusesTheRig(t *testing.T) {
	f := newFixture(t)
	// The operator claims the most that could pass the settings' own check.
	claimed, failures := "gvisor", "memory_bytes (its kernel has all of the machine's), cpu_millicores"
	if f.Runtime == kube.Runc {
		claimed, failures = "microvm", "a kernel of its own (its kernel is older than its pod), memory_bytes (its kernel has all of the machine's)"
	}
	for i, test := range []struct{ trigger, isolation, refusal string }{
		{"auth_mode=token", "container", fmt.Sprintf(`auth_mode is "token" and kubernetes.runtime_classes.%s is "container"`, f.Runtime)},
		{"deployment_mode=production", claimed, fmt.Sprintf(`deployment_mode is "production", and the RuntimeClass %q fails to hold a sandbox to: %s;`, f.Runtime, failures)},
	} {
		// Only a node, since control would share the first release's database.
		name := fmt.Sprint("strict", i)
		rendered := f.try("helm", "template", name, f.Chart, "--namespace", chart.Namespace, "--values", f.Values,
			"--show-only=templates/node.yaml", "--show-only=templates/sandboxes.yaml", "--set=internalSecret="+chart.Name+"-internal,node.replicas=1,settings."+test.trigger,
			fmt.Sprintf("--set-json=settings.kubernetes.runtime_classes={%q: %q}", f.Runtime, test.isolation))
		if rendered.ExitCode != 0 {
			t.Fatalf("%+v", rendered)
		}
		f.Create(t, "", rendered.Stdout)
		pod := "pod/" + name + "-node-0"
		f.Kubectl(t, chart.Namespace, "wait", "--for=create", pod)
		f.Kubectl(t, chart.Namespace, "wait", "--timeout=3m", "--for=jsonpath={.status.containerStatuses[0].lastState.terminated.exitCode}=1", pod)
		if said := f.Kubectl(t, chart.Namespace, "get", pod, "--output=jsonpath={.status.containerStatuses[0].lastState.terminated.message}"); !strings.Contains(said, test.refusal) {
			t.Errorf("with %s and %s, the node says: %s", test.trigger, test.isolation, said)
		}
	}
}
