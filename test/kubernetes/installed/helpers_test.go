//go:build linux && integration

package installed

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"path"
	"strings"
	"syscall"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/chart"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

type fixture struct {
	*testing.T
	*chart.Release
	// control is the first replica, and other the second.
	control, other chart.Replica
}

func newFixture(t *testing.T) fixture {
	t.Helper()
	release := chart.Current(t)
	replicas := release.Replicas(t)
	return fixture{t, release, replicas[0], replicas[1]}
}

func (f fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f fixture) eventually(what string, condition func() bool) {
	f.Helper()
	if !product.Eventually(condition) {
		f.Fatalf("this never came about: %s", what)
	}
}

// configure publishes a class and a policy with these fields, and returns the id of their configuration.
func (f fixture) configure(class, policy string) string {
	f.Helper()
	name := "c" + strings.ToLower(rand.Text())
	for path, fields := range map[string]string{"classes": class, "policies": policy} {
		f.control.Expect(f, http.StatusCreated, "POST /v1/"+path, fmt.Sprintf(`{"name": %q%s}`, name, strings.TrimSuffix(", "+fields, ", ")))
	}
	f.control.Expect(f, http.StatusCreated, "POST /v1/configurations", map[string]string{"id": name, "class": name + "@1", "policy": name + "@1"})
	return name
}

// box is a sandbox, which is reached through its conversation.
type box struct{ id, conversation, pod string }

func (f fixture) start(configuration string) box {
	f.Helper()
	conversation := rand.Text()
	id := path.Base(f.control.Create(f, map[string]string{"configuration_id": configuration, "conversation_id": conversation}))
	b := box{id: id, conversation: "/v1/conversations/" + conversation, pod: f.Pods(f)[id]}
	f.Cleanup(func() { _, _ = f.other.Try(context.Background(), "DELETE "+b.conversation, nil) }) // The test may have.
	return b
}

func (f fixture) shell(b box, script string) product.Document {
	f.Helper()
	return f.other.Expect(f, http.StatusOK, "POST "+b.conversation+"/execute-command", map[string]string{"shell": script})
}

// field returns one of a pod's, given as a JSONPath.
func (f fixture) field(pod, jsonPath string) string {
	f.Helper()
	return f.Kubectl(f, chart.Sandboxes, "get", "pod", pod, "--output=jsonpath={"+jsonPath+"}")
}

func (f fixture) claims() []string {
	f.Helper()
	return strings.Fields(f.Kubectl(f, chart.Sandboxes, "get", "pvc", "--selector=glovebox.sh/node", "--output=name"))
}

func (f fixture) wantNothingLeft() {
	f.Helper()
	f.eventually("no pod and no claim", func() bool { return len(f.Pods(f))+len(f.claims()) == 0 })
}

func (f fixture) try(argv ...string) product.Outcome { return product.Finish(f, f.Command(argv...)) }

// kill kills the cluster's one process whose arguments hold a text.
func (f fixture) kill(text string) {
	f.Helper()
	pids := f.Processes(text)
	if len(pids) != 1 {
		f.Fatalf("%q is in the arguments of the processes %v", text, pids)
	}
	f.must(syscall.Kill(pids[0], syscall.SIGKILL))
}
