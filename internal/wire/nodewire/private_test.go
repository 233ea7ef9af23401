package nodewire

import (
	"context"
	"errors"
	"io"
	"sync"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/iofunc"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

func TestManyCallsAtOnce(t *testing.T) {
	// Over HTTP/2's usual limits of 100 and 250 streams, and from the very first call.
	const calls = 600
	var arrived, callers sync.WaitGroup
	arrived.Add(calls)
	failed, fail := context.WithCancel(t.Context())
	defer fail()
	together := make(chan struct{})
	c := connectTo(t, stubNode{destroy: func(ctx context.Context, _ sandbox.Handle) error {
		arrived.Done()
		select {
		case <-together:
		case <-ctx.Done():
		}
		return ctx.Err()
	}})
	go func() { arrived.Wait(); close(together) }()
	for range calls {
		callers.Go(func() {
			if err := c.Destroy(failed, sandbox.Handle{}); err != nil && failed.Err() == nil {
				t.Error(err)
				fail()
			}
		})
	}
	callers.Wait()
}

func TestStalledUploadsHoldUpNoOtherCall(t *testing.T) {
	causes := make(chan error, 1)
	node := sleepingNode(causes)
	node.files = sandbox.GuardWorkspace(func(ctx context.Context, _ sandbox.WorkspaceOperation) error {
		<-ctx.Done()
		return ctx.Err()
	})
	c := connectTo(t, node)
	uploading, abandon := context.WithCancel(t.Context())
	var uploads, stalled sync.WaitGroup
	defer uploads.Wait()
	defer abandon()
	for range 8 {
		stalled.Add(1)
		sent, announce := 0, sync.OnceFunc(stalled.Done)
		uploads.Go(func() {
			defer announce()
			endless := iofunc.Reader(func(p []byte) (int, error) {
				if sent += len(p); sent >= streamWindowBytes {
					announce()
				}
				return len(p), nil
			})
			if _, err := c.Workspace(sandbox.Handle{}).Write(uploading, "a", io.LimitReader(endless, 16<<20), anySize); !errors.Is(err, context.Canceled) {
				t.Errorf("an upload ended with %v", err)
			}
		})
	}
	stalled.Wait()

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if result, err := c.Execute(ctx, sandbox.Handle{}, someCommand, func(sandbox.Event) { cancel() }); err != nil || result.KilledBy != sandbox.KilledCancelled {
		t.Errorf("got %+v, %v", result, err)
	}
}

func TestShutdownDeliversTheLastResults(t *testing.T) {
	var c *connection
	connected := make(chan struct{})
	c = connectTo(t, stubNode{execute: func(context.Context, sandbox.Command, sandbox.Sink) (sandbox.Result, error) {
		<-connected
		c.stop()
		<-c.stopping
		return sandbox.Result{KilledBy: sandbox.KilledShutdown}, nil
	}})
	close(connected)
	if result, err := c.Execute(t.Context(), sandbox.Handle{}, someCommand, nil); err != nil || result.KilledBy != sandbox.KilledShutdown {
		t.Errorf("got %+v, %v", result, err)
	}
	if err := c.served(); !errors.Is(err, errShutDown) {
		t.Errorf("ServePrivate returned %v", err)
	}
	wantError(t, c.Destroy(t.Context(), sandbox.Handle{}), sandbox.ErrUnavailable, "the node has stopped")
}
