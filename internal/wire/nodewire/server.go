package nodewire

import (
	"context"
	"io"
	"net/http"
	"slices"

	"connectrpc.com/connect"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

type server struct {
	*http.ServeMux
	node    sandbox.Node
	options connect.HandlerOption
}

// NewHandler serves a node. It checks no credential: that is for whoever
// accepts the connection.
func NewHandler(node sandbox.Node) http.Handler {
	s := &server{
		ServeMux: http.NewServeMux(),
		node:     node,
		options: connect.WithHandlerOptions(
			connect.WithCodec(newCodec()),
			connect.WithReadMaxBytes(maxRequestBytes),
			connect.WithCompression("gzip", nil, nil),
			connect.WithInterceptors(tracing{}),
		),
	}
	serveUnary(s, describeCall, node.Describe)
	serveUnary(s, provisionCall, node.Provision)
	serveUnary(s, destroyCall, func(ctx context.Context, handle sandbox.Handle) (none, error) {
		return none{}, node.Destroy(ctx, handle)
	})

	serveUnary(s, imageCall, node.Image)
	serveUpload(s, installImageCall, node.InstallImage)
	serveUnary(s, removeImageCall, func(ctx context.Context, digest sandbox.Digest) (none, error) {
		return none{}, node.RemoveImage(ctx, digest)
	})
	s.serveCommands()
	s.serveBridge()
	s.serveProcesses()
	s.serveWorkspaces()
	s.serveSupervision()
	s.serveMeters()
	return s.ServeMux
}

func (s *server) serveWorkspaces() {
	files := func(r fileRequest) sandbox.Workspace { return s.node.Workspace(r.Handle) }
	serveUnary(s, resolveCall, func(ctx context.Context, r fileRequest) (string, error) { return files(r).Resolve(ctx, r.Path) })
	serveUnary(s, statCall, func(ctx context.Context, r fileRequest) (sandbox.FileInfo, error) { return files(r).Stat(ctx, r.Path) })
	s.Handle(readCall, connect.NewServerStreamHandlerSimple(readCall, s.read, s.options))
	serveUpload(s, writeCall, func(ctx context.Context, r fileRequest, content io.Reader) (sandbox.Transfer, error) {
		return files(r).Write(ctx, r.Path, content, r.Write)
	})
	serveUnary(s, listCall, func(ctx context.Context, r fileRequest) (sandbox.Listing, error) {
		return files(r).List(ctx, r.Path, r.List)
	})
	serveUnary(s, mkdirCall, func(ctx context.Context, r fileRequest) (none, error) { return none{}, files(r).Mkdir(ctx, r.Path) })
	serveUnary(s, symlinkCall, func(ctx context.Context, r fileRequest) (none, error) {
		return none{}, files(r).Symlink(ctx, r.Path, r.Target)
	})
	serveUnary(s, removeCall, func(ctx context.Context, r fileRequest) (none, error) { return none{}, files(r).Remove(ctx, r.Path) })
	serveUnary(s, renameCall, func(ctx context.Context, r fileRequest) (none, error) {
		return none{}, files(r).Rename(ctx, r.Path, r.Target)
	})
	serveUnary(s, provenanceCall, func(ctx context.Context, r fileRequest) (sandbox.Provenance, error) {
		return files(r).Provenance(ctx, r.Path)
	})
}

func serveUnary[Request, Reply any](s *server, procedure string, call func(context.Context, Request) (Reply, error)) {
	s.Handle(procedure, connect.NewUnaryHandlerSimple(procedure, func(ctx context.Context, request *Request) (*Reply, error) {
		reply, err := call(ctx, *request)
		return &reply, encodeError(err)
	}, s.options))
}

var errMalformed = sandbox.ErrRejected.Errorf("the stream did not begin with its header")

func (s *server) read(ctx context.Context, r *fileRequest, stream *connect.ServerStream[readReply]) error {
	transfer, err := s.node.Workspace(r.Handle).Read(ctx, r.Path, replyWriter{stream}, r.MaxBytes)
	if err != nil {
		return encodeError(err)
	}
	return stream.Send(&readReply{Transfer: &transfer})
}

type replyWriter struct {
	stream *connect.ServerStream[readReply]
}

func (w replyWriter) Write(data []byte) (written int, err error) {
	for chunk := range slices.Chunk(data, chunkBytes) {
		if err := w.stream.Send(&readReply{Data: chunk}); err != nil {
			return written, err
		}
		written += len(chunk)
	}
	return written, nil
}
