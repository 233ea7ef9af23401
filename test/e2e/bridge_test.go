//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

// bridgedBox is a sandbox, and control's part in its commands' calls.
type bridgedBox struct {
	*product.Sandbox
	node sandbox.Node
}

func bridged(argv ...string) sandbox.Command {
	command := product.Command(argv...)
	command.Bridge = true
	return command
}

func bridgedPython(source string) sandbox.Command { return bridged("python3", "-uc", source) }

// serve runs a command, and passes on each call with a way to answer it.
func (b bridgedBox) serve(t *testing.T, command sandbox.Command, onCall func(call sandbox.BridgeCall, answer func(sandbox.BridgeAnswer))) sandbox.Result {
	t.Helper()
	result, err := b.node.Execute(t.Context(), b.Handle, command, func(event sandbox.Event) {
		if event.Call != nil {
			onCall(*event.Call, func(answer sandbox.BridgeAnswer) {
				must(t, b.node.Answer(t.Context(), b.Handle, command.ID, event.Call.Ordinal, answer))
			})
		}
	})
	must(t, err)
	return result
}

// echo answers "fail" with an error, and any other call with its name and arguments.
func echo(call sandbox.BridgeCall, answer func(sandbox.BridgeAnswer)) {
	if call.Call == "fail" {
		answer(sandbox.BridgeAnswer{ErrorCode: "Denied", ErrorMessage: "not today"})
	} else {
		answer(sandbox.BridgeAnswer{Result: fmt.Appendf(nil, "[%q,%s]", call.Call, call.Arguments)})
	}
}

func TestBridgeLastsForOneCommand(t *testing.T) {
	forRootAndRootless(t, func(t *testing.T, install *product.Installation) {
		t.Parallel()
		node, _ := startService(t, install, "")
		box := bridgedBox{node.NewSandbox(t, func(s *sandbox.Spec) { s.Limits.TemporaryBytes = 1 << 20 }), node}
		wantExit(t, box.Execute(t, bridged("sh", "-c", `
			s=$GLOVEBOX_BRIDGE_SOCKET; stat -c '%F %a' $s; test -O $s && echo mine
			echo $s > socket; echo $GLOVEBOX_BRIDGE_TOKEN > token
			for attempt in "rm -f $s" "mv ${s%/*} ${s%/*}x" "touch ${s%/*}/x" "chmod 666 ${s%/*}/glovebox.py" "chmod 777 /dev/glovebox"; do
				if $attempt 2> /dev/null; then echo $attempt; fi
			done`)), 0, "socket 600\nmine\n")

		plain := product.Command("sh", "-c", `
			env | grep -e BRIDGE -e PYTHONPATH; ls -A /dev/glovebox; s=$(cat socket)
			for attempt in "test -e $s" "mkdir ${s%/*}" "ln -s /workspace ${s%/*}" "touch /dev/glovebox/x"; do
				if $attempt 2> /dev/null; then echo $attempt; fi
			done
			for d in /tmp /dev/shm; do head -c 2M /dev/zero > $d/full || echo full; done`)
		forged := map[string]string{"GLOVEBOX_BRIDGE_SOCKET": "/workspace/forged", "GLOVEBOX_BRIDGE_TOKEN": "forged"}
		plain.Environment = forged
		wantExit(t, box.Execute(t, plain), 0, "full\nfull\n")

		next := bridgedPython(`
import glovebox, os
print(glovebox.call("works"))
for token in open("token").read().strip(), "forged":
    os.environ["GLOVEBOX_BRIDGE_TOKEN"] = token
    try:
        glovebox.call("never")
    except glovebox.ToolError as error:
        print(error.code)`)
		next.Environment = forged
		wantExit(t, box.serve(t, next, echo), 0, "['works', {}]\nBridgeTokenInvalid\nBridgeTokenInvalid\n")
	})
}

func TestBridgeOutlastsAScriptThatFloodsAndNeverReads(t *testing.T) {
	node := startHostNode(t)
	box := bridgedBox{node.NewSandbox(t), node}
	command := bridgedPython(`
import json, os, socket, time
token, held = os.environ["GLOVEBOX_BRIDGE_TOKEN"], []
def send(data):
    held.append(socket.socket(socket.AF_UNIX))
    held[-1].connect(os.environ["GLOVEBOX_BRIDGE_SOCKET"])
    held[-1].send(data, socket.MSG_DONTWAIT)
def request(ordinal):
    return json.dumps({"token": token, "call": "large", "ordinal": ordinal}).encode() + b"\n"
for _ in range(30):
    send(request(1) * 5)
send(request(2))
for _ in range(100):
    send(b"x" * 200_000)
    send(b"{\n" * 100_000)
time.sleep(100)`)
	result := box.serve(t, command, func(call sandbox.BridgeCall, answer func(sandbox.BridgeAnswer)) {
		answer(sandbox.BridgeAnswer{Result: fmt.Appendf(nil, "%q", strings.Repeat("x", sandbox.MaxBridgeAnswerBytes-2))})
		if call.Ordinal == 2 {
			time.Sleep(time.Second) // For the flood to rise.
			must(t, node.Cancel(t.Context(), box.Handle, command.ID))
		}
	})
	wantKill(t, result, sandbox.KilledCancelled, "")
	// A kill that was held up would have cost a reboot.
	result = box.serve(t, bridgedPython(`import glovebox; print(glovebox.call("again")[0])`), echo)
	if wantExit(t, result, 0, "again\n"); result.ProcessesReset {
		t.Error("the sandbox was rebooted")
	}
}

func TestPythonModule(t *testing.T) {
	t.Parallel()
	install := product.Install(t)
	node := install.StartNode(t, install.ImportImage(t))
	box := bridgedBox{node.NewSandbox(t), node}

	t.Run("the helpers send the tools' forms, and leave no trace", func(t *testing.T) {
		result := box.serve(t, bridgedPython(`
import glovebox as g, pathlib
for result in (
    g.call("mine", {"name": 1, "b": 1}, b=2), g.list_files(), g.list_files("d", recursive=True),
    g.write_text(pathlib.Path("a/é"), "", executable=True), g.export("a"), g.export(text="", filename="f", media_type="m"),
    g.read_artifact("id"), g.read_artifact("id", offset=0, length=2),
):
    print(*result)`), echo)
		wantExit(t, result, 0, `mine {'b': 2, 'name': 1}
workspace.list_files {}
workspace.list_files {'path': 'd', 'recursive': True}
workspace.write_text {'executable': True, 'path': 'a/é', 'text': ''}
artifact.export {'path': 'a'}
artifact.export {'filename': 'f', 'media_type': 'm', 'text': ''}
artifact.read {'artifact_id': 'id'}
artifact.read {'artifact_id': 'id', 'length': 2, 'offset': 0}
`)
		if left := box.Output(t, "find", "/workspace", "/tmp", "/dev/glovebox", "-mindepth", "1"); left != "" {
			t.Errorf("it left %s", left)
		}
	})

	t.Run("read_text reads to the end", func(t *testing.T) {
		pages := map[int]string{0: `{"text": "é", "next_offset": 2}`, 2: `{"text": "b", "next_offset": 3}`, 3: `{"text": "c"}`}
		result := box.serve(t, bridgedPython(`import glovebox; print(glovebox.read_text("a"))`), func(call sandbox.BridgeCall, answer func(sandbox.BridgeAnswer)) {
			var arguments struct{ Offset int }
			must(t, json.Unmarshal(call.Arguments, &arguments))
			answer(sandbox.BridgeAnswer{Result: []byte(pages[arguments.Offset])})
		})
		wantExit(t, result, 0, "ébc\n")
	})

	t.Run("each failure is a ToolError", func(t *testing.T) {
		wantExit(t, box.serve(t, bridgedPython(`
import glovebox, os, pickle
def failure(*arguments, **more):
    try:
        glovebox.call(*arguments, **more)
    except glovebox.ToolError as error:
        return pickle.loads(pickle.dumps(error))
print(failure("fail"), failure("fail").message)
print(failure("a b").code, failure("a", text="\udcff").code, failure("a", text="x" * (3 << 20)).code)
os.environ["GLOVEBOX_BRIDGE_SOCKET"] += "x"
print(failure("a").code)
os.environ.clear()
print(failure("a").code)`), echo), 0,
			"Denied: not today not today\nBridgeRequestInvalid BridgeRequestInvalid BridgeRequestTooLarge\nBridgeUnavailable\nBridgeUnavailable\n")
	})

	t.Run("threads and forks call at once", func(t *testing.T) {
		// Nothing is answered until all have called, and then the last is first.
		var answerAll []func()
		wantExit(t, box.serve(t, bridgedPython(`
import concurrent.futures, glovebox, os
os.fork(); os.fork()
mine = [[os.getpid(), n] for n in range(16)]
with concurrent.futures.ThreadPoolExecutor(16) as pool:
    os.write(1, b"%d" % (list(pool.map(lambda n: glovebox.call("a", n=n)[1]["n"], mine)) == mine))
try:
    while os.wait(): pass
except ChildProcessError:
    pass`), func(call sandbox.BridgeCall, answer func(sandbox.BridgeAnswer)) {
			if answerAll = append(answerAll, func() { echo(call, answer) }); len(answerAll) == sandbox.MaxBridgeCalls {
				for _, one := range slices.Backward(answerAll) {
					one()
				}
			}
		}), 0, "1111")
	})

	t.Run("the caller's PYTHONPATH stays", func(t *testing.T) {
		box.Put(t, "lib/mine.py", "print('mine')")
		command := bridgedPython(`import glovebox, mine`)
		command.Environment = map[string]string{"PYTHONPATH": "/workspace/lib"}
		wantExit(t, box.Execute(t, command), 0, "mine\n")
		command = bridgedPython(`import os; print(":" in os.environ["PYTHONPATH"])`)
		command.Environment = map[string]string{"PYTHONPATH": ""}
		wantExit(t, box.Execute(t, command), 0, "False\n")
	})
}
