package node

import (
	"context"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Answer implements [sandbox.Bridge].
func (n *Node) Answer(_ context.Context, handle sandbox.Handle, commandID string, ordinal int64, answer sandbox.BridgeAnswer) error {
	if err := answer.Validate(); err != nil {
		return err
	}
	s, err := n.findLive(handle)
	if err != nil {
		return err
	}
	return s.commands.ifKept(commandID, func(e *execution) error { return e.calls.Answer(ordinal, answer) })
}

// Hold implements [sandbox.Bridge].
func (n *Node) Hold(_ context.Context, handle sandbox.Handle, commandID string, ordinal int64) error {
	s, err := n.findLive(handle)
	if err != nil {
		return err
	}
	return s.commands.ifKept(commandID, func(e *execution) error { return e.calls.Hold(ordinal) })
}
