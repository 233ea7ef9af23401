package httpapi

import (
	"net/http"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// A Door is another protocol's handler, on the API's port. It sees only callers
// who are authenticated, and within their tenant's share of requests and memory.
type Door struct {
	Path    string
	MaxBody sandbox.Bytes
	Serve   func(w http.ResponseWriter, r *http.Request, body []byte)
}

// NewWithDoor is [New], with a door that is made from the API that it will call.
func NewWithDoor(services Services, open func(api http.Handler) Door) http.Handler {
	a := New(services).(*api)
	door := open(a)
	a.mux.HandleFunc(door.Path, func(_ http.ResponseWriter, r *http.Request) {
		c := callOf(r.Context())
		defer func() { c.releaseBody() }()
		if err := a.readBody(c, door.MaxBody); err != nil {
			c.fail(err)
			return
		}
		door.Serve(doorWriter{c.writer}, r, c.body)
	})
	return a
}

// doorWriter gives a door's flushes the deadline that its writes have.
type doorWriter struct{ *responseWriter }

func (w doorWriter) FlushError() error { return w.flush() }
