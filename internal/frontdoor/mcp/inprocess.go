package mcp

import (
	"context"
	"io"
	"net/http"
)

// The headers that say who is calling.
const (
	credentialHeader = "Authorization"
	userHeader       = "X-User-Identity"
)

// keyHeader may carry an API key, in place of the usual header.
const keyHeader = "X-API-Key"

// inProcess is a transport to the API's handler. Its requests come from wherever,
// and whoever, the caller's did, and so have no authority that the caller lacks.
type inProcess struct {
	api    http.Handler
	caller *http.Request
}

// RoundTrip implements [http.RoundTripper].
func (t inProcess) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, hangUp := context.WithCancel(request.Context())
	r := request.Clone(ctx)
	r.RemoteAddr, r.Host, r.TLS = t.caller.RemoteAddr, t.caller.Host, t.caller.TLS
	for _, name := range []string{credentialHeader, keyHeader, userHeader} {
		r.Header.Del(name)
		for _, value := range t.caller.Header.Values(name) {
			r.Header.Add(name, value)
		}
	}
	if r.Body == nil {
		r.Body = http.NoBody
	}
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { reader.CloseWithError(ctx.Err()) })
	w := &pipedResponse{body: writer, header: http.Header{}, begun: make(chan struct{})}
	w.response = http.Response{Request: request, ContentLength: -1, Body: responseBody{reader, hangUp}}
	go func() {
		defer r.Body.Close()
		defer func() {
			// A panic is how the API cuts a response short. It has logged any other.
			if recover() != nil {
				w.WriteHeader(http.StatusInternalServerError)
				writer.CloseWithError(io.ErrUnexpectedEOF)
			}
		}()
		t.api.ServeHTTP(w, r)
		w.WriteHeader(http.StatusOK)
		writer.Close()
	}()
	// The handler is waited for even after a hang-up, so that a shutdown waits for it too.
	<-w.begun
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return &w.response, nil
}

type responseBody struct {
	io.Reader
	hangUp context.CancelFunc
}

func (b responseBody) Close() error {
	b.hangUp()
	return nil
}

// pipedResponse is an [http.ResponseWriter] whose response may be read once begun is closed.
type pipedResponse struct {
	body     io.Writer
	header   http.Header
	sent     bool
	response http.Response
	begun    chan struct{}
}

func (w *pipedResponse) Header() http.Header { return w.header }

func (w *pipedResponse) WriteHeader(status int) {
	if !w.sent {
		w.sent, w.response.StatusCode, w.response.Header = true, status, w.header.Clone()
		close(w.begun)
	}
}

func (w *pipedResponse) Write(data []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	return w.body.Write(data)
}

func (w *pipedResponse) Flush() { w.WriteHeader(http.StatusOK) }
