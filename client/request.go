package client

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"unicode"
)

// maxReplyBytes bounds a reply or an event. It holds the largest output, escaped.
const maxReplyBytes = 1<<31 - 1

// request is a call, with all of its repeats.
type request struct {
	method string
	// path holds segments, not yet escaped.
	path []string
	// query's empty values are left out.
	query  url.Values
	header http.Header
	body   []byte
	// stream is a body that can be read only once.
	stream io.Reader
	// once is set if a repeat could do harm, or be refused because the first succeeded.
	once bool
	// err is a mistake in making the request, which is then never sent.
	err error
}

// newRequest returns a request under /v1. Every POST has an Idempotency-Key, so a
// repeat is safe, be it ours or one that net/http makes on a connection gone stale.
func newRequest(method string, path ...string) request {
	r := request{method: method, path: append([]string{"v1"}, path...), query: url.Values{}, header: http.Header{}}
	if method == http.MethodPost {
		r.header.Set("Idempotency-Key", rand.Text())
	}
	return r
}

func (r request) with(name, value string) request {
	r.query.Add(name, value)
	return r
}

func (r request) withJSON(value any) request {
	r.header.Set("Content-Type", "application/json")
	r.body, r.err = marshal(value)
	return r
}

func (r request) withoutKey() request {
	r.header.Del("Idempotency-Key")
	return r
}

func (r request) onlyOnce() request {
	r.once = true
	return r
}

func (r request) target() (string, error) {
	var target strings.Builder
	for _, segment := range r.path {
		// These would name another route.
		if segment == "" || segment == "." || segment == ".." {
			return "", fmt.Errorf("%q is not an id or a name; give one that the server knows", segment)
		}
		target.WriteString("/" + url.PathEscape(segment))
	}
	query := maps.Clone(r.query)
	maps.DeleteFunc(query, func(_ string, values []string) bool { return values[0] == "" })
	if len(query) > 0 {
		target.WriteString("?" + query.Encode())
	}
	return target.String(), nil
}

// identify says in a header who is calling.
func (c *Client) identify(ctx context.Context, header http.Header) error {
	if c.user != nil {
		// HTTP trims a value, and a proxy may drop an empty one. Either would change who acts.
		if *c.user == "" || strings.TrimSpace(*c.user) != *c.user || strings.ContainsFunc(*c.user, unicode.IsControl) {
			return fmt.Errorf("can't act for the user %.80q; give a name of one line, with no space at either end", *c.user)
		}
		header.Set("X-User-Identity", *c.user)
	}
	if c.token == nil {
		return nil
	}
	token, err := c.token(ctx)
	if err != nil {
		return fmt.Errorf("getting a token: %w", err)
	}
	// A key that was read from a file may bring its BOM and its line's end.
	token = strings.TrimSpace(strings.TrimPrefix(token, "\uFEFF"))
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New("the API key or token has a space, or a character that none can have; copy it again")
	} else if token != "" {
		header.Set("Authorization", "Bearer "+token)
	}
	return nil
}

// send makes one attempt. The caller closes the body of the response, which is a success.
func (c *Client) send(ctx context.Context, r request) (*http.Response, error) {
	target, err := r.target()
	if err := errors.Join(r.err, err); err != nil {
		return nil, err
	}
	var connected atomic.Bool
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	outgoing, err := http.NewRequestWithContext(traced, r.method, c.server+target, bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	maps.Copy(outgoing.Header, r.header)
	outgoing.Header.Set("User-Agent", "glovebox-go")
	if err := c.identify(ctx, outgoing.Header); err != nil {
		return nil, err
	}
	content := &upload{reader: r.stream}
	if r.stream != nil {
		outgoing.ContentLength = lengthOf(r.stream)
		outgoing.Body, outgoing.GetBody = content.body(ctx), nil
		outgoing.Header.Set("Content-Type", "application/octet-stream")
	}
	response, err := c.http.Do(outgoing)
	if failure := content.failure.Load(); err != nil && failure != nil {
		return nil, fmt.Errorf("reading what was to be sent: %w", *failure)
	} else if err != nil {
		return nil, c.explain(ctx, err, connected.Load())
	}
	if response.StatusCode/100 != 2 {
		defer response.Body.Close()
		return nil, c.errorOf(response)
	}
	if response.StatusCode == http.StatusAccepted {
		defer response.Body.Close()
		body, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
		if err != nil {
			return nil, c.explain(ctx, err, true)
		}
		return nil, c.pending(body)
	}
	return response, nil
}

// explain classes the error of an attempt that got no response.
func (c *Client) explain(ctx context.Context, err error, connected bool) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	// The wrapper only repeats the URL.
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err
	}
	if operation, ok := errors.AsType[*net.OpError](err); ok && operation.Op == "dial" {
		return &connectionError{server: c.server, cause: operation.Err, unreached: !connected}
	}
	if refusesTLS(err) {
		return fmt.Errorf("no secure connection to %s can be made (%w); check the address, and that this machine trusts its certificate", c.server, err)
	}
	return c.broken(err)
}

// read returns the body of a request's reply, after as many attempts as it may have.
func (c *Client) read(ctx context.Context, r request) (body []byte, err error) {
	err = c.retrier(r).do(ctx, func() error {
		response, err := c.send(ctx, r)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if body, err = io.ReadAll(io.LimitReader(response.Body, maxReplyBytes)); err != nil {
			return c.explain(ctx, err, true)
		}
		return nil
	})
	return body, err
}

// perform makes a request whose reply has no body. One that has is some other
// server's, such as a login page, and doesn't mean that the thing was done.
func (c *Client) perform(ctx context.Context, r request) error {
	body, err := c.read(ctx, r)
	if err == nil && len(body) > 0 {
		_, err = decode[struct{}](c, body)
	}
	return err
}

// fetch makes a request whose reply is a T.
func fetch[T any](ctx context.Context, c *Client, r request) (*T, error) {
	body, err := c.read(ctx, r)
	if err != nil {
		return nil, err
	}
	return decode[T](c, body)
}

// page is the reply to a request for a list.
type page struct {
	Items      []jsontext.Value `json:"items"`
	NextCursor string           `json:"next_cursor"`
	Truncated  bool             `json:"truncated"`
}

// list yields the items of every page, which it fetches as they are needed. An error ends it.
func list[T any](ctx context.Context, c *Client, first request) iter.Seq2[*T, error] {
	return func(yield func(*T, error) bool) {
		r := first
		r.query = maps.Clone(first.query)
		for {
			found, err := fetch[page](ctx, c, r)
			if err == nil && found.NextCursor != "" && found.NextCursor == r.query.Get("cursor") {
				err = c.foreign(errors.New("a page leads to itself"))
			}
			if err != nil {
				yield(nil, err)
				return
			}
			for _, text := range found.Items {
				if item, err := decode[T](c, text); !yield(item, err) || err != nil {
					return
				}
			}
			if found.NextCursor == "" {
				return
			}
			r.query.Set("cursor", found.NextCursor)
		}
	}
}

// decodeAll returns the items of a list that has one page.
func decodeAll[T any](c *Client, found *page) (items []*T, err error) {
	items = make([]*T, len(found.Items))
	for i, text := range found.Items {
		if items[i], err = decode[T](c, text); err != nil {
			return nil, err
		}
	}
	return items, nil
}

func refusesTLS(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	return untrusted || notTLS || errors.Is(err, http.ErrSchemeMismatch)
}
