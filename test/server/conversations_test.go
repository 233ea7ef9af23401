//go:build linux

package server

import (
	"net/http"
	"path"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/product"
)

func TestConversations(t *testing.T) {
	t.Parallel()
	install := product.Install(t)
	c := serveDev(t, install, "").Caller
	t.Run("first use", func(t *testing.T) { testFirstUse(t, c) })
	t.Run("ephemeral", func(t *testing.T) {
		name, conversation := configure(t, c, "", "", ""), newConversation()
		run(t, c, conversation, object{"shell": "touch f", "configuration_id": name})
		idleOut(t, c, name, conversation)
		c.Shell(t, conversation, "ls").Has(t, "stdout", "", "reset", "workspace")
		c.Shell(t, conversation, "true").Has(t, "reset", "<missing>")
		wantList(t, install.Volumes())
	})
	t.Run("persistent", func(t *testing.T) { testPersistence(t, install, c) })
}

func TestRootless(t *testing.T) {
	t.Parallel()
	install := product.InstallRootless(t)
	server := serveDev(t, install, "")
	testPersistence(t, install, server.Caller)
	testRestart(t, server)
}

func testFirstUse(t *testing.T, c *product.Caller) {
	conversation := newConversation()
	// Neither a read nor a mistake begins one.
	c.Expect(t, http.StatusNotFound, "GET "+conversation+"/entries", nil)
	c.Expect(t, http.StatusUnprocessableEntity, "POST "+conversation+"/commands", object{"command": []string{}})
	c.Expect(t, http.StatusUnprocessableEntity, "PUT "+file(conversation, "../f"), "x")
	c.Expect(t, http.StatusNotFound, "GET "+conversation+"/sandbox", nil)

	id := agreed(t, race(t, c, "POST "+conversation+"/execute-command", object{"shell": "echo x >> n", "configuration_id": "interactive"}), http.StatusOK, "sandbox_id")
	c.Shell(t, conversation, "wc -l < n").Has(t, "stdout", "6\n", "reset", "<missing>")
	c.Expect(t, http.StatusOK, "POST /v1/sandboxes", object{"conversation_id": path.Base(conversation)}).Has(t, "id", id, "configuration_id", "interactive")
	refuse(t, c, http.StatusConflict, "Conflict", "POST "+conversation+"/commands", object{"shell": "true", "configuration_id": "default"})
}

// idleOut has a conversation's sandbox end for want of use.
func idleOut(t *testing.T, c *product.Caller, configuration, conversation string) {
	t.Helper()
	edit(t, c, configuration, object{"idle_timeout": "1s"})
	await(t, c, conversation+"/sandbox", "end_reason", "idle")
	edit(t, c, configuration, object{})
}

func testPersistence(t *testing.T, install *product.Installation, c *product.Caller) {
	name, conversation := configure(t, c, "workspace: dedicated", "", ""), newConversation()
	wantVolumes := func(count int) {
		t.Helper()
		if !product.Eventually(func() bool { return len(install.Volumes()) == count }) {
			t.Errorf("want %d volumes, got %q", count, install.Volumes())
		}
	}
	c.Expect(t, http.StatusOK, "PUT "+file(conversation, "d/f")+"&configuration_id="+name, "kept")
	first := c.Shell(t, conversation, "echo x >> d/f && touch /tmp/t")
	first.Has(t, "exit_code", "0", "reset", "<missing>")
	idleOut(t, c, name, conversation)
	wantVolumes(1)

	// A download starts the next sandbox, and the news waits for a result.
	wantFile(t, c, conversation, "d/f", "keptx\n")
	c.Shell(t, conversation, "cat d/f; test -e /tmp/t").Has(t, "stdout", "keptx\n", "exit_code", "1", "reset", "processes", "files_changed", "[]")
	c.Shell(t, conversation, "true").Has(t, "reset", "<missing>")
	// The sandbox before has no say over the workspace any more.
	c.Expect(t, http.StatusNoContent, "DELETE /v1/sandboxes/"+first.Get("sandbox_id"), nil)
	wantFile(t, c, conversation, "d/f", "keptx\n")

	c.Expect(t, http.StatusNoContent, "DELETE "+conversation+"/sandbox", nil)
	wantVolumes(0)
	c.Shell(t, conversation, "ls -A").Has(t, "stdout", "", "reset", "workspace")
	c.Expect(t, http.StatusOK, "GET "+conversation+"/sandbox", nil).Has(t, "configuration_id", name, "persistent", "true")
	wantVolumes(1)

	c.Expect(t, http.StatusNoContent, "DELETE "+conversation, nil)
	wantVolumes(0)
	c.Shell(t, conversation, "true").Has(t, "reset", "<missing>")
	c.Expect(t, http.StatusOK, "GET "+conversation+"/sandbox", nil).Has(t, "configuration_id", "default", "persistent", "false")
}
