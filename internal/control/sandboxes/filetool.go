package sandboxes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/glovebox-sh/glovebox/internal/iofunc"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/wire/filewire"
)

const (
	// toolPatience is how long the tool may keep control waiting. Each patiencePerByte
	// that it sends earns some back, so a trickle can't hold a call for ever.
	toolPatience    = 30 * time.Second
	patiencePerByte = time.Second / (64 << 10)
	// maxToolComplaint is how much of its stderr is kept. It has nothing to say there unless it fails.
	maxToolComplaint = 4 << 10
)

var (
	errTampered = sandbox.ErrConflict.Errorf("the sandbox's file tool gave a malformed answer; stop whatever in the sandbox interferes with it")
	errStalled  = sandbox.ErrConflict.Errorf("the sandbox's file tool made no headway for %s; see whether a process has stopped it, or is using up the sandbox", toolPatience)
)

// fileTool is a running file tool. All that it says is untrusted.
type fileTool struct {
	node      sandbox.Processes
	handle    sandbox.Handle
	processID string
	// subject is what an error is about.
	subject string
	// answered says that it has finished all that it was asked to do.
	answered bool
	// longListing waits until the caller may hold over shortListing entries.
	longListing func(context.Context) (leave func(), err error)

	patience time.Duration
	offset   int64
	// unread is output that has come, and room is what is left of the tool's window.
	unread    []byte
	room      int
	complaint []byte
	ended     *sandbox.ProcessEnd
}

func newFileTool(node sandbox.Processes, handle sandbox.Handle, processID, subject string) *fileTool {
	return &fileTool{node: node, handle: handle, processID: processID, subject: subject, patience: toolPatience, room: filewire.Window}
}

func quoted(name string) string { return fmt.Sprintf("%.200q", name) }

// send gives the tool a message. If it takes none, its answer says why.
func (t *fileTool) send(ctx context.Context, message filewire.Message) error {
	t.answered = false
	err := t.write(ctx, message)
	if errors.Is(err, sandbox.ErrConflict) {
		t.patience = min(t.patience, time.Second)
		return cmp.Or(t.answer(ctx, nil), errTampered)
	}
	return err
}

func (t *fileTool) write(ctx context.Context, message filewire.Message) error {
	return t.node.WriteProcess(ctx, t.handle, t.processID, sandbox.ProcessInput{Data: message.Encode()})
}

// answer passes each part of an answer to take, which is nil if there should be none.
func (t *fileTool) answer(ctx context.Context, take func(filewire.Message) error) error {
	output := iofunc.Reader(func(data []byte) (int, error) {
		for len(t.unread) == 0 {
			if err := t.fetch(ctx); err != nil {
				return 0, err
			}
		}
		count := copy(data, t.unread)
		t.unread = t.unread[count:]
		return count, nil
	})
	for {
		message, err := filewire.Receive(output)
		switch {
		case errors.Is(err, filewire.ErrMalformed):
			return errTampered
		case err != nil:
			return err
		case message.Done:
			t.answered, t.patience = true, toolPatience
			return t.failure(message)
		case take == nil:
			return errTampered
		}
		if err := take(message); err != nil {
			return err
		}
	}
}

// fetch waits for more output.
func (t *fileTool) fetch(ctx context.Context) error {
	switch {
	case t.ended != nil && t.ended.KilledBy != "":
		return sandbox.ErrConflict.Errorf("the sandbox's file tool was killed (%s) while it worked on %s; try again once the sandbox has room", t.ended.KilledBy, t.subject)
	case t.ended != nil:
		return sandbox.ErrConflict.Errorf("the sandbox's file tool ended while it worked on %s, saying %.200q; try again", t.subject, t.complaint)
	case t.patience <= 0:
		return errStalled
	}
	began := time.Now()
	if t.room == 0 {
		// If it has ended, the read says how.
		if err := t.write(ctx, filewire.Message{Next: true}); err != nil && !errors.Is(err, sandbox.ErrConflict) {
			return err
		}
		t.room = filewire.Window
	}
	output, err := t.node.ReadProcess(ctx, t.handle, t.processID, sandbox.ProcessRead{Offset: t.offset, MaxBytes: filewire.Window, Wait: max(0, t.patience-time.Since(began))})
	if err != nil {
		return err
	}
	for _, chunk := range output.Chunks {
		if chunk.Stream == sandbox.Stdout {
			t.unread = append(t.unread, chunk.Data...)
		} else if len(t.complaint) < maxToolComplaint {
			t.complaint = append(t.complaint, chunk.Data[:min(len(chunk.Data), maxToolComplaint)]...)
		}
	}
	if t.room -= len(t.unread); t.room < 0 || output.Skipped > 0 {
		t.unread = nil
		return errTampered
	}
	t.offset, t.patience = output.Next, min(toolPatience, t.patience-time.Since(began)+time.Duration(len(t.unread))*patiencePerByte)
	if output.Complete() {
		t.ended = output.Info.End
	}
	return nil
}

// end lets a tool that has answered leave by itself, and kills any other.
func (t *fileTool) end(ctx context.Context) {
	ctx, cancel := cleanup(ctx)
	defer cancel()
	if t.answered {
		leaving, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		_ = t.node.WriteProcess(leaving, t.handle, t.processID, sandbox.ProcessInput{Close: true}) // It may have left already.
		output, err := t.node.ReadProcess(leaving, t.handle, t.processID, sandbox.ProcessRead{Offset: t.offset, Wait: time.Second, UntilEnd: true})
		if err == nil && !output.Info.Alive() {
			return
		}
	}
	_ = t.node.SignalProcess(ctx, t.handle, t.processID, sandbox.SignalKill) // Out of reach, it gives up after filewire.Patience.
}

// toolFailures puts each failure in control's own words.
var toolFailures = map[filewire.Failure]struct {
	code sandbox.Code
	text string
}{
	filewire.NotFound:     {sandbox.ErrNotFound, "it does not exist; list its directory to see what does"},
	filewire.NotDirectory: {sandbox.ErrConflict, "it is not a directory, or one of its parents is not; check the path"},
	filewire.NotRegular:   {sandbox.ErrConflict, "it is a directory, a device, a FIFO or a socket; name a regular file"},
	filewire.InTheWay:     {sandbox.ErrConflict, "something else has the name; remove that, or choose another"},
	filewire.IntoItself:   {sandbox.ErrConflict, "it can't move into itself; choose a name outside it"},
	filewire.LinkLoop:     {sandbox.ErrConflict, "its path has a loop of links; name the file itself"},
	filewire.NoSpace:      {sandbox.ErrWorkspaceFull, "the file system is full; delete files, or raise temporary_bytes or workspace_bytes"},
}

func (t *fileTool) failure(last filewire.Message) error {
	if known, ok := toolFailures[last.Failure]; ok {
		return known.code.Errorf("%s: %s", t.subject, known.text)
	}
	switch last.Failure {
	case "":
		return nil
	case filewire.TooLarge:
		return errTooMany
	case filewire.Exists:
		return filewire.Exists
	case filewire.ReadOnly:
		return fault.Forbidden.Errorf("%s: the file system is read-only; only %s, /tmp and /dev/shm can be written", t.subject, sandbox.WorkspaceRoot)
	case filewire.Denied:
		return fault.Forbidden.Errorf("%s: permission denied; the sandbox's user can change only its own files in %s, /tmp and /dev/shm, and read what modes allow", t.subject, sandbox.WorkspaceRoot)
	default:
		return sandbox.ErrConflict.Errorf("%s: the sandbox's file tool failed, saying %.200q", t.subject, last.Detail)
	}
}
