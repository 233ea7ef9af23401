//go:build linux

package server

import (
	"cmp"
	"fmt"
	"net/http"
	"path"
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
	if n.artifactID == "" || c.Do(t, "GET /v1/artifacts/"+n.artifactID, nil).Status != http.StatusOK {
		n.artifactID = c.Expect(t, http.StatusCreated, "POST /v1/artifacts?filename=secret", secretText).Get("artifact_id")
	}
}

func tinyImage(t *testing.T) string {
	t.Helper()
	return string(registry.Tar(t, map[string]string{"bin/sh": newName()}))
}

// secrets returns what no other tenant may learn.
func (n *tenant) secrets() []string {
	return []string{secretText, n.name, n.image, n.conversation, n.sandboxID, n.commandID, n.keyID, n.callID, n.approvalID, n.artifactID}
}

// state returns text that differs after any change.
func (n *tenant) state(t *testing.T) string {
	t.Helper()
	state := fmt.Sprintln(n.admin.Expect(t, http.StatusOK, "GET /v1/sandboxes", nil).Each("id"))
	for _, path := range []string{
		"events?order=newest&limit=1", "classes?name=" + n.name, "policies?name=" + n.name, "configurations/" + n.name, "images", "keys/" + n.keyID,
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
	}
	switch {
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
	switch strings.TrimSuffix(o.ID, "InConversation") {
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
