package nodewire

import (
	"context"
	"errors"
	"io"

	"connectrpc.com/connect"
)

// upload streams content to the node, after a header. An error from content
// comes back as it is.
func upload[Reply, Header any](ctx context.Context, c *Client, procedure string, header Header, content io.Reader) (Reply, error) {
	var nothing Reply
	stream := connect.NewClient[uploadChunk[Header], Reply](c.http, c.url+procedure, c.options).CallClientStream(ctx)
	chunk, buffer := uploadChunk[Header]{Header: &header}, make([]byte, chunkBytes)
	var readErr error
	for !chunk.End {
		var n int
		for n < len(buffer) && readErr == nil {
			var more int
			more, readErr = content.Read(buffer[n:])
			n += more
		}
		if readErr == io.EOF {
			chunk.End, readErr = true, nil
		}
		chunk.Data = buffer[:n]
		// A failed send means that the node has answered, or is gone.
		if readErr != nil || stream.Send(&chunk) != nil {
			break
		}
		chunk.Header = nil
	}
	// Even after a failed read: the node has then undone its part.
	reply, err := stream.CloseAndReceive()
	if readErr != nil {
		return nothing, readErr
	} else if err != nil {
		return nothing, decodeError(ctx, err)
	}
	return *reply.Msg, nil
}

func serveUpload[Header, Reply any](s *server, procedure string, call func(context.Context, Header, io.Reader) (Reply, error)) {
	s.Handle(procedure, connect.NewClientStreamHandlerSimple(procedure, func(ctx context.Context, stream *connect.ClientStream[uploadChunk[Header]]) (*Reply, error) {
		if !stream.Receive() || stream.Msg().Header == nil {
			return nil, encodeError(errMalformed)
		}
		first := stream.Msg()
		reply, err := call(ctx, *first.Header, &uploadReader[Header]{stream: stream, chunk: first})
		return &reply, encodeError(err)
	}, s.options))
}

type uploadReader[Header any] struct {
	stream *connect.ClientStream[uploadChunk[Header]]
	chunk  *uploadChunk[Header]
}

var errBrokenUpload = errors.New("the upload broke off")

func (r *uploadReader[Header]) Read(p []byte) (int, error) {
	for len(r.chunk.Data) == 0 {
		if r.chunk.End {
			return 0, io.EOF
		}
		if !r.stream.Receive() {
			return 0, errBrokenUpload
		}
		r.chunk = r.stream.Msg()
	}
	n := copy(p, r.chunk.Data)
	r.chunk.Data = r.chunk.Data[n:]
	return n, nil
}
