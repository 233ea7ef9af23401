package nodewire

import (
	"context"
	"errors"
	"io"
	"net"
	"reflect"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

func TestExecuteCarriesBytes(t *testing.T) {
	command := sandbox.Command{
		ID: "id", Argv: []string{"cat", "caf\xe9"}, WorkingDirectory: "\xff", Environment: map[string]string{"\xfe": "\xfd"},
		Timeout: time.Millisecond, RunDeadline: time.Unix(1<<31, 1).UTC(), Stdin: make([]byte, sandbox.MaxStdinBytes), MaximumOutputBytes: 9,
	}
	events := []sandbox.Event{
		{Number: 1, Stream: sandbox.Stdout, Data: []byte("\xc3")},
		{Number: 2, Stream: sandbox.Stderr, Data: []byte("\x00")},
		{Number: 3, Stream: sandbox.Stdout, Data: []byte("\xff")},
	}
	result := sandbox.Result{
		ExitCode: new(0), Stdout: []byte("\xc3\xff"), Stderr: []byte("\x00"), ProcessesReset: true,
		FilesChanged: []sandbox.FileChange{{Path: "caf\xe9", Change: sandbox.Created}},
	}
	c := connectTo(t, stubNode{execute: func(_ context.Context, got sandbox.Command, sink sandbox.Sink) (sandbox.Result, error) {
		if !reflect.DeepEqual(got, command) {
			t.Error("the command changed on its way")
		}
		for _, event := range events {
			sink(event)
		}
		return result, nil
	}})
	var seen []sandbox.Event
	got, err := c.Execute(t.Context(), sandbox.Handle{}, command, func(event sandbox.Event) { seen = append(seen, event) })
	if err != nil || !reflect.DeepEqual(got, result) || !reflect.DeepEqual(seen, events) {
		t.Errorf("got %+v and %v, after %+v", got, err, seen)
	}
}

// sleepingNode's commands write once, and then report why their context ended.
func sleepingNode(causes chan<- error) stubNode {
	return stubNode{execute: func(ctx context.Context, _ sandbox.Command, sink sandbox.Sink) (sandbox.Result, error) {
		sink(sandbox.Event{Number: 1, Stream: sandbox.Stdout, Data: []byte("so far")})
		<-ctx.Done()
		causes <- context.Cause(ctx)
		return sandbox.Result{KilledBy: sandbox.KilledCancelled}, nil
	}}
}

func TestOnlyACancellationKills(t *testing.T) {
	for name, test := range map[string]struct {
		act            func(*connection, context.CancelCauseFunc)
		cause, returns error
	}{
		"cancel":          {func(_ *connection, end context.CancelCauseFunc) { end(nil) }, context.Canceled, nil},
		"detach":          {func(_ *connection, end context.CancelCauseFunc) { end(sandbox.ErrDetached) }, sandbox.ErrDetached, context.Canceled},
		"lost connection": {func(c *connection, _ context.CancelCauseFunc) { c.conn.Close() }, sandbox.ErrDetached, sandbox.ErrUnavailable},
	} {
		t.Run(name, func(t *testing.T) {
			causes := make(chan error, 1)
			c := connectTo(t, sleepingNode(causes))
			ctx, end := context.WithCancelCause(t.Context())
			defer end(nil)
			result, err := c.Execute(ctx, sandbox.Handle{}, someCommand, func(sandbox.Event) { test.act(c, end) })
			if cause := <-causes; !errors.Is(cause, test.cause) || !errors.Is(err, test.returns) {
				t.Errorf("the node saw %v and the caller %v; want %v and %v", cause, err, test.cause, test.returns)
			}
			if err == nil && (result.KilledBy != sandbox.KilledCancelled || string(result.Stdout) != "so far") {
				t.Errorf("the result is %+v", result)
			}
		})
	}
}

func TestCallerCanLeaveANodeThatTakesNoInput(t *testing.T) {
	control, node := net.Pipe()
	defer control.Close()
	ctx, end := context.WithCancelCause(t.Context())
	go func() {
		// Most of the first window, which this node never widens.
		_, _ = io.CopyN(io.Discard, node, 60_000)
		end(sandbox.ErrDetached)
		_, _ = io.Copy(io.Discard, node)
	}()
	command := someCommand
	command.Stdin = make([]byte, 1<<20)
	if _, err := DialPrivate(control).Execute(ctx, sandbox.Handle{}, command, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
