//go:build linux

package gates

import (
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/chart"
	"github.com/glovebox-sh/glovebox/test/rig/mechanism"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

// On Kubernetes, control and the node are the chart's. Gates 4 and 10 are about
// both, and so take another form there.

func onKubernetes() bool { return mechanism.Chosen() == sandbox.Kubernetes }

// sandboxProcesses returns the ids, on the host, of gVisor's.
func sandboxProcesses(t *testing.T, install *product.Installation) []int {
	if onKubernetes() {
		return chart.Current(t).Processes("runsc-")
	}
	return install.Processes("glovebox-runsc")
}

func noCredentialReachesAPod(t *testing.T) {
	release := chart.Current(t)
	control, uploaded := release.Replicas(t)[0], newCanary()
	box := control.Create(t, "{}")
	defer control.Expect(t, http.StatusNoContent, "DELETE "+box, nil)
	control.Expect(t, http.StatusOK, "PUT "+box+"/files?path=uploaded", uploaded)
	dump := control.Expect(t, http.StatusOK, "POST "+box+"/commands", map[string]string{"python": dumpProbe}).Get("stdout")
	if !strings.Contains(dump, "REGION="+release.Passed) || !strings.Contains(dump, uploaded) {
		t.Fatalf("the dump misses what was let in: %s", dump)
	}

	// All that a pod has of the cluster's is in its spec, or a Secret that this names.
	specOf := func(namespace string, selection ...string) string {
		return release.Kubectl(t, namespace, append([]string{"get", "--output=yaml"}, selection...)...)
	}
	database, err := base64.StdEncoding.DecodeString(release.Kubectl(t, chart.Namespace, "get", "secret", chart.Name, "--output=jsonpath={.data.database-url}"))
	must(t, err)
	ofControl := specOf(chart.Namespace, "pod", control.Pod) + string(database)
	for _, secret := range append(release.Secrets, "OPENAI_API_KEY", "secretName: "+chart.Name+"\n") {
		if !strings.Contains(ofControl, secret) {
			t.Fatalf("the probe misses control's own %s", secret)
		}
		for place, text := range map[string]string{"the sandbox": dump, "its pod": specOf(chart.Sandboxes, "pods"), "the node": specOf(chart.Namespace, "pod", chart.NodePod)} {
			if strings.Contains(text, secret) {
				t.Errorf("%s holds %s", place, secret)
			}
		}
	}
	for _, name := range []string{"AWS_ACCESS_KEY_ID", "AKIAINTHEIMAGE", "KUBERNETES_"} {
		if strings.Contains(dump, name) {
			t.Errorf("the sandbox holds %s", name)
		}
	}
	control.Expect(t, http.StatusUnprocessableEntity, "POST "+box+"/commands", `{"shell": "env", "env": {"OPENAI_API_KEY": "x"}}`)
}

func noOrphanedPods(t *testing.T) {
	release := chart.Current(t)
	replicas := release.Replicas(t)
	bystander, killed, fenced := startWorker(t, replicas[0].URL), startWorker(t, replicas[0].URL), startWorker(t, replicas[1].URL)
	unknown := release.Node(t, egress.Policy{}).NewSandbox(t).Handle.EnvironmentID
	pods := release.Pods(t)
	if slices.Contains([]string{pods[bystander.id], pods[killed.id], pods[fenced.id], pods[unknown]}, "") {
		t.Fatalf("the probe sees only the pods %v", pods)
	}

	must(t, killed.process.Kill())
	replicas[0].Expect(t, http.StatusCreated, "POST /v1/runs/"+fenced.run+"/lease", `{"ttl_seconds": 600}`)
	release.LetReaperThrough(t)
	if !product.Eventually(func() bool { pods = release.Pods(t); return len(pods) == 1 }) || pods[bystander.id] == "" {
		t.Errorf("the pods are %v, and only %s has a current lease", pods, bystander.id)
	}
	for id, reason := range map[string]string{killed.id: "lease_lapsed", fenced.id: "fenced"} {
		replicas[1].Expect(t, http.StatusOK, "GET /v1/sandboxes/"+id, nil).Has(t, "end_reason", reason)
	}
	if log := release.Kubectl(t, chart.Namespace, "logs", chart.NodePod); !strings.Contains(log, `"reaped a stale sandbox" sandbox=`+unknown) {
		t.Errorf("it was not the reaper that destroyed %s", unknown)
	}
	replicas[0].Expect(t, http.StatusNoContent, "DELETE /v1/sandboxes/"+bystander.id, nil)
}
