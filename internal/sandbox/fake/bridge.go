package fake

import (
	"context"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Answer implements [sandbox.Bridge].
func (n *Node) Answer(_ context.Context, handle sandbox.Handle, commandID string, ordinal int64, answer sandbox.BridgeAnswer) error {
	if err := answer.Validate(); err != nil {
		return err
	}
	return n.withRun(handle, commandID, func(r *run) error { return r.calls.Answer(ordinal, answer) })
}

// Hold implements [sandbox.Bridge].
func (n *Node) Hold(_ context.Context, handle sandbox.Handle, commandID string, ordinal int64) error {
	return n.withRun(handle, commandID, func(r *run) error { return r.calls.Hold(ordinal) })
}

func (n *Node) withRun(handle sandbox.Handle, commandID string, use func(*run) error) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	r, err := n.findRunLocked(handle, commandID)
	if err != nil {
		return err
	}
	return use(r)
}

// call makes a call, and prints its answer. It gives up when the command is killed.
func (r *run) call(life context.Context, request sandbox.BridgeCall) {
	if len(request.Arguments) == 0 {
		request.Arguments = []byte("{}")
	}
	call, refusal := r.calls.Place(request, func(placed sandbox.BridgeCall) { r.publish(sandbox.Event{Call: &placed}) })
	if refusal != nil {
		r.print(refusal.Line(), nil)
	} else if r.await(life, call.Answered()) {
		r.print(call.Line(), nil)
	}
}
