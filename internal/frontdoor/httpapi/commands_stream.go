package httpapi

import (
	"cmp"
	"encoding/json"

	"github.com/glovebox-sh/glovebox/internal/control/jsonform"
	"github.com/glovebox-sh/glovebox/internal/control/tools"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

type outputEvent struct {
	Text string `json:"text"`
	// An event may begin or end inside a character.
	Base64 []byte `json:"base64,omitempty"`
}

func outputOf(data []byte) outputEvent {
	return outputEvent{Text: string(data), Base64: jsonform.UnlessText(data)}
}

// Resumption is the parameters of every route that attaches to events.
type Resumption struct {
	After       int64 `query:"after" minimum:"0" doc:"The id of the last event seen."`
	LastEventID int64 `header:"Last-Event-ID" minimum:"0" doc:"The same, as an EventSource sends it."`
}

func (r Resumption) seen() int64 { return cmp.Or(r.LastEventID, r.After) }

func (c *call) streamCommand(running *tools.Running, after int64) {
	c.streamEvents(func(stream *eventStream) error {
		stream.send("started", 0, stateOf(running))
		result, err := running.Wait(c, follower{stream, after})
		if err == nil {
			stream.send("result", 0, result)
		}
		return err
	})
}

// follower implements [tools.Follower]. Calls have no ids: each hold tells of all that are open.
type follower struct {
	*eventStream
	after int64
}

func (f follower) Output(event sandbox.Event) {
	if event.Number > f.after {
		f.send(string(event.Stream), event.Number, outputOf(event.Data))
	}
}

func (f follower) Call(call tools.RelayedCall) { f.send("call", 0, call) }

func (f follower) Waiting(call tools.WaitingCall) { f.send("waiting", 0, call) }

// streamStored makes events of a stored result, once its node no longer has the
// real ones. They have no ids, and the order between the two streams is lost.
func (c *call) streamStored(stored string) error {
	var result tools.Finished
	if err := json.Unmarshal([]byte(stored), &result); err != nil {
		return err
	}
	c.streamEvents(func(stream *eventStream) error {
		stream.send("started", 0, commandState{CommandID: result.CommandID, SandboxID: result.SandboxID, State: result.State})
		stream.sendStored(result.Streams)
		stream.send("result", 0, result)
		return nil
	})
	return nil
}

func (s *eventStream) sendStored(streams tools.Streams) {
	if streams.Stdout != "" {
		s.send("stdout", 0, outputEvent{Text: streams.Stdout, Base64: streams.StdoutBase64})
	}
	if streams.Stderr != "" {
		s.send("stderr", 0, outputEvent{Text: streams.Stderr, Base64: streams.StderrBase64})
	}
}
