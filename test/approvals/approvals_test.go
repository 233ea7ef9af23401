//go:build linux

package approvals

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/sealed"
)

type object = map[string]any

const settings = `
auth_mode: token
image: test
capacity: {memory_overcommit: 64, disk_overcommit: 64, task_overcommit: 64}
egress:
  mode: allowlist
  destinations: ["api.example.test:80", "cdn.example.test:80", "once.example.test:80", {host: packages.example.test, ports: [80], package_install: true}]
network: {access: approval}
`

// world is a server, the decoys that its operator lists, and the callers of one tenant.
type world struct {
	decoys                       map[string]*sealed.Decoy
	admin, agent, other, decider *product.Caller
}

func TestApprovals(t *testing.T) {
	t.Parallel()
	sealed.Run(t, func(t *testing.T, network *sealed.Network) {
		w := &world{decoys: map[string]*sealed.Decoy{}}
		for i, host := range []string{"api", "cdn", "once", "packages"} {
			address := fmt.Sprint("203.0.113.", 10+i)
			w.decoys[host] = network.Decoy(t, address+":80")
			network.DNS.Set(t, host+".example.test", address)
		}
		install := product.Install(t)
		install.ImportImage(t)
		server := install.Serve(t, settings)
		w.admin, w.agent = server.NewKey(t, "acme", "--owner", "admin", "--scope", "admin"), server.NewKey(t, "acme", "--owner", "agent")
		w.other, w.decider = server.NewKey(t, "acme", "--owner", "other"), server.NewKey(t, "acme", "--owner", "boss", "--scope", "approval.decide")
		for name, test := range map[string]func(*testing.T){
			"one command": w.testOneCommand, "the tool": w.testTool, "package installs": w.testPackageInstalls, "other calls": w.testOtherCalls,
			"racing": w.testRacing, "denied and cancelled": w.testRefusals, "a lease": w.testLease, "retries": w.testRetries,
			"a wider policy": w.testWiderPolicy, "bad input": w.testBadInput,
			"processes and cells": w.testBackgroundNetwork, "running alone": w.testRunningAlone,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t)
			})
		}
	})
}

// visit returns a command that counts its runs in a file, and prints what each host answers.
func visit(hosts ...string) object {
	const source = `
import sys, urllib.request
open("/workspace/runs", "a").write("x")
for host in sys.argv[1:]:
    try: print(urllib.request.urlopen(f"http://{host}.example.test/").read().decode())
    except OSError as e: print(getattr(e, "code", "unreachable"))`
	return object{"command": append([]string{"python3", "-c", source}, hosts...), "network": true}
}

func with(body object, name string, value any) object {
	changed := maps.Clone(body)
	changed[name] = value
	return changed
}

// configure makes a configuration whose policy has these network rules, and returns its id.
func (w *world) configure(t *testing.T, id string, network object) string {
	t.Helper()
	w.admin.Expect(t, http.StatusCreated, "POST /v1/policies", object{"name": id, "network": network})
	w.admin.Expect(t, http.StatusCreated, "POST /v1/configurations", object{"id": id, "class": "default", "policy": id})
	return id
}

func (w *world) ask(t *testing.T, request string, body object) string {
	t.Helper()
	return w.agent.Expect(t, http.StatusAccepted, request, body).Get("approval_id")
}

func (w *world) approve(t *testing.T, id string) {
	t.Helper()
	w.decider.Expect(t, http.StatusOK, "POST /v1/approvals/"+id+"/approve", nil).Has(t, "state", "approved", "decided_by", "boss")
}

// approved returns the repeat of a call, which has been asked for and approved.
func (w *world) approved(t *testing.T, request string, body object) object {
	t.Helper()
	id := w.ask(t, request, body)
	w.approve(t, id)
	return with(body, "approval_id", id)
}

func (w *world) wantRuns(t *testing.T, box string, count int) {
	t.Helper()
	w.agent.Shell(t, box, "touch runs; wc -c <runs").Has(t, "stdout", fmt.Sprintln(count))
}

func refuse(t *testing.T, c *product.Caller, status int, code, text, request string, body any) {
	t.Helper()
	if reply := c.Do(t, request, body); reply.Status != status || reply.Body.Get("error.code") != code || !strings.Contains(reply.Body.Get("error.message"), text) {
		t.Errorf("%s with %.300v: got %d %s, want %d %s with %q", request, body, reply.Status, reply.Body, status, code, text)
	}
}

func wantList(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
