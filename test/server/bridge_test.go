//go:build linux

package server

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/test/rig/product"
)

func TestBridge(t *testing.T) {
	t.Parallel()
	share(t, serveDev(t, product.Install(t), "").Caller, map[string]func(*testing.T, *product.Caller){
		"Glovebox's tools": testBridgedTools, "declared tools": testDeclaredTools, "an approval in time": testHeldCall,
		"a run is suspended": testSuspendedRun, "a conversation's script is suspended": testSuspendedConversation,
		"a suspended script does nothing more": testNothingAfterSuspension, "a script is killed while it waits": testKilledWhileWaiting,
		"a yes serves one command": testOneYesOneCommand, "a deleted conversation leaves nothing": testForgottenScript,
		"a script that ends leaves no approval": testAbandonedApproval, "files are put back for every hold": testRestoredFiles,
	})
}

// attempt defines a Python function that prints a call's result, or its error's code.
const attempt = `import glovebox
def attempt(name, **arguments):
    try:
        print(glovebox.call(name, arguments), flush=True)
    except glovebox.ToolError as error:
        print(error.code, flush=True)
`

func bridgeWith(waitSeconds int) object {
	return object{"tools": []object{{"name": "look"}, {"name": "send", "requires_approval": true}}, "approval_wait_seconds": waitSeconds}
}

// script is a command whose events a test follows.
type script struct {
	*product.Stream
	c    *product.Caller
	path string
}

func startScript(t *testing.T, c *product.Caller, box string, command object) script {
	t.Helper()
	stream := c.Stream(t, "POST "+box+"/commands", command)
	started := stream.Until(t, "started").Data
	return script{stream, c, "/v1/sandboxes/" + started.Get("sandbox_id") + "/commands/" + started.Get("command_id")}
}

// next returns the next event that isn't output, which must have a name.
func (s script) next(t *testing.T, name string) product.Document {
	t.Helper()
	for {
		event, err := s.Next()
		if must(t, err); event.Name == name {
			return event.Data
		} else if event.Name != "stdout" && event.Name != "stderr" {
			t.Fatalf("got %s, want %s: %s", event.Name, name, event.Data)
		}
	}
}

// answer answers the next call, which must be of a tool.
func (s script) answer(t *testing.T, tool string, answer object) product.Document {
	t.Helper()
	call := s.next(t, "call")
	call.Has(t, "call", tool)
	s.c.Expect(t, http.StatusNoContent, "PUT "+s.path+"/calls/"+call.Get("call_id"), answer)
	return call
}

func decide(t *testing.T, c *product.Caller, waiting product.Document, verdict string) {
	t.Helper()
	c.Expect(t, http.StatusOK, "POST /v1/approvals/"+waiting.Get("approval_id")+"/"+verdict, "{}")
}

func testBridgedTools(t *testing.T, c *product.Caller) {
	box := create(t, c, "default")
	source := attempt + `
glovebox.write_text("f", "from a script")
print(glovebox.read_text("f"), open("f").read(), glovebox.call("workspace.read_text", path="f")["trust"])
print(glovebox.read_artifact(glovebox.call("artifact.export", text="mine?")["artifact_id"])["trust"])
attempt("sandbox.run_command", command=["true"])
attempt("sandbox_run_command", command=["true"])
attempt("nothing")
attempt("workspace.read_text", path="../f")
attempt("workspace.read_text", file="f")`
	const want = "from a script from a script EXTERNAL_UNTRUSTED\nEXTERNAL_UNTRUSTED\nForbidden\nForbidden\nNotFound\nWorkspaceEscape\nToolValidationError\n"
	run(t, c, box, object{"python": source, "bridge": object{}}).Has(t, "stdout", want, "stderr", "")
	callTool(t, c, box, "sandbox.run_command?bridge=true", object{"command": []string{"python3", "-c", source}}).Has(t, "stdout", want)
	c.Shell(t, box, "env | grep -c BRIDGE").Has(t, "stdout", "0\n")

	for field, bridge := range map[string]any{
		"bridge": true, "bridge.tools": bridgeWith(0), "bridge.approval_wait_seconds": object{"approval_wait_seconds": 301},
	} {
		wantField(t, c, "POST "+box+"/commands", object{"shell": "true", "bridge": bridge}, field, http.StatusUnprocessableEntity)
	}
	for _, name := range []string{"", "a b", "artifact_read", "twice"} {
		wantField(t, c.With("Accept", "text/event-stream"), "POST "+box+"/commands",
			object{"shell": "true", "bridge": object{"tools": []object{{"name": "twice"}, {"name": name}}}}, "bridge.tools[1].name", http.StatusUnprocessableEntity)
	}
}

// testBridgeScopes needs a server with keys.
func testBridgeScopes(t *testing.T, admin *product.Caller) {
	c, box := newKey(t, admin, object{"scopes": []string{"sandbox.execute", "workspace.read"}}), newConversation()
	s := startScript(t, c, box, object{"bridge": bridgeWith(0), "python": attempt + `attempt("look"); attempt("artifact.export", text=""); attempt("workspace.list_files", path="x")`})
	call := s.next(t, "call")
	// An administrator who looks on lends the script nothing.
	admin.Stream(t, "GET "+s.path+"/events", nil).Until(t, "call")
	c.Expect(t, http.StatusNoContent, "PUT "+s.path+"/calls/"+call.Get("call_id"), "{}")
	s.next(t, "result").Has(t, "stdout", "None\nForbidden\nNotFound\n")
	wantList(t, admin.Expect(t, http.StatusOK, "GET "+box+"/events?type=tool.refused", nil).Each("details.tool"), "artifact.export")

	// Nor does the record of a run with more scopes.
	id := admin.Expect(t, http.StatusCreated, "POST /v1/artifacts", secretText).Get("artifact_id")
	command := object{"bridge": bridgeWith(0), "python": attempt + `attempt("artifact.read", artifact_id="` + id + `"); attempt("send")`}
	contains(t, startScript(t, admin, box, command).Until(t, "suspended").Data.Get("result.stdout"), secretText)
	startScript(t, c, box, command).Until(t, "suspended").Data.Has(t, "result.stdout", "Forbidden\n")
}

func testDeclaredTools(t *testing.T, c *product.Caller) {
	box := create(t, c, "default")
	// Without a suspension, the second run is a new one.
	for range 2 {
		s := startScript(t, c, box, object{"bridge": bridgeWith(0), "python": attempt + `attempt("look", q="a"); attempt("look", q="b")`})
		first := s.answer(t, "look", object{"result": []int{1, 2}})
		first.Has(t, "arguments", `{"q":"a"}`, "ordinal", "1")
		second := s.next(t, "call")

		// A caller that attaches again is told only of what is open.
		again := script{c.Stream(t, "GET "+s.path+"/events", nil), c, s.path}
		again.next(t, "started")
		c.Expect(t, http.StatusNoContent, "PUT "+s.path+"/calls/"+first.Get("call_id"), object{"result": "too late"})
		refuse(t, c, http.StatusNotFound, "NotFound", "PUT "+s.path+"/calls/unknown", "{}")
		refuse(t, c, http.StatusRequestEntityTooLarge, "TooLarge", "PUT "+s.path+"/calls/"+second.Get("call_id"), object{"result": strings.Repeat("a", 1<<20)})
		again.answer(t, "look", object{"error": "no such thing"}).Has(t, "call_id", second.Get("call_id"))
		s.next(t, "result").Has(t, "stdout", "[1, 2]\nToolError\n")
	}
}

func testHeldCall(t *testing.T, c *product.Caller) {
	s := startScript(t, c, create(t, c, "default"), object{"bridge": bridgeWith(300), "timeout_seconds": 5, "python": attempt + `attempt("send", to="a"); attempt("send", to="a")`})
	waiting := s.next(t, "waiting")
	c.Expect(t, http.StatusOK, "GET /v1/approvals/"+waiting.Get("approval_id"), nil).Has(t, "tool", "send", "arguments.to", "a", "state", "pending")
	refuse(t, c, http.StatusNotFound, "NotFound", "PUT "+s.path+"/calls/"+waiting.Get("call_id"), "{}")
	time.Sleep(6 * time.Second)
	decide(t, c, waiting, "approve")
	s.answer(t, "send", object{"result": "sent"})
	// The same call again needs a yes of its own.
	decide(t, c, s.next(t, "waiting"), "deny")
	s.next(t, "result").Has(t, "exit_code", "0", "stdout", "sent\nApprovalDenied\n")
}

const threeCalls = attempt + `attempt("look", q="a")
glovebox.write_text("draft", "dear reader")
attempt("send", text=open("draft").read())
print(glovebox.export("draft")["size_bytes"])`

func testSuspendedRun(t *testing.T, c *product.Caller) {
	runID := newName()
	resume := func() string {
		epoch := c.Expect(t, http.StatusCreated, "POST /v1/runs/"+runID+"/lease", object{"ttl_seconds": 300}).Get("lease_epoch")
		box := c.Create(t, `{"run_id": "`+runID+`", "lease_epoch": `+epoch+`}`)
		c.Expect(t, http.StatusOK, "PUT "+file(box, "job.py"), threeCalls)
		return box
	}
	command := object{"command": []string{"python3", "job.py"}, "bridge": bridgeWith(1)}
	first := resume()
	s := startScript(t, c, first, command)
	s.answer(t, "look", object{"result": "found"})
	waiting := s.next(t, "waiting")
	s.next(t, "suspended").Has(t, "approval_id", waiting.Get("approval_id"), "suspended", "true", "result.stdout", "found\n", "result.killed_by", "CANCELLED")
	c.Expect(t, http.StatusOK, "GET "+first, nil).Has(t, "end_reason", "lease_released")
	c.Expect(t, http.StatusAccepted, "GET "+s.path, nil).Has(t, "approval_id", waiting.Get("approval_id"), "suspended", "true")

	// Too early: it waits for the same approval, and repeats nothing.
	command["approval_id"] = waiting.Get("approval_id")
	s = startScript(t, c, resume(), command)
	s.next(t, "waiting").Has(t, "approval_id", waiting.Get("approval_id"))
	s.next(t, "suspended")

	decide(t, c, waiting, "approve")
	last := resume()
	keyed := c.With("Idempotency-Key", runID)
	s = startScript(t, keyed, last, command)
	s.answer(t, "send", object{"result": "sent"}).Has(t, "arguments.text", "dear reader", "call_id", waiting.Get("call_id"))
	s.next(t, "result").Has(t, "exit_code", "0", "stdout", "found\nsent\n11\n")
	startScript(t, keyed, last, command).next(t, "result").Has(t, "exit_code", "0")
	events := func(box, kind string) []string {
		return c.Expect(t, http.StatusOK, "GET "+box+"/events?type="+kind, nil).Each("details.tool")
	}
	wantList(t, events(first, "tool.called"), "look", "workspace.write_text")
	wantList(t, events(last, "tool.replayed"), "look", "workspace.write_text")
	wantList(t, events(last, "tool.called"), "send", "artifact.export")

	// The approval is spent, and the record has gone with the script's end.
	refuse(t, c.With("Accept", "text/event-stream"), http.StatusConflict, "ApprovalInvalid", "POST "+last+"/commands", command)
	delete(command, "approval_id")
	s = startScript(t, c, last, command)
	s.answer(t, "look", object{"result": "found again"})
	if again := s.next(t, "waiting"); again.Get("approval_id") == waiting.Get("approval_id") {
		t.Errorf("the new run waits for the old approval: %s", again)
	}
	s.next(t, "suspended")
}

func testSuspendedConversation(t *testing.T, c *product.Caller) {
	box := newConversation()
	command := object{"command": []string{"python3", "-u", "job.py", "draft"}, "bridge": bridgeWith(0)}
	suspend := func(source string) product.Document {
		c.Expect(t, http.StatusOK, "PUT "+file(box, "job.py"), source)
		s := startScript(t, c, box, command)
		s.answer(t, "look", object{"result": "found"})
		s.next(t, "waiting")
		return s.next(t, "suspended")
	}
	suspend(threeCalls+"\n# Another script has calls of its own.").Has(t, "suspended", "false")
	suspended := suspend(threeCalls)
	c.Expect(t, http.StatusAccepted, "GET "+box+"/commands/"+suspended.Get("result.command_id"), nil).Has(t, "approval_id", suspended.Get("approval_id"))
	decide(t, c, suspended, "approve")

	// A run that fails short of the call leaves it to the next.
	c.Shell(t, box, "mv draft aside")
	startScript(t, c, box, command).next(t, "result").Has(t, "exit_code", "1", "stdout", "found\n")
	c.Shell(t, box, "mv aside draft")
	s := startScript(t, c, box, command)
	s.answer(t, "send", object{"result": "sent"})
	s.next(t, "result").Has(t, "stdout", "found\nsent\n11\n", "sandbox_id", suspended.Get("result.sandbox_id"))
	if writes := c.Expect(t, http.StatusOK, "GET "+box+"/events?type=file.written", nil).Each("details.path"); len(writes) != 4 {
		t.Errorf("the two scripts and their two drafts made the writes %q", writes)
	}
}

func testNothingAfterSuspension(t *testing.T, c *product.Caller) {
	box := create(t, c, "default")
	for range 15 {
		suspended := startScript(t, c, box, object{"bridge": bridgeWith(0), "python": attempt + `attempt("send"); open("fallback", "w")`}).Until(t, "suspended").Data
		suspended.Has(t, "result.stdout", "", "result.files_changed", "[]")
	}
}

func lookThenSend(waitSeconds int) object {
	return object{"bridge": bridgeWith(waitSeconds), "python": attempt + `attempt("look"); attempt("send")`}
}

func testKilledWhileWaiting(t *testing.T, c *product.Caller) {
	box := newConversation()
	s := startScript(t, c, box, lookThenSend(300))
	s.answer(t, "look", object{"result": "found"})
	waiting := s.next(t, "waiting")
	c.Expect(t, http.StatusNoContent, "DELETE "+box+"/sandbox", nil)
	s.next(t, "result").Has(t, "killed_by", "CANCELLED")
	decide(t, c, waiting, "approve")
	s = startScript(t, c, box, lookThenSend(300))
	s.answer(t, "send", object{"result": "sent"})
	s.next(t, "result").Has(t, "stdout", "found\nsent\n")
}

func testOneYesOneCommand(t *testing.T, c *product.Caller) {
	box := create(t, c, "default")
	s := startScript(t, c, box, lookThenSend(300))
	s.answer(t, "look", object{})
	first := s.next(t, "waiting")
	decide(t, c, first, "approve")
	s.next(t, "call")
	c.Expect(t, http.StatusOK, "POST "+s.path+"/cancel", "{}")

	again := startScript(t, c, box, lookThenSend(300))
	if second := again.next(t, "waiting"); second.Get("approval_id") == first.Get("approval_id") {
		t.Errorf("it waits for the approval that is spent: %s", second)
	}
	// The first caller's answer settles it, however late.
	c.Expect(t, http.StatusNoContent, "PUT "+s.path+"/calls/"+first.Get("call_id"), object{"result": "sent"})
	again.next(t, "result").Has(t, "stdout", "None\nsent\n")
}

func testForgottenScript(t *testing.T, c *product.Caller) {
	box := newConversation()
	for range 2 {
		s := startScript(t, c, box, lookThenSend(0))
		s.answer(t, "look", object{})
		waiting := s.next(t, "waiting")
		s.next(t, "suspended")
		decide(t, c, waiting, "approve")
		c.Expect(t, http.StatusNoContent, "DELETE "+box, nil)
		c.Expect(t, http.StatusOK, "GET /v1/approvals/"+waiting.Get("approval_id"), nil).Has(t, "state", "cancelled")
	}
}

func testAbandonedApproval(t *testing.T, c *product.Caller) {
	box := create(t, c, "default")
	s := startScript(t, c, box, object{"bridge": bridgeWith(300), "shell": `python3 -c 'import glovebox; glovebox.call("send")' & ` + waitFor("go") + "exit 1"})
	waiting := s.next(t, "waiting")
	c.Expect(t, http.StatusOK, "PUT "+file(box, "go"), "")
	s.next(t, "result")
	c.Expect(t, http.StatusOK, "GET /v1/approvals/"+waiting.Get("approval_id"), nil).Has(t, "state", "cancelled")
}

func testRestoredFiles(t *testing.T, c *product.Caller) {
	box := newConversation()
	command := object{"bridge": bridgeWith(0), "python": attempt + `
for i in range(40):
    glovebox.write_text(str(i), "x")
    open(str(i))
attempt("send")`}
	for range 2 {
		s := startScript(t, c, box, command)
		c.Stream(t, "GET "+s.path+"/events", nil)
		s.next(t, "waiting")
		s.next(t, "suspended")
		c.Expect(t, http.StatusNoContent, "DELETE "+box+"/sandbox", nil)
	}
}
