//go:build linux

package mcp

import (
	"net/http"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox-sh/glovebox/test/rig/mcpclient"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

const ping = `{"jsonrpc":"2.0","id":1,"method":"ping"}`

func speaking(c *product.Caller) *product.Caller {
	return c.With("Content-Type", "application/json").With("Accept", "application/json, text/event-stream")
}

func TestServerWithoutCredentials(t *testing.T) {
	t.Parallel()
	server := product.Install(t).Serve(t, gated+"shutdown_grace: 1s\n")
	live := func() int { return len(server.Expect(t, http.StatusOK, "GET /v1/sandboxes", nil).Each("id")) }

	t.Run("conformance", func(t *testing.T) {
		for _, scenario := range []string{"server-initialize", "ping", "tools-list", "dns-rebinding-protection"} {
			if report, err := mcpclient.Conformance(t, server.URL+"/mcp", scenario); err != nil || !strings.Contains(report, " 0 failed") || strings.Contains(report, "Passed: 0") {
				t.Errorf("%s: %v\n%s", scenario, err, report)
			}
		}
	})
	t.Run("refusals", func(t *testing.T) {
		c := speaking(server.Caller)
		contains(t, c.Expect(t, http.StatusOK, "POST /mcp", "\uFEFF"+ping+"\r\n"), `"result"`)
		c.With("Origin", "http://pages.example.test").Expect(t, http.StatusForbidden, "POST /mcp", ping)
		c.Expect(t, http.StatusMethodNotAllowed, "GET /mcp", nil)
		c.Expect(t, http.StatusBadRequest, "DELETE /mcp", nil)
		c.With("Mcp-Session-Id", "../x").Expect(t, http.StatusBadRequest, "POST /mcp", ping)
		c.Expect(t, http.StatusRequestEntityTooLarge, "POST /mcp", ping+strings.Repeat(" ", 8<<20))
		c.Expect(t, http.StatusBadRequest, "POST /mcp", "["+ping+"]").Has(t, "error.code", "-32600")
		c.Expect(t, http.StatusBadRequest, "POST /mcp", "{").Has(t, "error.code", "-32700")
		for _, query := range []string{"conversation_id=a", "conversation=", "conversation=a&conversation=b"} {
			contains(t, c.Expect(t, http.StatusBadRequest, "POST /mcp?"+query, ping), "give conversation=ID")
		}
	})
	t.Run("each session has a sandbox until it ends", func(t *testing.T) {
		first, second := connect(t, overHTTP(server.Caller, "")), connect(t, overHTTP(server.Caller, ""))
		first.shell(t, "touch mine")
		second.shell(t, "ls").Has(t, "stdout", "")
		must(t, second.Close())
		if count := live(); count != 1 {
			t.Errorf("%d sandboxes are live", count)
		}
		first.shell(t, "ls").Has(t, "stdout", "mine\n")
		must(t, first.Close())
	})
	t.Run("the protocol without sessions", func(t *testing.T) {
		session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(t.Context(), &sdk.StreamableClientTransport{Endpoint: server.URL + "/mcp"}, nil)
		must(t, err)
		defer session.Close()
		if version := session.InitializeResult().ProtocolVersion; version != "2026-07-28" {
			t.Fatalf("the protocol is %s", version)
		}
		for _, script := range []string{"echo kept > f", "cat f"} {
			result, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: "sandbox_run_command", Arguments: command("sh", "-c", script)})
			must(t, err)
			contains(t, result.Content[0].(*sdk.TextContent).Text, "exited with code 0")
		}
		server.Expect(t, http.StatusOK, "GET /v1/conversations/mcp:default/files?path=f", nil)
	})
	t.Run("a session outlives its server", func(t *testing.T) {
		m := connect(t, overHTTP(server.Caller, "?conversation=thesis&configuration=assistant"))
		call := m.beginLong(t)
		waiting := m.Begin("sandbox_run_command", object{"command": []string{"true"}, "package_install": true})
		contains(t, <-waiting.Progress, "Waiting for approval")
		server.Start(t)
		contains(t, refusal(t, waiting), "approval_id")
		structured(succeed(t, call)).Has(t, "killed_by", "SERVICE_SHUTDOWN")
		m.shell(t, "ls").Has(t, "stdout", "begun\n")
		must(t, m.Close())
		server.Expect(t, http.StatusOK, "GET /v1/conversations/thesis/files?path=begun", nil)
		must(t, server.Stop())
	})
}

func TestIdentityIsForwarded(t *testing.T) {
	t.Parallel()
	install := product.Install(t)
	server := serveWithKeys(t, install, "delegates: [{tenant: acme, owner: default}]\n")
	acme, other := server.NewKey(t, "acme"), server.NewKey(t, "other")

	for _, request := range []string{"POST /mcp", "GET /mcp", "DELETE /mcp", "POST /mcp?bad"} {
		for _, c := range []*product.Caller{server.Caller, server.With("Authorization", "Bearer wrong")} {
			if reply := c.Do(t, request, "{"); reply.Status != http.StatusUnauthorized || reply.Header.Get("WWW-Authenticate") != "Bearer" {
				t.Errorf("%s: %+v", request, reply)
			}
		}
	}
	speaking(other).With("X-User-Identity", "one").Expect(t, http.StatusForbidden, "POST /mcp", ping)

	const same = "?conversation=same"
	owner := connect(t, overHTTP(acme, same))
	owner.shell(t, "touch acme")
	export := owner.call(t, "artifact_export", object{"text": "secret", "filename": "secret.txt"})
	stranger := connect(t, overHTTP(other, same))
	stranger.shell(t, "ls").Has(t, "stdout", "")
	contains(t, refusal(t, stranger.Begin("artifact_read", object{"artifact_id": export.Get("artifact_id")})), "NotFound")

	byHeader := server.With("X-API-Key", strings.TrimPrefix(acme.Header.Get("Authorization"), "Bearer "))
	connect(t, overHTTP(byHeader, same)).shell(t, "ls").Has(t, "stdout", "acme\n")

	user := acme.With("X-User-Identity", "one")
	connect(t, overHTTP(user, same)).shell(t, "ls; touch one").Has(t, "stdout", "")
	user.Expect(t, http.StatusOK, "GET /v1/conversations/same/files?path=one", nil)

	// Knowing a session's id gives another tenant no hold on it.
	call := owner.Begin("sandbox_run_command", command("sh", "-c", "until test -e go; do sleep .1; done"))
	<-call.Progress
	intruder := speaking(other).With("Mcp-Session-Id", owner.greeting.Get("sessionId"))
	for id := range 10 {
		intruder.Expect(t, http.StatusAccepted, "POST /mcp", object{"jsonrpc": "2.0", "method": "notifications/cancelled", "params": object{"requestId": id}})
	}
	owner.call(t, "workspace_write_text", object{"path": "go", "text": ""})
	structured(succeed(t, call)).Has(t, "exit_code", "0")

	reader := server.NewKey(t, "acme", "--scope", "catalog.read", "--scope", "workspace.read")
	target := stdio(install, "--conversation", "same")
	target.Env = map[string]string{"GLOVEBOX_SERVER": server.URL, "GLOVEBOX_API_KEY": strings.TrimPrefix(reader.Header.Get("Authorization"), "Bearer ")}
	limited := connect(t, target)
	contains(t, limited.call(t, "workspace_list_files", nil), `"acme"`)
	contains(t, refusal(t, limited.Begin("sandbox_run_command", command("true"))), "Forbidden", "sandbox.execute")
}
