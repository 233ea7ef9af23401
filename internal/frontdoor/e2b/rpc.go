package e2b

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/jsonform"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// maxMessageBytes has room for the most input that a process takes at once, in base64.
const maxMessageBytes = sandbox.MaxProcessInputBytes / 2 * 3

// jsonCodec carries plain structs, whose fields have the names of Protobuf's JSON.
// Every SDK uses JSON.
type jsonCodec string

func (c jsonCodec) Name() string { return string(c) }

func (c jsonCodec) Marshal(message any) ([]byte, error) {
	var text bytes.Buffer
	err := jsonform.Write(&text, message)
	return text.Bytes(), err
}

func (c jsonCodec) Unmarshal(text []byte, message any) error {
	if c == "proto" {
		return unsupported("binary Protobuf", "send JSON")
	}
	return jsonform.Read(text, message)
}

func rpcOptions() connect.HandlerOption {
	return connect.WithHandlerOptions(
		connect.WithCodec(jsonCodec("json")), connect.WithCodec(jsonCodec("json; charset=utf-8")), connect.WithCodec(jsonCodec("proto")),
		connect.WithReadMaxBytes(maxMessageBytes),
		// No SDK compresses, and a message that was would be larger than its tenant is charged for.
		connect.WithCompression("gzip", nil, nil),
	)
}

// handleRPC adds a procedure, such as "/process.Process/List", which takes a sandbox's token.
func (d *door) handleRPC(procedure string, scope auth.Scope, handler http.Handler) {
	d.mux.Handle(procedure, route{authenticate: d.byToken, scope: scope, refuse: refuseAsRPC, serve: func(c *call) error {
		user, _, _ := c.Request.BasicAuth()
		if err := checkUser(user); err != nil {
			return err
		}
		r := c.Request.WithContext(context.WithValue(c.Context, callKey{}, c))
		r.Body = io.NopCloser(rpcBody{c.Body(maxMessageBytes), c})
		handler.ServeHTTP(c.Writer, r)
		return nil
	}})
}

// rpcBody gives the errors of a body their codes, which the library would call unknown.
type rpcBody struct {
	io.Reader
	call *call
}

func (b rpcBody) Read(data []byte) (int, error) {
	count, err := b.Reader.Read(data)
	if errors.Is(err, io.EOF) {
		return count, err
	}
	return count, b.call.rpcError(err)
}

// rpcCall returns the call of a procedure, which ends at the caller's Connect-Timeout-Ms.
func rpcCall(ctx context.Context) *call {
	c := callOf(ctx)
	c.Context = ctx
	return c
}

// empty is a message without fields.
type empty struct{}

// handleUnary adds a procedure with one reply.
func handleUnary[In, Out any](d *door, procedure string, scope auth.Scope, serve func(*call, *In) (*Out, error)) {
	d.handleRPC(procedure, scope, connect.NewUnaryHandlerSimple(procedure, func(ctx context.Context, request *In) (*Out, error) {
		c := rpcCall(ctx)
		reply, err := serve(c, request)
		return reply, c.rpcError(err)
	}, rpcOptions()))
}

// keepaliveInterval keeps proxies from closing a stream that has nothing to say.
const keepaliveInterval = 15 * time.Second

// handleStream adds a procedure with many replies. From the first on, keepalive is sent between them.
func handleStream[In, Out any](d *door, procedure string, scope auth.Scope, keepalive *Out, serve func(c *call, request *In, send func(*Out) error) error) {
	d.handleRPC(procedure, scope, connect.NewServerStreamHandlerSimple(procedure, func(ctx context.Context, request *In, stream *connect.ServerStream[Out]) error {
		c := rpcCall(ctx)
		c.ReleaseBody()
		// Otherwise nginx holds the events back.
		stream.ResponseHeader().Set("X-Accel-Buffering", "no")
		sender := &sender[Out]{stream: stream, keepalive: keepalive}
		err := serve(c, request, sender.send)
		sender.stop()
		return c.rpcError(err)
	}, rpcOptions()))
}

type sender[Out any] struct {
	keepalive *Out

	mu sync.Mutex
	// stream is nil once its handler has returned.
	stream *connect.ServerStream[Out]
	quiet  *time.Timer
}

func (s *sender[Out]) send(message *Out) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stream == nil {
		return connect.NewError(connect.CodeCanceled, errors.New("the stream has ended"))
	}
	if s.quiet == nil {
		s.quiet = time.AfterFunc(keepaliveInterval, func() { _ = s.send(s.keepalive) }) // The call's context tells of a client that has left.
	}
	s.quiet.Reset(keepaliveInterval)
	return s.stream.Send(message)
}

func (s *sender[Out]) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stream = nil; s.quiet != nil {
		s.quiet.Stop()
	}
}
