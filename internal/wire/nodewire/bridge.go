package nodewire

import (
	"context"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Answer implements [sandbox.Bridge].
func (c *Client) Answer(ctx context.Context, handle sandbox.Handle, commandID string, ordinal int64, answer sandbox.BridgeAnswer) error {
	// Here too, so that an oversized answer gets its own message.
	if err := answer.Validate(); err != nil {
		return err
	}
	return do(ctx, c, answerCall, bridgeRequest{Handle: handle, CommandID: commandID, Ordinal: ordinal, Answer: answer})
}

// Hold implements [sandbox.Bridge].
func (c *Client) Hold(ctx context.Context, handle sandbox.Handle, commandID string, ordinal int64) error {
	return do(ctx, c, holdCall, bridgeRequest{Handle: handle, CommandID: commandID, Ordinal: ordinal})
}

func (s *server) serveBridge() {
	serveUnary(s, answerCall, func(ctx context.Context, r bridgeRequest) (none, error) {
		return none{}, s.node.Answer(ctx, r.Handle, r.CommandID, r.Ordinal, r.Answer)
	})
	serveUnary(s, holdCall, func(ctx context.Context, r bridgeRequest) (none, error) {
		return none{}, s.node.Hold(ctx, r.Handle, r.CommandID, r.Ordinal)
	})
}
