package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"golang.org/x/term"

	"github.com/glovebox-sh/glovebox/client"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// maxUnsentBytes caps what is typed or pasted while the sandbox takes nothing.
const maxUnsentBytes = 16 << 20

var errLeft = errors.New("you left with ~. and the program was not waited for; type exit to end a shell with its own code")

// relayTerminal joins this terminal to a process's, until that finishes or the user
// leaves. It restores the terminal first, and waits for nothing that could hang.
func relayTerminal(ctx context.Context, process *client.Process, size client.TerminalSize) (_ *client.ProcessInfo, err error) {
	// Its default would leave the terminal raw.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGQUIT)
	defer stop()
	ctx, leave := context.WithCancelCause(ctx)
	defer leave(nil)
	saved, err := term.MakeRaw(int(os.Stdin.Fd()))
	if err != nil {
		return nil, fmt.Errorf("can't put the terminal in raw mode (%w); use `glovebox sandbox exec`", err)
	}
	defer func() {
		_ = term.Restore(int(os.Stdin.Fd()), saved) // It fails only if the terminal has gone.
		if err != nil {
			fmt.Fprintln(os.Stderr)
		}
	}()
	defer enableEscapeSequences()()

	keys := &keyQueue{ready: make(chan struct{}, 1)}
	go func() { leave(keys.fill()) }()
	go keys.send(ctx, process)
	go forwardResizes(ctx, process, size)
	info, err := unlessInterrupted(ctx, func() (*client.ProcessInfo, error) {
		return process.Follow(ctx, client.Following{Stdout: os.Stdout, Stderr: os.Stdout, Skipped: func(count int64) {
			sayRaw("%s of output was skipped, as this terminal fell behind", sandbox.Bytes(count).Rounded())
		}})
	})
	if err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return info, err
}

// sayRaw is [say] on a terminal whose newlines don't return the carriage.
func sayRaw(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "\r\nglovebox: %s\r\n", oneLine(fmt.Sprintf(format, args...)))
}

// keyQueue lies between the keyboard and the server, so that the way out is
// seen however slow that is, and keys typed during one request share the next.
type keyQueue struct {
	mu     sync.Mutex
	unsent []byte
	ready  chan struct{}
}

// fill reads the keyboard, and returns why it has stopped.
func (q *keyQueue) fill() error {
	var escape escapeFilter
	for typed := make([]byte, 32<<10); ; {
		count, err := os.Stdin.Read(typed)
		if err != nil {
			return fmt.Errorf("can't read the terminal (%w); open another", cause(err))
		}
		passed, left := escape.filter(typed[:count])
		q.mu.Lock()
		q.unsent = append(q.unsent, passed...)
		full := len(q.unsent) > maxUnsentBytes
		q.mu.Unlock()
		if left {
			return errLeft
		} else if full {
			return fmt.Errorf("over %s of input is waiting; copy that much in with `glovebox sandbox cp`", sandbox.Bytes(maxUnsentBytes))
		}
		select {
		case q.ready <- struct{}{}:
		default:
		}
	}
}

// send makes one request at a time, which keeps the keys in order.
func (q *keyQueue) send(ctx context.Context, process *client.Process) {
	for input := process.Input(ctx); ; {
		select {
		case <-ctx.Done():
			return
		case <-q.ready:
		}
		q.mu.Lock()
		keys := q.unsent
		q.unsent = nil
		q.mu.Unlock()
		_, err := input.Write(keys)
		if err == nil || errors.Is(err, client.ErrSandboxGone) {
			continue
		}
		// Keys that come after the program's end are no loss.
		if info, getErr := process.Get(ctx); ctx.Err() == nil && (getErr != nil || info.State == "running") {
			sayRaw("some of what you typed may be lost: %v", err)
		}
	}
}

// escapeFilter finds ~. at the start of a line, as ssh does. There, ~~ is one tilde.
type escapeFilter struct{ midLine, held bool }

func (f *escapeFilter) filter(typed []byte) (passed []byte, left bool) {
	for _, key := range typed {
		held := f.held
		switch f.held = !f.midLine && key == '~'; {
		case held && key == '.':
			return passed, true
		case held && key != '~':
			passed = append(passed, '~', key)
		case !f.held:
			passed = append(passed, key)
		}
		f.midLine = key != '\r' && key != '\n'
	}
	return passed, false
}

// terminalSize has a usual one for a terminal that reports none, as a serial line does.
func terminalSize() client.TerminalSize {
	for _, file := range []*os.File{os.Stdout, os.Stdin} {
		if columns, rows, err := term.GetSize(int(file.Fd())); err == nil && columns > 0 && rows > 0 {
			return client.TerminalSize{Columns: min(columns, sandbox.MaxTerminalSide), Rows: min(rows, sandbox.MaxTerminalSide)}
		}
	}
	return client.TerminalSize{Columns: 80, Rows: 24}
}

// forwardResizes looks once before it waits, as the size may have changed during the start.
func forwardResizes(ctx context.Context, process *client.Process, known client.TerminalSize) {
	for changes := watchSize(ctx); ; {
		if size := terminalSize(); size != known && process.Resize(ctx, size) == nil {
			known = size
		}
		select {
		case <-ctx.Done():
			return
		case <-changes:
		}
	}
}
