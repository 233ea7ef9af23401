//go:build linux

package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/client"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

// writerFunc sees each line of the agent's log as it is written.
type writerFunc func(string)

func (f writerFunc) Write(data []byte) (int, error) {
	f(string(data))
	return len(data), nil
}

func TestAgent(t *testing.T) {
	// No command here makes a connection.
	server := product.Install(t).Serve(t, "egress: {mode: allowlist, destinations: ['api.example.com:443']}\nnetwork: {access: approval}\n")
	glovebox, err := client.New(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	t.Run("as its comment says to run it", func(t *testing.T) {
		cmd := exec.Command("go", "run", "./examples/agent")
		cmd.Dir, cmd.Env = product.Root(t), append(os.Environ(), "GLOVEBOX_SERVER="+server.URL)
		outcome := product.Finish(t, cmd)
		if !strings.Contains(outcome.Stdout, "command takes an array") || !strings.HasSuffix(outcome.Stdout, "the user gets \"totals.csv\":\nnorth,165\nsouth,80\n") {
			t.Errorf("%+v", outcome)
		}
	})
	t.Run("with a call that waits for a person", func(t *testing.T) {
		var last string
		a := &agent{glovebox: glovebox, runID: "waits", inputs: map[string]string{"in": "input"}, log: writerFunc(func(line string) {
			if id, waits := strings.CutPrefix(strings.TrimSpace(line), "waiting for: glovebox approval approve "); waits {
				server.Expect(t, 200, "GET /v1/sandboxes", nil).Has(t, "items", "[]")
				server.Expect(t, 200, "POST /v1/approvals/"+id+"/approve", "{}")
			}
			last = line
		})}
		if err := a.run(t.Context(), &script{call("sandbox_run_command", `{"command": ["cat", "in"], "network": true}`)}); err != nil {
			t.Fatal(err)
		}
		if !strings.Contains(last, "reset") || !strings.Contains(last, `"stdout":"input"`) {
			t.Errorf("the model is told %s", last)
		}
	})
	server.Expect(t, 200, "GET /v1/sandboxes", nil).Has(t, "items", "[]")
}
