//go:build linux

package server

import (
	"net/http"
	"slices"
	"syscall"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/product"
)

// TestEndings ends each of a server's processes, in each way. After every one of
// them, a persistent workspace must still be there.
func TestEndings(t *testing.T) {
	t.Parallel()
	install := product.Install(t)
	server := serveDev(t, install, "shutdown_grace: 4s")
	c := server.Caller

	t.Run("restart", func(t *testing.T) { testRestart(t, server) })
	t.Run("graceful shutdown", func(t *testing.T) {
		longBox := c.Create(t, nil)
		long, _ := begin(t, c, longBox, "sleep 300")
		short, _ := begin(t, c, c.Create(t, nil), "sleep 1; echo done")
		// Clients that have stalled delay it, but only for a while.
		dial(t, c, "PUT "+file(longBox, "stalled"), 1)
		dial(t, c, "POST /v1/sandboxes", 1)
		must(t, server.Stop())
		short.Until(t, "result").Data.Has(t, "exit_code", "0", "stdout", "begun\ndone\n")
		long.Until(t, "result").Data.Has(t, "killed_by", "SERVICE_SHUTDOWN", "stdout", "begun\n")
		install.AssertNothingLeft(t)
		server.Start(t)
		c.Expect(t, http.StatusOK, "GET "+longBox, nil).Has(t, "end_reason", "shutdown")
	})
	for _, program := range []string{"glovebox-runsc", "glovebox-node"} {
		t.Run(program+" dies", func(t *testing.T) {
			conversation, box := keep(t, c)
			stream, _ := begin(t, c, box, "sleep 300")
			for _, pid := range install.Processes(program) {
				_ = syscall.Kill(pid, syscall.SIGKILL) // It may have gone with the one before.
			}
			stream.Until(t, "error").Data.Has(t, "error.code", "SandboxGone")
			refuse(t, c, http.StatusGone, "SandboxGone", "POST "+box+"/commands", object{"shell": "true"}).Has(t, "details.end_reason", "lost")
			wantKept(t, c, conversation)
		})
	}
	t.Run("SIGKILL", func(t *testing.T) {
		conversation, box := keep(t, c)
		begin(t, c, box, "sleep 300")
		before := slices.Concat(install.Processes("glovebox-runsc"), install.Processes("glovebox-node"))
		server.Kill()
		server.Start(t)
		after := slices.Concat(install.Processes("glovebox-runsc"), install.Processes("glovebox-node"))
		if len(before) < 2 || slices.ContainsFunc(before, func(pid int) bool { return slices.Contains(after, pid) }) {
			t.Errorf("the processes were %d, and are %d", before, after)
		}
		c.Expect(t, http.StatusOK, "GET "+box, nil).Has(t, "end_reason", "lost")
		wantList(t, owners(t, c))
		wantKept(t, c, conversation)
		must(t, server.Stop())
		install.AssertNothingLeft(t)
	})
}

// keep writes a file in a new persistent workspace, and returns the paths of its conversation and sandbox.
func keep(t *testing.T, c *product.Caller) (conversation, box string) {
	t.Helper()
	conversation = newConversation()
	return conversation, "/v1/sandboxes/" + run(t, c, conversation, object{"shell": "echo kept > f", "configuration_id": "assistant"}).Get("sandbox_id")
}

func wantKept(t *testing.T, c *product.Caller, conversation string) {
	t.Helper()
	c.Shell(t, conversation, "cat f").Has(t, "stdout", "kept\n", "reset", "processes")
}

func testRestart(t *testing.T, server *product.Server) {
	conversation, _ := keep(t, server.Caller)
	once := keyed(server.Caller)
	result := once.Shell(t, conversation, "echo x >> n")
	server.Start(t)
	wantKept(t, server.Caller, conversation)
	once.Shell(t, conversation, "echo x >> n").Has(t, "command_id", result.Get("command_id"))
	wantFile(t, server.Caller, conversation, "n", "x\n")
}
