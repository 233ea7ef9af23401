package sandboxtest

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/sandbox/calls"
	"github.com/glovebox-sh/glovebox/internal/sandbox/fake"
)

// callInTurn does what [fake.Script.Calls] says, with the requests in its argument.
const callInTurn = `
import json, os, socket, sys
bridge = socket.socket(socket.AF_UNIX)
bridge.connect(os.environ["GLOVEBOX_BRIDGE_SOCKET"])
answers = bridge.makefile("rb")
for request in json.loads(sys.argv[1]):
    bridge.sendall(json.dumps(dict(request, token=os.environ["GLOVEBOX_BRIDGE_TOKEN"])).encode() + b"\n")
    sys.stdout.buffer.write(answers.readline())
    sys.stdout.flush()
`

// bridgeTimeout leaves Python time to start on a busy machine.
const bridgeTimeout = 6 * time.Second

func toolCall(ordinal int64, arguments string) sandbox.BridgeCall {
	return sandbox.BridgeCall{Ordinal: ordinal, Call: "some.tool", Arguments: []byte(arguments)}
}

// calling returns a command that makes the calls in turn, prints each answer, and
// then exits or hangs.
func (t environmentTest) calling(hang bool, made ...sandbox.BridgeCall) sandbox.Command {
	requests := make([]map[string]any, len(made))
	for i, call := range made {
		requests[i] = map[string]any{"call": call.Call, "arguments": json.RawMessage(call.Arguments)}
		if call.Ordinal != calls.NextOrdinal {
			requests[i]["ordinal"] = call.Ordinal
		}
	}
	text, err := json.Marshal(requests)
	t.must(err)
	source := fmt.Sprintf("python3 -Sc '%s' '%s'", callInTurn, text)
	if hang {
		source += "; sleep 100"
	}
	command := t.shell(source, fake.Script{Calls: made, Hang: hang})
	command.Bridge, command.MaximumOutputBytes = true, 4<<20
	return command
}

// serve runs a command, and passes each of its calls to the function.
func (t environmentTest) serve(handle sandbox.Handle, command sandbox.Command, onCall func(sandbox.BridgeCall)) (result sandbox.Result, events []sandbox.Event) {
	t.Helper()
	result, err := t.queue(handle, command).Wait(func(event sandbox.Event) {
		if events = append(events, event); event.Number != int64(len(events)) {
			t.Errorf("event %d has the number %d", len(events), event.Number)
		}
		if event.Call != nil {
			onCall(*event.Call)
		}
	})
	t.must(err)
	return result, events
}

// echo runs a command whose calls get their own arguments as their results.
func (t environmentTest) echo(command sandbox.Command) (stdout string, seen []sandbox.BridgeCall) {
	t.Helper()
	handle := t.provision()
	result, _ := t.serve(handle, command, func(call sandbox.BridgeCall) {
		seen = append(seen, call)
		t.must(t.fixture.Node.Answer(t.Context(), handle, command.ID, call.Ordinal, sandbox.BridgeAnswer{Result: call.Arguments}))
	})
	return string(result.Stdout), seen
}

func (t environmentTest) callsAreAnswered() {
	node, handle := t.fixture.Node, t.provision()
	largest := `"` + strings.Repeat("x", sandbox.MaxBridgeAnswerBytes-2) + `"`
	answers := []sandbox.BridgeAnswer{
		{Result: []byte("{\n  \"text\": \"é\\n\"\n}\n")},
		{ErrorCode: "Denied", ErrorMessage: "no\n\xff"},
		{Result: []byte(largest)},
	}
	command := t.calling(false, toolCall(0, `{"a":1}`), toolCall(1, `{}`), toolCall(2, `{}`))
	result, events := t.serve(handle, command, func(call sandbox.BridgeCall) {
		t.must(node.Answer(t.Context(), handle, command.ID, call.Ordinal, answers[call.Ordinal]))
		// The first stands.
		t.must(node.Answer(t.Context(), handle, command.ID, call.Ordinal, sandbox.BridgeAnswer{Result: []byte("2")}))
	})
	t.wantExit(result, 0, `{"ordinal":0,"result":{"text":"é\n"}}`+"\n"+
		`{"ordinal":1,"error":{"code":"Denied","message":"no\n`+"\uFFFD\"}}\n"+
		`{"ordinal":2,"result":`+largest+"}\n")
	if first := toolCall(0, `{"a":1}`); len(events) == 0 || !reflect.DeepEqual(events[0], sandbox.Event{Number: 1, Call: &first}) {
		t.Errorf("the events are %+.100v", events)
	}
	if _, replayed := t.wait(t.attach(handle, command.ID)); !reflect.DeepEqual(replayed, events) {
		t.Errorf("another attachment got %+.100v, want %+.100v", replayed, events)
	}
	t.must(node.Answer(t.Context(), handle, command.ID, 0, answers[0]))
	t.must(node.Hold(t.Context(), handle, command.ID, 0))
}

func (t environmentTest) ordinals() {
	const next = calls.NextOrdinal
	stdout, seen := t.echo(t.calling(false,
		toolCall(next, `{"n":1}`), toolCall(7, `{"n":2}`), toolCall(0, `{"n":3}`), toolCall(next, `{"n":1}`),
		toolCall(7, `{"n":2}`), toolCall(7, `{"n":4}`), sandbox.BridgeCall{Ordinal: 7, Call: "other", Arguments: []byte(`{"n":2}`)}))
	if want := []sandbox.BridgeCall{toolCall(1, `{"n":1}`), toolCall(7, `{"n":2}`), toolCall(0, `{"n":3}`), toolCall(8, `{"n":1}`)}; !reflect.DeepEqual(seen, want) {
		t.Errorf("the calls are %+v, want %+v", seen, want)
	}
	if strings.Count(stdout, `{"ordinal":7,"result":{"n":2}}`) != 2 || strings.Count(stdout, `{"ordinal":7,"error":{"code":"BridgeOrdinalUsed"`) != 2 {
		t.Errorf("the answers are %s", stdout)
	}
}

func (t environmentTest) callsAreCapped() {
	var made []sandbox.BridgeCall
	for range sandbox.MaxBridgeCalls + 1 {
		made = append(made, toolCall(calls.NextOrdinal, `{}`))
	}
	// A repeat is no new call.
	stdout, seen := t.echo(t.calling(false, append(made, toolCall(1, `{}`))...))
	if len(seen) != sandbox.MaxBridgeCalls || strings.Count(stdout, `"BridgeCallLimit"`) != 1 || !strings.HasSuffix(stdout, `{"ordinal":1,"result":{}}`+"\n") {
		t.Errorf("%d calls got %s", len(seen), stdout)
	}
}

func (t environmentTest) badAnswersAreRefused() {
	node, handle := t.fixture.Node, t.provision()
	command, good := t.calling(false, toolCall(1, `{}`)), sandbox.BridgeAnswer{Result: []byte("null")}
	result, _ := t.serve(handle, command, func(sandbox.BridgeCall) {
		for name, answer := range map[string]sandbox.BridgeAnswer{
			"empty":      {},
			"both":       {Result: []byte("1"), ErrorCode: "Failed"},
			"two values": {Result: []byte("1}\n{")},
			"too large":  {ErrorCode: "E", ErrorMessage: strings.Repeat("x", sandbox.MaxBridgeAnswerBytes)},
		} {
			t.wantError(name, node.Answer(t.Context(), handle, command.ID, 1, answer), sandbox.ErrRejected)
		}
		for id, ordinal := range map[string]int64{command.ID: 2, "unknown": 1} {
			t.wantError("answering", node.Answer(t.Context(), handle, id, ordinal, good), sandbox.ErrNotFound)
			t.wantError("holding", node.Hold(t.Context(), handle, id, ordinal), sandbox.ErrNotFound)
		}
		t.must(node.Answer(t.Context(), handle, command.ID, 1, good))
	})
	t.wantExit(result, 0, `{"ordinal":1,"result":null}`+"\n")
}

func (t environmentTest) holdPausesTheTimeout() {
	node, handle := t.fixture.Node, t.provision()
	command := t.calling(true, toolCall(1, `{}`))
	command.Timeout = bridgeTimeout
	began := time.Now()
	result, _ := t.serve(handle, command, func(sandbox.BridgeCall) {
		t.must(node.Hold(t.Context(), handle, command.ID, 1))
		time.Sleep(time.Until(began.Add(bridgeTimeout + time.Second)))
		t.must(node.Answer(t.Context(), handle, command.ID, 1, sandbox.BridgeAnswer{Result: []byte("1")}))
		// Too late to pause anything.
		t.must(node.Hold(t.Context(), handle, command.ID, 1))
	})
	t.wantKill(result, sandbox.KilledTimeout, `{"ordinal":1,"result":1}`+"\n")
}

func (t environmentTest) heldCommandsStillEnd() {
	node := t.fixture.Node
	for reason, end := range map[sandbox.KillReason]func(sandbox.Handle, string){
		sandbox.KilledCancelled: func(handle sandbox.Handle, id string) { t.must(node.Cancel(t.Context(), handle, id)) },
		sandbox.KilledExpired:   func(handle sandbox.Handle, _ string) { t.wantExpired(handle, 0) },
		sandbox.KilledTimeout:   func(sandbox.Handle, string) {},
	} {
		handle, command := t.provision(), t.calling(false, toolCall(1, `{}`))
		command.RunDeadline = time.Now().Add(bridgeTimeout + time.Second)
		result, events := t.serve(handle, command, func(sandbox.BridgeCall) {
			t.must(node.Hold(t.Context(), handle, command.ID, 1))
			end(handle, command.ID)
		})
		t.wantKill(result, reason, "")
		if late := time.Since(command.RunDeadline); len(events) != 1 || late > sandbox.MaxBridgeHold/10 {
			t.Errorf("it ended %s after the run's deadline, with the events %+v", late, events)
		}
	}
}
