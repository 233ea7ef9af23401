package files

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// How long a sidecar may take over what the node asks on no caller's behalf.
const (
	dialTimeout     = 5 * time.Second
	readingTimeout  = 5 * time.Second
	snapshotTimeout = 3 * time.Minute
)

var (
	errNoAnswer  = sandbox.ErrUnavailable.Errorf("the sandbox's files sidecar did not answer; try again")
	errMalformed = sandbox.ErrUnavailable.Errorf("the sandbox's files sidecar gave an answer that can't be right; create a new sandbox")
)

// Client implements [driver.Volume] by calling a sidecar.
type Client struct {
	url, token string
	transport  *http.Transport
	found      Description

	// byTool holds the digests of what the tool has written. A sidecar that has been
	// taken over could otherwise have a model trust any text.
	byTool sync.Map
}

var _ driver.Volume = (*Client)(nil)

// NewClient returns a client of the sidecar at HOST:PORT.
func NewClient(address, token string) *Client {
	return &Client{url: "http://" + address + prefix, token: token, transport: &http.Transport{
		Protocols: plainHTTP2(), DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext, DisableCompression: true,
		IdleConnTimeout: 90 * time.Second, MaxResponseHeaderBytes: maxMessageBytes,
		HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second, MaxReceiveBufferPerStream: 1 << 20},
	}}
}

// Close hangs up, once no call is under way.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

func (c *Client) post(ctx context.Context, operation, contentType string, body io.Reader) (*http.Response, error) {
	asking, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url+operation, body)
	if err != nil {
		return nil, err
	}
	asking.Header = http.Header{"Authorization": {"Bearer " + c.token}, "Content-Type": {contentType}}
	response, err := c.transport.RoundTrip(asking)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), errNoAnswer)
	}
	if response.StatusCode != http.StatusOK {
		response.Body.Close()
		return nil, errNoAnswer
	}
	return response, nil
}

func (c *Client) ask(ctx context.Context, operation string, asked request) (*http.Response, error) {
	// A path that is too long for a request is too long for the workspace.
	for _, path := range []*string{&asked.Path, &asked.Target} {
		*path = (*path)[:min(len(*path), 2*sandbox.MaxPathBytes)]
	}
	return c.post(ctx, operation, "application/cbor", bytes.NewReader(encode(asked)))
}

// call makes a request whose reply may list so many entries.
func (c *Client) call(ctx context.Context, operation string, asked request, maxEntries int) (reply, error) {
	response, err := c.ask(ctx, operation, asked)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	return readReply(ctx, response.Body, maxEntries)
}

// callWithin is call for what has no caller to give up on it.
func (c *Client) callWithin(ctx context.Context, limit time.Duration, operation string, asked request) (reply, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return c.call(ctx, operation, asked, int(asked.Most))
}

// Describe makes the first call, which fails until the sidecar is ready.
func (c *Client) Describe(ctx context.Context) (Description, error) {
	answer, err := c.call(ctx, opDescribe, request{}, 0)
	c.found = answer.Description
	return answer.Description, err
}

// Reused implements [driver.Volume].
func (c *Client) Reused() bool { return c.found.Reused }

// Polled implements [driver.Volume].
func (c *Client) Polled() []sandbox.DiskResource { return c.found.Polled }

// BeginCommand implements [driver.Volume].
func (c *Client) BeginCommand(ctx context.Context, undisturbed bool) error {
	_, err := c.callWithin(ctx, snapshotTimeout, opBegin, request{Undisturbed: undisturbed})
	return err
}

// EndCommand implements [driver.Volume].
func (c *Client) EndCommand(ctx context.Context, maxEntries int) ([]sandbox.FileChange, bool, error) {
	answer, err := c.callWithin(ctx, snapshotTimeout, opEnd, request{Most: int64(maxEntries)})
	return answer.Changes, answer.Truncated, err
}

// Exhausted implements [driver.Volume].
func (c *Client) Exhausted() ([]sandbox.DiskResource, error) {
	answer, err := c.callWithin(context.Background(), readingTimeout, opExhausted, request{})
	return answer.Exhausted, err
}

// Used implements [driver.Volume].
func (c *Client) Used(ctx context.Context) (bytes, inodes int64, _ error) {
	answer, err := c.callWithin(ctx, readingTimeout, opUsed, request{})
	return answer.UsedBytes, answer.UsedInodes, err
}

// Verify implements [driver.Volume]. Silence is no evidence of an escape.
func (c *Client) Verify() error {
	if answer, _ := c.callWithin(context.Background(), readingTimeout, opVerify, request{}); answer.Replaced {
		return errors.New("the workspace is not the directory that was created")
	}
	return nil
}

// Resolve implements [sandbox.Workspace].
func (c *Client) Resolve(ctx context.Context, path string) (string, error) {
	answer, err := c.call(ctx, opResolve, request{Path: path}, 0)
	if beneath, ok := strings.CutPrefix(answer.Resolved, sandbox.WorkspaceRoot+"/"); err == nil && answer.Resolved != sandbox.WorkspaceRoot && (!ok || !isPath(beneath)) {
		return "", errMalformed
	}
	return answer.Resolved, err
}

// Stat implements [sandbox.Workspace].
func (c *Client) Stat(ctx context.Context, path string) (sandbox.FileInfo, error) {
	answer, err := c.call(ctx, opStat, request{Path: path}, 0)
	if err == nil && !isFile(answer.File.FileInfo, path) {
		return sandbox.FileInfo{}, errMalformed
	}
	return answer.File.FileInfo, err
}

// List implements [sandbox.Workspace].
func (c *Client) List(ctx context.Context, path string, options sandbox.ListOptions) (sandbox.Listing, error) {
	most := sandbox.MaxListEntries
	if options.MaxEntries > 0 {
		most = min(most, options.MaxEntries)
	}
	answer, err := c.call(ctx, opList, request{Path: path, List: options}, most)
	wrong := slices.ContainsFunc(answer.Entries, func(entry sandbox.FileInfo) bool { return entry.Path == "." })
	if options.Itself {
		wrong = len(answer.Entries) != 1 || !isFile(answer.Entries[0], path)
	}
	if err == nil && wrong {
		return sandbox.Listing{}, errMalformed
	}
	return sandbox.Listing{Entries: answer.Entries, Truncated: answer.Truncated}, err
}

func (c *Client) change(ctx context.Context, operation, path, target string) error {
	_, err := c.call(ctx, operation, request{Path: path, Target: target}, 0)
	return err
}

// Mkdir implements [sandbox.Workspace].
func (c *Client) Mkdir(ctx context.Context, path string) error {
	return c.change(ctx, opMkdir, path, "")
}

// Symlink implements [sandbox.Workspace].
func (c *Client) Symlink(ctx context.Context, path, target string) error {
	return c.change(ctx, opSymlink, path, target)
}

// Remove implements [sandbox.Workspace].
func (c *Client) Remove(ctx context.Context, path string) error {
	return c.change(ctx, opRemove, path, "")
}

// Rename implements [sandbox.Workspace].
func (c *Client) Rename(ctx context.Context, from, to string) error {
	return c.change(ctx, opRename, from, to)
}

// Provenance implements [sandbox.Workspace].
func (c *Client) Provenance(ctx context.Context, path string) (sandbox.Provenance, error) {
	answer, err := c.call(ctx, opProvenance, request{Path: path}, 0)
	if err == nil && answer.File.Provenance == sandbox.ToolWritten {
		// Only the bytes can bear that out.
		answer.File, err = c.Read(ctx, path, io.Discard, maxListBytes)
	}
	return answer.File.Provenance, err
}
