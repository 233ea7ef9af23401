package nodewire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// everyKindOfCall returns the errors of a unary call and of the three kinds of stream.
func everyKindOfCall(ctx context.Context, c *Client) map[string]error {
	files := c.Workspace(sandbox.Handle{})
	errs := map[string]error{"Destroy": c.Destroy(ctx, sandbox.Handle{})}
	_, errs["Execute"] = c.Execute(ctx, sandbox.Handle{}, someCommand, nil)
	_, errs["Read"] = files.Read(ctx, "a", io.Discard, 1)
	_, errs["Write"] = files.Write(ctx, "a", strings.NewReader(strings.Repeat("x", 4<<20)), anySize)
	return errs
}

func failingNode(err error) stubNode {
	return stubNode{
		files:   sandbox.GuardWorkspace(func(context.Context, sandbox.WorkspaceOperation) error { return err }),
		destroy: func(context.Context, sandbox.Handle) error { return err },
		execute: func(_ context.Context, _ sandbox.Command, sink sandbox.Sink) (sandbox.Result, error) {
			sink(sandbox.Event{Number: 1, Stream: sandbox.Stdout, Data: []byte("before the error")})
			return sandbox.Result{}, err
		},
	}
}

func TestErrorsKeepTheirClass(t *testing.T) {
	const hostPath = "/srv/glovebox-data"
	wants := map[error]error{
		errors.New(hostPath): sandbox.ErrUnavailable.Errorf("the node failed: internal error"),
		&fs.PathError{Op: "open", Path: hostPath, Err: syscall.EIO}: sandbox.ErrUnavailable.Errorf("the node failed: %v", syscall.EIO),
	}
	for _, class := range []sandbox.Code{
		sandbox.ErrUnavailable, sandbox.ErrRejected, sandbox.ErrEscapeSuspected, sandbox.ErrGone, sandbox.ErrWorkspaceEscape,
		sandbox.ErrWorkspaceFull, sandbox.ErrNotFound, sandbox.ErrConflict, sandbox.ErrTooLarge,
	} {
		err := class.Errorf("the path %q is… wrong", "caf\xe9")
		wants[fmt.Errorf("%s: %w", hostPath, err)] = err
	}
	for sent, want := range wants {
		for call, got := range everyKindOfCall(t.Context(), connectTo(t, failingNode(sent)).Client) {
			if !reflect.DeepEqual(got, want) {
				t.Errorf("%s: got %#v, want %#v", call, got, want)
			}
		}
	}
}

func TestAnotherVersionIsRejected(t *testing.T) {
	c := connectTo(t, stubNode{})
	// A node knows no procedure under any path but its own version's.
	c.url += "/glovebox.node.v2.Node"
	for _, err := range everyKindOfCall(t.Context(), c.Client) {
		wantError(t, err, sandbox.ErrRejected, "another version")
	}
}

func TestStoppedNodeIsUnavailable(t *testing.T) {
	for _, used := range []bool{false, true} {
		c := connectTo(t, failingNode(nil))
		if used {
			must(t, c.Destroy(t.Context(), sandbox.Handle{}))
		}
		c.conn.Close()
		for _, err := range everyKindOfCall(t.Context(), c.Client) {
			wantError(t, err, sandbox.ErrUnavailable, "the node has stopped")
		}
	}
}

func TestCallerGetsItsContextsError(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	c := connectTo(t, stubNode{destroy: func(ctx context.Context, _ sandbox.Handle) error {
		cancel()
		<-ctx.Done()
		return ctx.Err()
	}})
	if err := c.Destroy(ctx, sandbox.Handle{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %#v", err)
	}
}
