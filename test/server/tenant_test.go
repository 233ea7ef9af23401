//go:build linux

package server

import (
	"cmp"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/registry"
)

// tenant has one of everything, and a request that works for every operation.
type tenant struct {
	admin *product.Caller
	// pullable is in a registry that every tenant may use.
	pullable string

	// name is that of its run, class, policy and configuration.
	name                                             string
	image, conversation, sandboxID, commandID, keyID string
	// A suspended script has left the first three.
	scriptID, callID, approvalID, artifactID string
	// A script with the bridge must run alone, so processes and cells have another conversation.
	busyConversation, busySandboxID, processID, cellID string
}

const secretText = "for its owner alone"

// furnish replaces whatever an operation may have used up. The names are new, so no other tenant has them too.
func (n *tenant) furnish(t *testing.T) {
	t.Helper()
	c := n.admin
	n.name, n.conversation = newName(), cmp.Or(n.conversation, newName())
	// The configuration names neither, or they could not be deleted.
	c.Expect(t, http.StatusOK, "POST /v1/apply", fmt.Sprintf(
		"{kind: Class, name: %[1]s}\n---\n{kind: Policy, name: %[1]s}\n---\n{kind: Configuration, name: %[1]s, class: default, policy: default}\n", n.name))
	c.Expect(t, http.StatusCreated, "POST /v1/runs/"+n.name+"/lease", object{"ttl_seconds": 600})
	n.keyID = c.Expect(t, http.StatusCreated, "POST /v1/keys", nil).Get("id")
	if n.image == "" || c.Do(t, "GET /v1/images/"+n.image, nil).Status != http.StatusOK {
		n.image = newName()
		c.Expect(t, http.StatusCreated, "POST /v1/images/imports?name="+n.image, tinyImage(t))
	}
	conversation := "/v1/conversations/" + n.conversation
	c.Expect(t, http.StatusOK, "PUT "+file(conversation, "secret"), secretText)
	if id := c.Expect(t, http.StatusOK, "GET "+conversation+"/sandbox", nil).Get("id"); id != n.sandboxID {
		n.sandboxID, n.commandID = id, c.Shell(t, conversation, "cat secret").Get("command_id")
		n.approvalID = ""
	}
	if n.approvalID == "" || c.Expect(t, http.StatusOK, "GET /v1/approvals/"+n.approvalID, nil).Get("state") != "pending" {
		s := startScript(t, c, conversation, object{"bridge": bridgeWith(0), "python": attempt + `attempt("look"); attempt("send") # ` + n.name})
		n.scriptID, n.callID = path.Base(s.path), s.answer(t, "look", object{"result": secretText}).Get("call_id")
		n.approvalID = s.Until(t, "suspended").Data.Get("approval_id")
	}
	n.furnishBackground(t)
	if n.artifactID == "" || c.Do(t, "GET /v1/artifacts/"+n.artifactID, nil).Status != http.StatusOK {
		n.artifactID = c.Expect(t, http.StatusCreated, "POST /v1/artifacts?filename=secret", secretText).Get("artifact_id")
	}
}

// furnishBackground gives it a terminal, and a cell in the default context.
func (n *tenant) furnishBackground(t *testing.T) {
	t.Helper()
	c := n.admin
	n.busyConversation = cmp.Or(n.busyConversation, newName())
	conversation := "/v1/conversations/" + n.busyConversation
	if n.processID == "" || c.Do(t, "GET "+conversation+"/processes/"+n.processID, nil).Body.Get("state") != "running" {
		started := c.Expect(t, http.StatusCreated, "POST "+conversation+"/processes", object{
			"configuration_id": "interactive", "shell": "stty -echo; echo " + secretText + "; exec sleep 900", "terminal": object{"columns": 80, "rows": 24},
		})
		n.busySandboxID, n.processID = started.Get("sandbox_id"), started.Get("process_id")
	}
	if !strings.Contains(string(c.Expect(t, http.StatusOK, "GET "+conversation+"/contexts", nil)), `"default"`) {
		n.cellID = runCell(t, c, conversation, object{"code": fmt.Sprintf("%q", secretText)}).Get("cell_id")
	}
}

var backgroundPath = regexp.MustCompile(`/(processes|cells|contexts)|_(cell|process)`)

func tinyImage(t *testing.T) string {
	t.Helper()
	return string(registry.Tar(t, map[string]string{"bin/sh": newName()}))
}

// secrets returns what no other tenant may learn.
func (n *tenant) secrets() []string {
	return []string{
		secretText, n.name, n.image, n.conversation, n.sandboxID, n.commandID, n.keyID, n.callID, n.approvalID, n.artifactID,
		n.busyConversation, n.busySandboxID, n.processID, n.cellID,
	}
}

// state returns text that differs after any change.
func (n *tenant) state(t *testing.T) string {
	t.Helper()
	state := fmt.Sprintln(n.admin.Expect(t, http.StatusOK, "GET /v1/sandboxes", nil).Each("id"))
	// A process's end is recorded a moment after it, and so perhaps during a later request.
	events := n.admin.Expect(t, http.StatusOK, "GET /v1/events?order=newest&limit=10", nil)
	state += events.Each("id")[slices.IndexFunc(events.Each("type"), func(name string) bool { return name != "process.finished" })]
	state += fmt.Sprintln(n.admin.Expect(t, http.StatusOK, "GET /v1/sandboxes/"+n.busySandboxID+"/processes/"+n.processID, nil).Get("terminal"))
	for _, path := range []string{
		"classes?name=" + n.name, "policies?name=" + n.name, "configurations/" + n.name, "images", "keys/" + n.keyID,
		"runs/" + n.name + "/lease", "sandboxes/" + n.sandboxID + "/entries?recursive=true", "artifacts", "approvals/" + n.approvalID,
	} {
		state += string(n.admin.Expect(t, http.StatusOK, "GET /v1/"+path, nil))
	}
	return state
}

func (n *tenant) wantState(t *testing.T, before string) {
	t.Helper()
	if after := n.state(t); after != before {
		t.Errorf("the tenant had\n%s\nand now has\n%s", before, after)
	}
}

// example is a request.
type example struct {
	method, path, query, body string
	headers                   map[string]string
}

func (e example) line() string { return strings.TrimSuffix(e.method+" "+e.path+"?"+e.query, "?") }

func (e example) by(c *product.Caller) *product.Caller {
	for name, value := range e.headers {
		c = c.With(name, value)
	}
	return c
}

func (e example) send(t *testing.T, c *product.Caller) product.Reply {
	t.Helper()
	return e.by(c).Do(t, e.line(), e.body)
}

// ids returns the value of each placeholder in a path.
func (n *tenant) ids(path string) map[string]string {
	ids := map[string]string{
		"sandbox_id": n.sandboxID, "conversation_id": n.conversation, "command_id": n.commandID,
		"run_id": n.name, "name": n.name, "id": n.name, "reference": n.image, "artifact_id": n.artifactID, "call_id": n.callID,
		"process_id": n.processID, "cell_id": n.cellID, "context_id": "default",
	}
	switch {
	case backgroundPath.MatchString(path):
		ids["sandbox_id"], ids["conversation_id"] = n.busySandboxID, n.busyConversation
	case strings.HasPrefix(path, "/v1/keys/"):
		ids["id"] = n.keyID
	case strings.HasPrefix(path, "/v1/approvals/"):
		ids["id"] = n.approvalID
	case strings.HasPrefix(path, "/v1/artifacts/"):
		ids["id"] = n.artifactID
	case strings.Contains(path, "/calls/"):
		ids["command_id"] = n.scriptID
	}
	return ids
}

func fill(path string, ids map[string]string) string {
	for name, id := range ids {
		path = strings.ReplaceAll(path, "{"+name+"}", id)
	}
	return path
}

// example returns a request on the tenant's own things. A new operation that
// needs more than its path fails the walk until it is given that here.
func (n *tenant) example(t *testing.T, o *operation) example {
	t.Helper()
	e := example{method: o.method, path: fill(o.path, n.ids(o.path))}
	// Another tenant's conversation of this name would otherwise get the default, which refuses.
	var interactive string
	if strings.HasSuffix(o.ID, "InConversation") && backgroundPath.MatchString(o.path) {
		if interactive = `, "configuration_id": "interactive"`; strings.Contains(o.path, "/tools/") {
			e.query = "configuration_id=interactive"
		}
	}
	switch strings.TrimSuffix(o.ID, "InConversation") {
	case "startProcess":
		e.body = `{"shell": "true"` + interactive + `}`
	case "runCell":
		e.body = `{"code": "1"` + interactive + `}`
	case "createContext":
		e.body = `{"context_id": "other"` + interactive + `}`
	case "writeProcess":
		e.body = `{"text": "x"}`
	case "signalProcess":
		e.body = `{"signal": "SIGCONT"}`
	case "resizeProcess":
		e.body = `{"columns": 40, "rows": 10}`
	case "followProcess":
		// The terminal's events would never end.
		ended := start(t, n.admin, "/v1/sandboxes/"+n.busySandboxID, object{"shell": "echo " + secretText})
		e.path = strings.Replace(e.path, n.processID, path.Base(ended), 1)
	case "callSandboxRunCell":
		e.body = `{"code": "1"}`
	case "callSandboxStartProcess":
		e.body = `{"command": ["true"]}`
	case "callSandboxReadProcess", "callSandboxStopProcess":
		e.body = `{"process_id": "` + n.processID + `"}`
	case "callSandboxWriteProcess":
		e.body = `{"process_id": "` + n.processID + `", "text": "x"}`
	case "createSandbox":
		e.body = `{"conversation_id": "` + n.conversation + `"}`
	case "runCommand", "executeCommand":
		e.body = `{"shell": "cat secret; echo x >> secret"}`
	case "readFile", "deleteFile":
		e.query = "path=secret"
	case "writeFile":
		e.query, e.body = "path=secret", "replaced"
	case "uploadFiles":
		contentType, body := form("secret", "replaced")
		e.headers, e.body = map[string]string{"Content-Type": contentType}, body
	case "makeDirectory":
		e.query = "path=" + newName()
	case "makeLink":
		e.query = "target=secret&path=" + newName()
	case "callSandboxRunCommand":
		e.body = `{"command": ["sh", "-c", "cat secret; echo x >> secret"]}`
	case "callWorkspaceReadText", "callArtifactExport", "exportFile":
		e.body = `{"path": "secret"}`
	case "callWorkspaceWriteText":
		e.body = `{"path": "secret", "text": "replaced"}`
	case "callArtifactRead", "importArtifact":
		e.body = `{"artifact_id": "` + n.artifactID + `"}`
	case "uploadArtifact":
		e.query, e.body = "filename=new", "content"
	case "claimArtifact":
		e.body = `{"conversation_id": "` + newName() + `"}`
	case "renewLease":
		e.body = `{"lease_epoch": 1}`
	case "releaseLease":
		e.query = "lease_epoch=1"
	case "publishClass":
		e.body = `{"name": "` + n.name + `", "workspace": "shared"}`
	case "publishPolicy":
		e.body = `{"name": "` + n.name + `", "process": {"background": true}}`
	case "createConfiguration":
		e.body = `{"id": "` + newName() + `", "class": "default", "policy": "default"}`
	case "updateConfiguration":
		e.headers, e.body = map[string]string{"If-Match": "*"}, `{"class": "assistant", "policy": "default"}`
	case "apply":
		e.body = catalogFile(n.name, "workspace: shared", "", "")
	case "pullImage":
		e.body = `{"reference": "` + n.pullable + `"}`
	case "importImage":
		e.query, e.body = "name="+newName(), tinyImage(t)
	}
	return e
}
