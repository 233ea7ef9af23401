package nodewire

import (
	"context"
	"io"

	"connectrpc.com/connect"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Workspace implements [sandbox.Workspaces].
func (c *Client) Workspace(handle sandbox.Handle) sandbox.Workspace {
	return remoteWorkspace{client: c, handle: handle}
}

type remoteWorkspace struct {
	client *Client
	handle sandbox.Handle
}

func (w remoteWorkspace) Resolve(ctx context.Context, path string) (string, error) {
	return call[string](ctx, w.client, resolveCall, fileRequest{Handle: w.handle, Path: path})
}

func (w remoteWorkspace) Stat(ctx context.Context, path string) (sandbox.FileInfo, error) {
	return call[sandbox.FileInfo](ctx, w.client, statCall, fileRequest{Handle: w.handle, Path: path})
}

func (w remoteWorkspace) Read(ctx context.Context, path string, to io.Writer, maxBytes int64) (sandbox.Transfer, error) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	stream, err := connect.NewClient[fileRequest, readReply](w.client.http, w.client.url+readCall, w.client.options).
		CallServerStream(ctx, connect.NewRequest(&fileRequest{Handle: w.handle, Path: path, MaxBytes: maxBytes}))
	if err != nil {
		return sandbox.Transfer{}, decodeError(ctx, err)
	}
	defer stream.Close()
	for stream.Receive() {
		if transfer := stream.Msg().Transfer; transfer != nil {
			return *transfer, nil
		}
		if _, err := to.Write(stream.Msg().Data); err != nil {
			hangUp()
			return sandbox.Transfer{}, err
		}
	}
	return sandbox.Transfer{}, brokenStream(ctx, stream.Err())
}

func (w remoteWorkspace) Write(ctx context.Context, path string, from io.Reader, options sandbox.WriteOptions) (sandbox.Transfer, error) {
	return upload[sandbox.Transfer](ctx, w.client, writeCall, fileRequest{Handle: w.handle, Path: path, Write: options}, from)
}

func (w remoteWorkspace) List(ctx context.Context, path string, options sandbox.ListOptions) (sandbox.Listing, error) {
	return call[sandbox.Listing](ctx, w.client, listCall, fileRequest{Handle: w.handle, Path: path, List: options})
}

func (w remoteWorkspace) Mkdir(ctx context.Context, path string) error {
	return do(ctx, w.client, mkdirCall, fileRequest{Handle: w.handle, Path: path})
}

func (w remoteWorkspace) Symlink(ctx context.Context, path, target string) error {
	return do(ctx, w.client, symlinkCall, fileRequest{Handle: w.handle, Path: path, Target: target})
}

func (w remoteWorkspace) Remove(ctx context.Context, path string) error {
	return do(ctx, w.client, removeCall, fileRequest{Handle: w.handle, Path: path})
}

func (w remoteWorkspace) Rename(ctx context.Context, from, to string) error {
	return do(ctx, w.client, renameCall, fileRequest{Handle: w.handle, Path: from, Target: to})
}

func (w remoteWorkspace) Provenance(ctx context.Context, path string) (sandbox.Provenance, error) {
	return call[sandbox.Provenance](ctx, w.client, provenanceCall, fileRequest{Handle: w.handle, Path: path})
}
