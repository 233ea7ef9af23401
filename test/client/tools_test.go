//go:build linux

package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/client"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

func (w *world) testTools(t *testing.T) {
	ctx := t.Context()
	tools := must(w.Tools(ctx, ""))(t)
	equal(t, "the tools", len(tools), 6)
	equal(t, "the first's arguments", product.Document(tools[0].InputSchema).Get("required.0"), "command")

	for _, box := range []*client.Sandbox{w.Conversation("tools"), w.Sandbox(must(w.CreateSandbox(ctx, client.SandboxSpec{}))(t).ID)} {
		call := func(name, arguments string) product.Document {
			t.Helper()
			return product.Document(must(box.CallTool(ctx, client.ToolCall{Name: name, Arguments: json.RawMessage(arguments), InlineBytes: 1024}))(t))
		}
		call("workspace_list_files", "{}").Has(t, "entries", "[]")
		call("workspace.write_text", `{"path": "a.sh", "text": "seq 1000 | tee out"}`)
		call("sandbox.run_command", `{"command": ["sh", "a.sh"]}`).Has(t, "stdout_truncated", "true")
		call("workspace.list_files", "").Has(t, "entries.1.path", "out")
		call("workspace.read_text", `{"path": "out", "offset": 3888}`).Has(t, "text", "1000\n")
		id := call("artifact.export", `{"path": "out"}`).Get("artifact_id")
		call("artifact.read", `{"artifact_id": "`+id+`", "length": 4}`).Has(t, "text", "1\n2\n")
		fails(t, errorOf(box.CallTool(ctx, client.ToolCall{Name: "sandbox.run_command", Arguments: json.RawMessage(`{"command": "ls"}`)})), client.ErrInvalidCommand)

		var streamed, stored strings.Builder
		result := must(box.Run(ctx, client.Command{Shell: "cat out", InlineBytes: 1024, Stdout: &streamed}))(t)
		must(w.ReadArtifact(ctx, result.StdoutArtifact.ID, &stored))(t)
		equal(t, "the sizes of the stream and the artifact, and the excerpt's", []any{streamed.Len(), stored.Len(), len(result.Stdout) < 1024}, []any{3893, 3893, true})

		// Giving up kills, or the next command would wait.
		impatient, cancel := context.WithTimeout(ctx, time.Second)
		fails(t, errorOf(box.CallTool(impatient, client.ToolCall{Name: "sandbox.run_command", Arguments: json.RawMessage(`{"command": ["sh", "-c", "sleep 20; touch late"]}`)})), context.DeadlineExceeded)
		cancel()
		equal(t, "the files", must(box.Run(ctx, client.Command{Shell: "ls"}))(t).Stdout, "a.sh\nout\n")
		succeed(t, box.Destroy(ctx))
	}
}

func (w *world) testBridge(t *testing.T) {
	ctx, box, handled := t.Context(), w.Conversation("bridge"), make(chan string, 10)
	handle := func(_ context.Context, call client.BridgeCall) (any, error) {
		if handled <- call.Name; call.Name == "fail" {
			return nil, errors.New("it broke")
		}
		return map[string]any{"got": call.Arguments}, nil
	}
	var waitedFor string
	command := client.Command{
		Python: `import glovebox
print(glovebox.call("look", n=1))
try: glovebox.call("fail")
except glovebox.ToolError as error: print(error.message)
print(glovebox.call("send"))`,
		Bridge: &client.Bridge{
			Tools:        []client.BridgeTool{{Name: "look", Handle: handle}, {Name: "fail", Handle: handle}, {Name: "send", RequiresApproval: true, Handle: handle}},
			ApprovalWait: time.Second, Waiting: func(id string) { waitedFor = id },
		},
	}
	pending, ok := errors.AsType[*client.ApprovalPendingError](errorOf(box.Run(ctx, command)))
	if !ok || pending.ApprovalID != waitedFor {
		t.Fatalf("it waited for %q, and ended with %v", waitedFor, pending)
	}
	command.ApprovalID = must(w.Approve(ctx, pending.ApprovalID, ""))(t).ID
	equal(t, "the output", must(box.Run(ctx, command))(t).Stdout, "{'got': {'n': 1}}\nit broke\n{'got': {}}\n")
	equal(t, "the calls", []any{<-handled, <-handled, <-handled, len(handled)}, []any{"look", "fail", "send", 0})
	succeed(t, box.Destroy(ctx))
}
