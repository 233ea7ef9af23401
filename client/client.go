package client

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"
)

const (
	defaultServer  = "http://127.0.0.1:7070"
	defaultRetries = 7
)

// Client calls one server. It is safe for concurrent use, and needs no closing.
type Client struct {
	server  string
	http    http.Client
	retries int
	// token is a function even for a fixed key, so that printing a Client can't show it.
	token func(context.Context) (string, error)
	user  *string
}

// An Option changes how a [Client] connects. Of two that set the same thing, the later wins.
type Option func(*Client)

// WithAPIKey authenticates with an API key. An empty one means no credential.
func WithAPIKey(key string) Option {
	return WithTokenSource(func(context.Context) (string, error) { return key, nil })
}

// WithTokenSource authenticates with bearer tokens that expire, such as OIDC's.
// The source is called for each request, perhaps concurrently, so it should cache.
func WithTokenSource(source func(context.Context) (string, error)) Option {
	return func(c *Client) { c.token = source }
}

// WithHTTPClient sends requests through a copy of h, which follows no redirect.
// Leave its Timeout zero, or that cuts long commands and transfers.
func WithHTTPClient(h *http.Client) Option {
	return func(c *Client) {
		if h != nil {
			c.http = *h
		}
	}
}

// WithRetries sets how many times in a row a request may be repeated. The default
// is 7, over about ten seconds. A Retry-After of up to 30 seconds is honoured, and
// a longer one ends the retries. A server that can't be reached at the first
// attempt, and a full quota, are reported at once.
func WithRetries(count int) Option { return func(c *Client) { c.retries = count } }

// sharedTransport keeps more idle connections than the standard one's two, as
// each running command holds one.
var sharedTransport = sync.OnceValue(func() *http.Transport {
	return &http.Transport{
		Proxy:             http.ProxyFromEnvironment,
		DialContext:       (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
		ForceAttemptHTTP2: true, TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConnsPerHost: 64, IdleConnTimeout: 90 * time.Second,
	}
})

// New returns a client of the server at a URL such as https://glovebox.example.com,
// which may end in a path prefix. It makes no connection.
func New(server string, options ...Option) (*Client, error) {
	// No message repeats the URL, which may be a key put in the wrong place.
	parsed, err := url.Parse(strings.TrimSpace(server))
	switch {
	case err != nil || parsed.Hostname() == "" || parsed.Scheme != "http" && parsed.Scheme != "https":
		return nil, errors.New("the server's address is not an http or https URL; write it like " + defaultServer)
	case parsed.User != nil || strings.ContainsAny(server, "?#"):
		return nil, errors.New("the server's address has a login, a query or a fragment; leave that out, and give an API key by itself")
	}
	c := &Client{server: strings.TrimRight(parsed.String(), "/"), http: http.Client{Transport: sharedTransport()}, retries: defaultRetries}
	for _, option := range options {
		option(c)
	}
	c.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return c, nil
}

// FromEnvironment is [New] with the server in GLOVEBOX_SERVER, by default
// http://127.0.0.1:7070, and the key in GLOVEBOX_API_KEY, if any.
func FromEnvironment(options ...Option) (*Client, error) {
	return New(cmp.Or(os.Getenv("GLOVEBOX_SERVER"), defaultServer), append([]Option{WithAPIKey(os.Getenv("GLOVEBOX_API_KEY"))}, options...)...)
}

// URL returns the server's address.
func (c *Client) URL() string { return c.server }

// ActingFor returns a client that acts as one of the caller's own users, who has
// separate sandboxes and conversations. The server must list the caller as a
// delegate. If the name is empty, every call fails.
func (c *Client) ActingFor(user string) *Client {
	acting := *c
	acting.user = &user
	return &acting
}

// Ready asks once whether the server can serve, and returns why not.
func (c *Client) Ready(ctx context.Context) error {
	_, err := fetch[struct{}](ctx, c, request{method: http.MethodGet, path: []string{"health", "ready"}, once: true})
	return err
}
