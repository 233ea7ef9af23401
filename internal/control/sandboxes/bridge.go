package sandboxes

import (
	"context"
	"errors"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Answer gives one of the command's bridge calls its outcome.
func (e *Execution) Answer(ctx context.Context, ordinal int64, answer sandbox.BridgeAnswer) error {
	return e.tell(ctx, func(node sandbox.Node, handle sandbox.Handle) error {
		return node.Answer(ctx, handle, e.CommandID, ordinal, answer)
	})
}

// Hold pauses the command's timeout until one of its calls is answered.
func (e *Execution) Hold(ctx context.Context, ordinal int64) error {
	return e.tell(ctx, func(node sandbox.Node, handle sandbox.Handle) error {
		return node.Hold(ctx, handle, e.CommandID, ordinal)
	})
}

// Kill cancels the command, without waiting for its end.
func (e *Execution) Kill(ctx context.Context) error {
	return e.tell(ctx, func(node sandbox.Node, handle sandbox.Handle) error { return node.Cancel(ctx, handle, e.CommandID) })
}

// tell repeats a call that is safe to repeat, until the node has heard it or ctx
// ends. It may be used while [Execution.Wait] is under way.
func (e *Execution) tell(ctx context.Context, call func(sandbox.Node, sandbox.Handle) error) error {
	for {
		node, err := e.service.config.Nodes.Client(e.Sandbox.NodeID)
		if err == nil {
			err = call(node, handleOf(e.Sandbox.Record))
		}
		if !errors.Is(err, sandbox.ErrUnavailable) {
			return err
		}
		select {
		case <-time.After(retryInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
