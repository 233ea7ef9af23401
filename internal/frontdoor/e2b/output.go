package e2b

import (
	"fmt"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

type processReply struct {
	Event processEvent `json:"event"`
}

// processEvent has one of the four.
type processEvent struct {
	Start     *startEvent `json:"start,omitzero"`
	Data      *dataEvent  `json:"data,omitzero"`
	End       *endEvent   `json:"end,omitzero"`
	Keepalive *empty      `json:"keepalive,omitzero"`
}

type startEvent struct {
	PID uint32 `json:"pid"`
}

// dataEvent has one of the three.
type dataEvent struct {
	Stdout []byte `json:"stdout,omitzero"`
	Stderr []byte `json:"stderr,omitzero"`
	PTY    []byte `json:"pty,omitzero"`
}

type endEvent struct {
	ExitCode int    `json:"exitCode"`
	Exited   bool   `json:"exited"`
	Status   string `json:"status"`
	Error    string `json:"error,omitempty"`
}

// follow sends a process's start, its output from an offset, and its end.
func (d *door) follow(c *call, id string, offset int64, send func(*processReply) error) error {
	r := relay{send: func(event processEvent) error { return send(&processReply{event}) }}
	return d.processes(c).Follow(c, id, offset, r.pass)
}

// relay turns one process's output into events.
type relay struct {
	send       func(processEvent) error
	begun      bool
	terminal   bool
	characters characters
	skipped    int64
	// err is the first of send's. Nothing is sent after it.
	err error
}

func (r *relay) pass(output sandboxes.ProcessOutput) error {
	if !r.begun {
		r.begun, r.terminal = true, output.Info.Terminal != nil
		r.emit(processEvent{Start: &startEvent{uint32(output.Info.PID)}})
	}
	if output.Skipped > 0 {
		r.skipped += output.Skipped
		r.characters.flush(r.emitData)
		r.emitData(sandbox.Stderr, fmt.Appendf(nil, "\r\nglovebox: %s\r\n", describeSkip(output.Skipped)))
	}
	for _, chunk := range output.Chunks {
		r.emitData(chunk.Stream, r.characters.whole(chunk.Stream, chunk.Data))
	}
	if output.Complete() {
		r.characters.flush(r.emitData)
		r.emit(processEvent{End: endOf(*output.Info.End, r.skipped)})
	}
	return r.err
}

func (r *relay) emit(event processEvent) {
	if r.err == nil {
		r.err = r.send(event)
	}
}

func (r *relay) emitData(stream sandbox.Stream, data []byte) {
	switch {
	case len(data) == 0:
	case r.terminal:
		r.emit(processEvent{Data: &dataEvent{PTY: data}})
	case stream == sandbox.Stderr:
		r.emit(processEvent{Data: &dataEvent{Stderr: data}})
	default:
		r.emit(processEvent{Data: &dataEvent{Stdout: data}})
	}
}

func describeSkip(bytes int64) string {
	return fmt.Sprintf("%d bytes of output were skipped, as nothing read them for %s; read faster, or write them to a file", bytes, sandbox.ReaderPatience)
}

var killReasons = map[sandbox.KillReason]string{
	sandbox.KilledTimeout:   "it ran past its timeout; give a longer one, or 0 for none",
	sandbox.KilledMemory:    "the sandbox went over its memory limit; use a class with more memory_bytes",
	sandbox.KilledPIDs:      "the sandbox went over its limit on processes and threads; use a class with a higher pids_max",
	sandbox.KilledDisk:      "the workspace is full; delete files, or use a class with more workspace_bytes and inodes_max",
	sandbox.KilledCancelled: "someone killed it, or its sandbox",
	sandbox.KilledExpired:   "its sandbox reached its timeout",
	sandbox.KilledShutdown:  "the service shut down",
}

func describeKill(reason sandbox.KillReason) string {
	return strings.TrimSuffix(fmt.Sprintf("killed by %s: %s", reason, killReasons[reason]), ": ")
}

func endOf(end sandbox.ProcessEnd, skipped int64) *endEvent {
	event := &endEvent{ExitCode: -1, Status: "signal: killed"}
	var problems []string
	if end.ExitCode == nil {
		problems = append(problems, describeKill(end.KilledBy))
	} else if event = (&endEvent{ExitCode: *end.ExitCode, Exited: true, Status: fmt.Sprintf("exit status %d", *end.ExitCode)}); event.ExitCode != 0 {
		problems = append(problems, event.Status)
	}
	if skipped > 0 {
		problems = append(problems, describeSkip(skipped))
	}
	event.Error = strings.Join(problems, "; ")
	return event
}

// characters keeps a stream's events from ending inside a character, as some SDKs decode each by itself.
type characters struct{ begun map[sandbox.Stream][]byte }

// whole returns the data, after what was held of that stream, and holds back a last character that is unfinished.
func (c *characters) whole(stream sandbox.Stream, data []byte) []byte {
	if held := c.begun[stream]; len(held) > 0 {
		data = append(held, data...)
		delete(c.begun, stream)
	}
	whole := sandbox.WholeCharacters(data)
	if len(whole) < len(data) {
		if c.begun == nil {
			c.begun = map[sandbox.Stream][]byte{}
		}
		c.begun[stream] = slices.Clone(data[len(whole):])
	}
	return whole
}

// flush gives up what is held.
func (c *characters) flush(emit func(sandbox.Stream, []byte)) {
	for _, stream := range []sandbox.Stream{sandbox.Stdout, sandbox.Stderr} {
		emit(stream, c.begun[stream])
	}
	c.begun = nil
}
