//go:build linux && integration

package installed

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/test/rig/chart"
	"github.com/glovebox-sh/glovebox/test/rig/kube"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

func TestPersistentFilesSurviveTheirPod(t *testing.T) {
	modes := []string{"dedicated"}
	if chart.Current(t).Runtime == kube.Runc {
		modes = append(modes, "shared")
	}
	for i, mode := range modes {
		t.Run(mode, func(t *testing.T) {
			f := newFixture(t)
			f.wantNothingLeft()
			configuration := f.configure(`"workspace": "`+mode+`"`, "")
			b, neighbour := f.start(configuration), f.start(configuration)
			f.shell(b, "mkdir -m 700 d; echo kept > d/f; echo lost > /tmp/f")
			f.shell(neighbour, "ls -A; find / -xdev -name f 2> /dev/null").Has(t, "stdout", "")
			f.Kubectl(t, chart.Sandboxes, "delete", "pod", b.pod)
			f.shell(b, "cat d/f; ls /tmp").Has(t, "stdout", "kept\n", "reset", "processes")

			if other := modes[len(modes)-1-i]; other != mode {
				f.Kubectl(t, chart.Sandboxes, "delete", "pods", "--field-selector=metadata.name!="+neighbour.pod)
				f.eventually("the sandbox ends", func() bool { return len(f.control.Expect(t, http.StatusOK, "GET /v1/sandboxes", nil).Each("id")) == 1 })
				f.control.Create(t, map[string]string{"configuration_id": f.configure(`"workspace": "`+other+`"`, ""), "conversation_id": path.Base(b.conversation)})
				f.shell(b, "cat d/f").Has(t, "stdout", "kept\n")
			}

			// The other replica reads from S3 what this one has put there.
			id := f.control.Expect(t, http.StatusCreated, "POST "+b.conversation+"/exports", `{"path": "d/f"}`).Get("artifact_id")
			if got := f.other.Expect(t, http.StatusOK, "GET /v1/artifacts/"+id+"/content", nil); got != "kept\n" {
				t.Errorf("the artifact holds %q", got)
			}

			stored := func() int { return len(f.claims()) + len(f.sharedFolders()) }
			if stored() != 2 {
				t.Fatalf("the claims are %q, and the folders %q", f.claims(), f.sharedFolders())
			}
			for _, each := range []box{b, neighbour} {
				f.control.Expect(t, http.StatusNoContent, "DELETE "+each.conversation, nil)
			}
			f.eventually("the volumes go", func() bool { return stored() == 0 })
		})
	}
}

// sharedFolders lists the shared volume, as one of the cluster's machines sees it.
func (f fixture) sharedFolders() []string {
	volume := f.Kubectl(f, "", "get", "pv", `--output=jsonpath={range .items[?(@.spec.storageClassName=="shared")]}{.spec.hostPath.path}{.spec.local.path}{end}`)
	folders, err := filepath.Glob(fmt.Sprintf("/proc/%d/root%s/workspace-*", f.Machines[0], volume))
	f.must(err)
	return folders
}

// counting prints 1 to 300 over some seconds, and doesn't end before the file go exists.
const counting = `for i in $(seq 300); do echo $i; sleep .01; done; until [ -e go ]; do sleep .05; done`

func (f fixture) wantCounted(b box, stream *product.Stream) {
	f.Helper()
	f.other.Expect(f, http.StatusOK, "PUT "+b.conversation+"/files?path=go", "")
	var want strings.Builder
	for i := range 300 {
		fmt.Fprintln(&want, i+1)
	}
	stream.Until(f, "result").Data.Has(f, "exit_code", "0", "stdout", want.String())
}

func TestACommandSurvivesDroppedStreams(t *testing.T) {
	f := newFixture(t)
	f.wantNothingLeft()
	b := f.start("default")
	node := f.field(b.pod, `.metadata.labels.glovebox\.sh/node`)
	drops := func() int {
		return strings.Count(f.Kubectl(t, chart.Namespace, "logs", node), `attaching again" sandbox=`+b.id)
	}
	stream := f.control.Stream(t, "POST /v1/sandboxes/"+b.id+"/commands", map[string]string{"shell": counting})
	stream.Until(t, "stdout")
	address := f.Kubectl(t, chart.Namespace, "get", "pod", node, "--output=jsonpath={.status.podIP}")
	f.eventually("three streams are dropped", func() bool {
		// This is the API server's network, so its ends of the node's connections are here.
		f.try("ss", "--kill", "--tcp", "dst", address, "sport", "=", "6443")
		time.Sleep(300 * time.Millisecond)
		return drops() >= 3
	})
	f.wantCounted(b, stream)
}

func TestACommandSurvivesItsReplica(t *testing.T) {
	f := newFixture(t)
	b := f.start("default")
	commands := "/v1/sandboxes/" + b.id + "/commands"
	id := f.control.With("Idempotency-Key", rand.Text()).Stream(t, "POST "+commands, map[string]string{"shell": counting}).Until(t, "started").Data.Get("command_id")
	uid := f.Kubectl(t, chart.Namespace, "get", "pod", f.control.Pod, "--output=jsonpath={.metadata.uid}")
	for _, pid := range f.Processes("\x00serve\x00") {
		if cgroups, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid)); bytes.Contains(cgroups, []byte(uid)) {
			f.must(syscall.Kill(pid, syscall.SIGKILL))
		}
	}
	f.wantCounted(b, f.other.Stream(t, "GET "+commands+"/"+id+"/events", nil))
	f.awaitRestart(f.control.Pod)
}

// awaitRestart waits for a pod of the chart's that has been killed once.
func (f fixture) awaitRestart(pod string) {
	f.Helper()
	f.Kubectl(f, chart.Namespace, "wait", "pod", pod, "--timeout=2m", "--for=jsonpath={.status.containerStatuses[0].restartCount}=1")
	f.Kubectl(f, chart.Namespace, "wait", "pod", pod, "--timeout=2m", "--for=jsonpath={.status.containerStatuses[0].ready}=true")
}

func TestAFailedTransportEndsTheSandbox(t *testing.T) {
	f := newFixture(t)
	f.wantNothingLeft()
	b := f.start("default")
	stream := f.control.Stream(t, "POST /v1/sandboxes/"+b.id+"/commands", map[string]string{"shell": counting})
	stream.Until(t, "stdout")
	f.kill("glovebox-guest\x00exec\x00")
	stream.Until(t, "error").Data.Has(t, "error.code", "SandboxGone")
	f.wantNothingLeft()
}

const unusedClaim = `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: half-made, labels: {glovebox.sh/node: %s, glovebox.sh/unused: "true"}},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}`

func TestANodeSweepsWhatItsLastLifeLeft(t *testing.T) {
	f := newFixture(t)
	f.wantNothingLeft()
	b := f.start("assistant")
	f.shell(b, "echo kept > f")
	node, used := f.field(b.pod, `.metadata.labels.glovebox\.sh/node`), f.claims()
	f.Create(t, chart.Sandboxes, fmt.Sprintf(unusedClaim, node))
	f.kill("--id\x00" + node + "\x00")
	f.eventually("only the used claim is left", func() bool { return len(f.Pods(t)) == 0 && slices.Equal(f.claims(), used) })
	f.awaitRestart(node)
	f.shell(b, "cat f").Has(t, "stdout", "kept\n", "reset", "processes")
}

func TestAnUpgradeOfControlSparesSandboxes(t *testing.T) {
	f := newFixture(t)
	b := f.start("default")
	f.shell(b, "echo kept > /tmp/f")
	if outcome := f.try("helm", "upgrade", chart.Name, f.Chart, "--namespace", chart.Namespace, "--reuse-values", "--set=settings.quota.sandboxes_per_owner=99", "--wait"); outcome.ExitCode != 0 {
		t.Fatalf("%+v", outcome)
	}
	upgraded := newFixture(t)
	if upgraded.control.Pod == f.control.Pod || upgraded.control.Pod == f.other.Pod {
		t.Error("a replica was not replaced")
	}
	upgraded.shell(b, "cat /tmp/f").Has(t, "stdout", "kept\n")
	upgraded.control.Expect(t, http.StatusNoContent, "DELETE "+b.conversation, nil)
}
