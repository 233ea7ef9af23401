package nodewire

import (
	"context"
	"io"

	"connectrpc.com/connect"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Client implements [sandbox.Node] by calling one. It never retries.
type Client struct {
	http    connect.HTTPClient
	url     string
	options connect.ClientOption
}

var _ sandbox.Node = (*Client)(nil)

// NewClient returns a client of the node at url. The HTTP client must speak HTTP/2.
func NewClient(httpClient connect.HTTPClient, url string) *Client {
	return &Client{http: forwarding{httpClient}, url: url, options: connect.WithClientOptions(
		connect.WithCodec(newCodec()),
		connect.WithReadMaxBytes(maxReplyBytes),
		connect.WithSendMaxBytes(maxRequestBytes),
		connect.WithAcceptCompression("gzip", nil, nil),
	)}
}

func call[Reply, Request any](ctx context.Context, c *Client, procedure string, request Request) (Reply, error) {
	reply, err := connect.NewClient[Request, Reply](c.http, c.url+procedure, c.options).CallUnary(ctx, connect.NewRequest(&request))
	if err != nil {
		var nothing Reply
		return nothing, decodeError(ctx, err)
	}
	return *reply.Msg, nil
}

func do[Request any](ctx context.Context, c *Client, procedure string, request Request) error {
	_, err := call[none](ctx, c, procedure, request)
	return err
}

// Describe implements [sandbox.Node].
func (c *Client) Describe(ctx context.Context, mechanism sandbox.Mechanism) (sandbox.Description, error) {
	return call[sandbox.Description](ctx, c, describeCall, mechanism)
}

// Provision implements [sandbox.Environment].
func (c *Client) Provision(ctx context.Context, spec sandbox.Spec) (sandbox.Handle, error) {
	return call[sandbox.Handle](ctx, c, provisionCall, spec)
}

// Destroy implements [sandbox.Environment].
func (c *Client) Destroy(ctx context.Context, handle sandbox.Handle) error {
	return do(ctx, c, destroyCall, handle)
}

// Image implements [sandbox.Images].
func (c *Client) Image(ctx context.Context, digest sandbox.Digest) (sandbox.Image, error) {
	return call[sandbox.Image](ctx, c, imageCall, digest)
}

// InstallImage implements [sandbox.Images].
func (c *Client) InstallImage(ctx context.Context, digest sandbox.Digest, blobs io.Reader) (sandbox.Image, error) {
	return upload[sandbox.Image](ctx, c, installImageCall, digest, blobs)
}

// RemoveImage implements [sandbox.Images].
func (c *Client) RemoveImage(ctx context.Context, digest sandbox.Digest) error {
	return do(ctx, c, removeImageCall, digest)
}
