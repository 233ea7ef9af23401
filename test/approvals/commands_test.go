//go:build linux

package approvals

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/product"
)

func (w *world) testOneCommand(t *testing.T) {
	const shown = `["once.example.test:80"]`
	box := w.agent.Create(t, object{"configuration_id": w.configure(t, "once", object{"access": "approval", "destinations": []string{"once.example.test:80"}})})
	run, call, decoy := "POST "+box+"/commands", visit("once", "cdn"), w.decoys["once"]
	pending := w.agent.Expect(t, http.StatusAccepted, run, call)
	pending.Has(t, "state", "pending", "reasons", `["network"]`, "destinations", shown, "suspended", "false")
	id := pending.Get("approval_id")
	repeat := with(call, "approval_id", id)
	w.agent.Expect(t, http.StatusAccepted, run, call).Has(t, "approval_id", id)
	w.agent.Expect(t, http.StatusAccepted, run, repeat).Has(t, "approval_id", id)
	refuse(t, w.agent, http.StatusForbidden, "Forbidden", "approval.decide", "POST /v1/approvals/"+id+"/approve", nil)
	w.decider.Expect(t, http.StatusOK, "GET /v1/approvals/"+id, nil).Has(t,
		"state", "pending", "owner", "agent", "tool", "sandbox.run_command", "destinations", shown, "arguments.command.3", "once", "used_at", "null")
	w.approve(t, id)
	w.wantRuns(t, box, 0)

	result := w.agent.Expect(t, http.StatusOK, run, repeat)
	result.Has(t, "stdout", decoy.Canary+"\n403\n")
	w.agent.Expect(t, http.StatusOK, run, with(call, "network", false)).Has(t, "stdout", "unreachable\nunreachable\n")
	refuse(t, w.agent, http.StatusConflict, "ApprovalInvalid", "has been used", run, repeat)
	if w.ask(t, run, call) == id || decoy.Connections(t) != 1 {
		t.Errorf("the approval outlasted its command, or the host had %d connections", decoy.Connections(t))
	}
	w.agent.Expect(t, http.StatusOK, "GET /v1/approvals/"+id, nil).Has(t, "state", "approved", "used_by", result.Get("command_id"))
	types := w.agent.Expect(t, http.StatusOK, "GET "+box+"/events", nil).Each("type")
	wantList(t, slices.DeleteFunc(types, func(name string) bool { return !strings.HasPrefix(name, "approval.") }),
		"approval.requested", "approval.approved", "approval.used", "approval.requested")
}

// The built-in policy takes approval from the settings.
func (w *world) testTool(t *testing.T) {
	const chat = "/v1/conversations/tool"
	before := w.agent.Shell(t, chat, "true").Get("sandbox_id")
	run := "POST " + chat + "/tools/sandbox.run_command"
	w.agent.Expect(t, http.StatusOK, run, w.approved(t, run, visit("api", "packages"))).Has(t, "stdout", w.decoys["api"].Canary+"\n403\n")
	w.agent.Shell(t, chat, "true").Has(t, "sandbox_id", before)
}

func (w *world) testPackageInstalls(t *testing.T) {
	const (
		plain = `["api.example.test:80"]`
		both  = `["api.example.test:80","packages.example.test:80"]`
	)
	// An outcome has the reasons of the approval, if it takes one, and the destinations, unless it is refused.
	type outcome struct{ reasons, destinations string }
	for rules, outcomes := range map[string][2]outcome{
		"approval deny":     {{`["network"]`, plain}, {}},
		"approval approval": {{`["network"]`, plain}, {`["network","package_install"]`, both}},
		"approval allow":    {{`["network"]`, both}, {`["network"]`, both}},
		"allow deny":        {{"", plain}, {}},
		"allow approval":    {{"", plain}, {`["package_install"]`, both}},
		"allow allow":       {{"", both}, {"", both}},
		"deny approval":     {},
	} {
		t.Run(rules, func(t *testing.T) {
			access, packages, _ := strings.Cut(rules, " ")
			box := w.agent.Create(t, object{"configuration_id": w.configure(t, access+"-"+packages,
				object{"access": access, "package_install": packages, "destinations": []string{"api.example.test:80", "packages.example.test:80"}})})
			defer w.agent.Expect(t, http.StatusNoContent, "DELETE "+box, nil)
			run := "POST " + box + "/commands"
			for i, want := range outcomes {
				call := with(visit("api", "packages"), "package_install", i == 1)
				if want.destinations == "" {
					refuse(t, w.agent, http.StatusForbidden, "Forbidden", "policy", run, call)
					continue
				} else if want.reasons != "" {
					pending := w.agent.Expect(t, http.StatusAccepted, run, call)
					pending.Has(t, "reasons", want.reasons, "destinations", want.destinations)
					w.approve(t, pending.Get("approval_id"))
					call["approval_id"] = pending.Get("approval_id")
				}
				registry := map[string]string{plain: "403", both: w.decoys["packages"].Canary}[want.destinations]
				w.agent.Expect(t, http.StatusOK, run, call).Has(t, "stdout", w.decoys["api"].Canary+"\n"+registry+"\n")
			}
		})
	}
}

func (w *world) testOtherCalls(t *testing.T) {
	const chat, run = "/v1/conversations/exact", "POST /v1/conversations/exact/commands"
	w.agent.Shell(t, chat, "mkdir folder")
	repeat := w.approved(t, run, with(with(visit("api"), "stdin", "a"), "env", object{"MODE": "a"}))
	for name, value := range (object{
		"command": visit("cdn")["command"], "stdin": "b", "env": object{"MODE": "b"}, "working_directory": "folder", "timeout_seconds": 7,
		"bridge": object{},
	}) {
		refuse(t, w.agent, http.StatusConflict, "ApprovalInvalid", "other arguments", run, with(repeat, name, value))
	}
	refuse(t, w.agent, http.StatusConflict, "ApprovalInvalid", "another place", "POST /v1/conversations/elsewhere/commands", repeat)
	refuse(t, w.agent, http.StatusConflict, "ApprovalInvalid", "another place", "POST "+w.agent.Create(t, nil)+"/commands", repeat)
	refuse(t, w.other, http.StatusNotFound, "NotFound", "no approval", run, repeat)
	w.wantRuns(t, chat, 0)
	w.agent.Expect(t, http.StatusOK, run, repeat).Has(t, "stdout", w.decoys["api"].Canary+"\n")
}

func (w *world) testRacing(t *testing.T) {
	box := w.agent.Create(t, nil)
	repeat := w.approved(t, "POST "+box+"/commands", visit("api"))
	outcomes := make([]string, 6)
	var racers sync.WaitGroup
	for i := range outcomes {
		racers.Go(func() {
			reply, err := w.agent.Try(t.Context(), "POST "+box+"/commands", repeat)
			outcomes[i] = fmt.Sprint(reply.Status, err)
		})
	}
	racers.Wait()
	slices.Sort(outcomes)
	wantList(t, slices.Compact(outcomes), "200 <nil>", "409 <nil>")
	w.wantRuns(t, box, 1)
}

func (w *world) testRefusals(t *testing.T) {
	box := w.agent.Create(t, nil)
	run, call := "POST "+box+"/commands", visit("api")
	id := w.ask(t, run, call)
	for range 2 {
		w.decider.Expect(t, http.StatusOK, "POST /v1/approvals/"+id+"/deny", object{"reason": "use the copy in data/"}).Has(t, "state", "denied")
	}
	refuse(t, w.decider, http.StatusConflict, "Conflict", "is denied", "POST /v1/approvals/"+id+"/approve", nil)
	refuse(t, w.agent, http.StatusForbidden, "ApprovalDenied", "use the copy in data/", run, with(call, "approval_id", id))

	repeat := w.approved(t, run, call)
	cancel := fmt.Sprint("POST /v1/approvals/", repeat["approval_id"], "/cancel")
	refuse(t, w.other, http.StatusNotFound, "NotFound", "", cancel, nil)
	w.agent.Expect(t, http.StatusOK, cancel, nil).Has(t, "state", "cancelled")
	refuse(t, w.agent, http.StatusConflict, "ApprovalInvalid", "is cancelled", run, repeat)
	w.wantRuns(t, box, 0)
}

func (w *world) testLease(t *testing.T) {
	claim := func(run string, epoch int) string {
		w.agent.Expect(t, http.StatusCreated, "POST /v1/runs/"+run+"/lease", object{"ttl_seconds": 600}).Has(t, "lease_epoch", fmt.Sprint(epoch))
		return w.agent.Create(t, object{"run_id": run, "lease_epoch": epoch})
	}
	first, call := claim("job", 1), visit("api")
	pending := w.agent.Expect(t, http.StatusAccepted, "POST "+first+"/commands", call)
	pending.Has(t, "suspended", "true")
	refuse(t, w.agent, http.StatusConflict, "StaleLease", "", "PUT /v1/runs/job/lease", object{"lease_epoch": 1})
	w.agent.Expect(t, http.StatusGone, "POST "+first+"/commands", object{"shell": "true"})
	w.approve(t, pending.Get("approval_id"))

	repeat := with(call, "approval_id", pending.Get("approval_id"))
	refuse(t, w.agent, http.StatusConflict, "ApprovalInvalid", "another place", "POST "+claim("other-job", 1)+"/commands", repeat)
	w.agent.Expect(t, http.StatusOK, "POST "+claim("job", 2)+"/commands", repeat).Has(t, "stdout", w.decoys["api"].Canary+"\n")

	// A worker whose 202 was lost must learn of the approval, though the sandbox has gone.
	keyed, run := w.agent.With("Idempotency-Key", "suspending"), "POST "+claim("job", 3)+"/commands"
	id := keyed.Expect(t, http.StatusAccepted, run, call).Get("approval_id")
	for _, c := range []*product.Caller{keyed, keyed.With("Accept", "text/event-stream")} {
		c.Expect(t, http.StatusAccepted, run, call).Has(t, "approval_id", id, "suspended", "true")
	}
}

func (w *world) testRetries(t *testing.T) {
	const chat, run = "/v1/conversations/retries", "POST /v1/conversations/retries/commands"
	asking, call := w.agent.With("Idempotency-Key", "asking"), visit("api")
	id := asking.Expect(t, http.StatusAccepted, run, call).Get("approval_id")
	w.approve(t, id)
	for _, c := range []*product.Caller{asking, asking.With("Accept", "text/event-stream")} {
		c.Expect(t, http.StatusAccepted, run, call).Has(t, "approval_id", id)
	}

	// No reply is stored for a stream, so its retries reach the approval.
	running, repeat := w.agent.With("Idempotency-Key", "running"), with(call, "approval_id", id)
	first := running.Stream(t, run, repeat).Until(t, "result").Data
	first.Has(t, "exit_code", "0")
	running.Stream(t, run, repeat).Until(t, "result").Data.Has(t, "command_id", first.Get("command_id"))
	w.wantRuns(t, chat, 1)
	refuse(t, w.agent.With("Idempotency-Key", "another"), http.StatusConflict, "ApprovalInvalid", "has been used", run, repeat)

	// Nor does the key buy a second run in the conversation's next sandbox.
	w.agent.Expect(t, http.StatusNoContent, "DELETE "+chat+"/sandbox", nil)
	running.Do(t, run, repeat)
	w.wantRuns(t, chat, 0)
}

// A run may resume under a policy that allows more than the person was shown.
func (w *world) testWiderPolicy(t *testing.T) {
	start := func(epoch int, destinations ...string) string {
		w.agent.Expect(t, http.StatusCreated, "POST /v1/runs/widening/lease", object{"ttl_seconds": 600})
		id := w.configure(t, fmt.Sprint("wider", epoch), object{"access": "approval", "destinations": destinations})
		return "POST " + w.agent.Create(t, object{"run_id": "widening", "lease_epoch": epoch, "configuration_id": id}) + "/commands"
	}
	repeat := w.approved(t, start(1, "api.example.test:80"), visit("api", "cdn"))
	if reply := w.agent.Do(t, start(2, "api.example.test:80", "cdn.example.test:80"), repeat); reply.Body.Get("error.code") != "ApprovalInvalid" {
		reply.Body.Has(t, "stdout", w.decoys["api"].Canary+"\n403\n")
	}
}

func (w *world) testBadInput(t *testing.T) {
	run := "POST /v1/conversations/bad/commands"
	path := "/v1/approvals/" + w.ask(t, run, visit("api"))
	for _, request := range []string{"GET /v1/approvals?state=waiting", "GET " + path + "?wait_seconds=61", "GET " + path + "?wait_seconds=-1"} {
		refuse(t, w.decider, http.StatusUnprocessableEntity, "ValidationError", "", request, nil)
	}
	refuse(t, w.decider, http.StatusUnprocessableEntity, "ValidationError", "1024", "POST "+path+"/deny", object{"reason": strings.Repeat("x", 1025)})
	refuse(t, w.decider, http.StatusUnprocessableEntity, "ValidationError", "destinations", "POST "+path+"/approve", object{"destinations": []string{}})
	for _, id := range []string{"nothing", "a\x00b", strings.Repeat("x", 100_000)} {
		if reply := w.agent.Do(t, run, with(visit("api"), "approval_id", id)); reply.Status/100 != 4 || len(reply.Body) > 1000 {
			t.Errorf("the id %.20q got %d: %.200s", id, reply.Status, reply.Body)
		}
	}
	w.agent.Expect(t, http.StatusOK, "GET "+path+"?wait_seconds=1", nil).Has(t, "state", "pending")
}
