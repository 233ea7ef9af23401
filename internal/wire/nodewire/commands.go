package nodewire

import (
	"cmp"
	"context"

	"connectrpc.com/connect"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/telemetry"
)

// An attachment is one stream of replies, and hanging up detaches.

// Execute implements [sandbox.Environment].
func (c *Client) Execute(ctx context.Context, handle sandbox.Handle, command sandbox.Command, sink sandbox.Sink) (sandbox.Result, error) {
	return sandbox.Execute(ctx, c, handle, command, sink)
}

// Start implements [sandbox.Commands].
func (c *Client) Start(ctx context.Context, handle sandbox.Handle, command sandbox.Command) (sandbox.Attachment, error) {
	// Here too, so that an oversized command gets its own message.
	if err := command.Validate(); err != nil {
		return sandbox.Attachment{}, err
	}
	return attach(ctx, c, startCall, startRequest{Handle: handle, Command: command})
}

// Attach implements [sandbox.Commands].
func (c *Client) Attach(ctx context.Context, handle sandbox.Handle, commandID string) (sandbox.Attachment, error) {
	return attach(ctx, c, attachCall, commandRequest{Handle: handle, CommandID: commandID})
}

// Cancel implements [sandbox.Commands].
func (c *Client) Cancel(ctx context.Context, handle sandbox.Handle, commandID string) error {
	return do(ctx, c, cancelCall, commandRequest{Handle: handle, CommandID: commandID})
}

func attach[Request any](ctx context.Context, c *Client, procedure string, request Request) (sandbox.Attachment, error) {
	streaming, hangUp := context.WithCancel(ctx)
	stream, err := connect.NewClient[Request, attachmentReply](c.http, c.url+procedure, c.options).
		CallServerStream(streaming, connect.NewRequest(&request))
	if err != nil {
		hangUp()
		return sandbox.Attachment{}, decodeError(ctx, err)
	}
	release := func() {
		hangUp()
		_ = stream.Close() // It only frees the stream.
	}
	if !stream.Receive() {
		defer release()
		return sandbox.Attachment{}, brokenStream(ctx, stream.Err())
	}
	// Unread replies hold a part of the connection's window until the stream is closed.
	takeOver := context.AfterFunc(ctx, release)
	return sandbox.Attachment{Finished: stream.Msg().Finished, Cell: stream.Msg().Cell, Wait: func(sink sandbox.Sink) (sandbox.Result, error) {
		if !takeOver() {
			return sandbox.Result{}, ctx.Err()
		}
		defer release()
		return receiveResult(ctx, stream, sink)
	}}, nil
}

func receiveResult(ctx context.Context, stream *connect.ServerStreamForClient[attachmentReply], sink sandbox.Sink) (sandbox.Result, error) {
	output := map[sandbox.Stream][]byte{}
	for received, calls := int64(0), 0; stream.Receive(); {
		switch reply := stream.Msg(); {
		case reply.Result != nil:
			reply.Result.Stdout, reply.Result.Stderr = output[sandbox.Stdout], output[sandbox.Stderr]
			return *reply.Result, nil
		case reply.Event != nil:
			if received += int64(len(reply.Event.Data)); received > sandbox.MaxOutputBytes {
				return sandbox.Result{}, sandbox.ErrUnavailable.Errorf("the node sent more output than any command may have")
			}
			if reply.Event.Call != nil {
				if calls++; calls > sandbox.MaxBridgeCalls {
					return sandbox.Result{}, sandbox.ErrUnavailable.Errorf("the node sent more calls than any command may make")
				}
			} else if reply.Event.Stream != sandbox.Displayed {
				output[reply.Event.Stream] = append(output[reply.Event.Stream], reply.Event.Data...)
			}
			if sink != nil {
				sink(*reply.Event)
			}
		}
	}
	return sandbox.Result{}, brokenStream(ctx, stream.Err())
}

func (s *server) serveCommands() {
	serveAttachment(s, startCall, func(ctx context.Context, r *startRequest) (sandbox.Attachment, error) {
		return s.node.Start(ctx, r.Handle, r.Command)
	})
	serveAttachment(s, attachCall, func(ctx context.Context, r *commandRequest) (sandbox.Attachment, error) {
		return s.node.Attach(ctx, r.Handle, r.CommandID)
	})
	serveUnary(s, cancelCall, func(ctx context.Context, r commandRequest) (none, error) {
		return none{}, s.node.Cancel(ctx, r.Handle, r.CommandID)
	})
}

func serveAttachment[Request any](s *server, procedure string, open func(context.Context, *Request) (sandbox.Attachment, error)) {
	s.Handle(procedure, connect.NewServerStreamHandlerSimple(procedure, func(ctx context.Context, request *Request, stream *connect.ServerStream[attachmentReply]) error {
		ctx, detach := context.WithCancel(ctx)
		defer detach()
		attachment, err := open(ctx, request)
		if err != nil {
			return encodeError(err)
		}
		if err := stream.Send(&attachmentReply{Finished: attachment.Finished, Cell: attachment.Cell}); err != nil {
			return err
		}
		result, err := attachment.Wait(func(event sandbox.Event) {
			if ctx.Err() == nil && stream.Send(&attachmentReply{Event: &event}) != nil {
				detach()
			}
		})
		// A result must not follow events that were left out.
		if err := cmp.Or(ctx.Err(), err); err != nil {
			return encodeError(err)
		}
		telemetry.Note(ctx, "killed_by", string(result.KilledBy))
		result.Stdout, result.Stderr = nil, nil
		return stream.Send(&attachmentReply{Result: &result})
	}, s.options))
}
