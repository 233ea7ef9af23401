package httpapi

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/idempotency"
	"github.com/glovebox-sh/glovebox/internal/control/store"
)

const (
	idempotencyHeader = "Idempotency-Key"
	// maxStoredReply is passed only by a command's result, which its node keeps for a while.
	maxStoredReply = 1 << 20
)

// idempotently gives a POST its operation, and calls next unless there is a reply to repeat.
func (a *api) idempotently(c *call, r route, operation *huma.Operation, next func()) (err error) {
	// A streamed body is left out: it would have to be held, or sent twice.
	if c.operation, err = a.operationOf(c, c.body); err != nil {
		return err
	} else if !c.operation.Repeatable() {
		next()
		return nil
	}
	// A route that answers with events makes them from the stored reply itself.
	if stored := c.operation.Reply(); stored != nil && (!hasEvents(operation) || !c.wantsEvents() || stored.Status == http.StatusAccepted) {
		return c.replay(r, stored)
	}
	var body cappedBuffer
	c.writer.copy = &body
	next()

	// The client may have left, which is when it needs the reply to be kept.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(c), 10*time.Second)
	defer cancel()
	switch status, header := c.writer.status, c.writer.Header(); {
	case status/100 == 4:
		err = c.operation.Abandon(ctx)
	case status/100 == 2 && header.Get("Content-Type") == jsonType && !r.secretReply && body.isWholeJSON():
		reply := store.Reply{Status: status, Body: string(body.data), Headers: map[string]string{}}
		for _, name := range []string{"Content-Type", "ETag", "Location"} {
			if value := header.Get(name); value != "" {
				reply.Headers[name] = value
			}
		}
		err = c.operation.Complete(ctx, reply)
	}
	if err != nil {
		// A repeat then goes to the service, which still does nothing twice.
		c.log.ErrorContext(c, "can't record the outcome of a repeatable request", "error", err)
	}
	return nil
}

func (a *api) operationOf(c *call, body []byte) (*idempotency.Operation, error) {
	key := c.request.Header.Get(idempotencyHeader)
	if key == "" {
		return idempotency.Once(), nil
	}
	fingerprint := fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %x", c.request.URL.Path, c.request.URL.Query().Encode(), sha256.Sum256(body))))
	return idempotency.Begin(c, a.Store, c.caller, key, fingerprint)
}

func hasEvents(operation *huma.Operation) bool {
	response := operation.Responses["200"]
	return response != nil && response.Content[eventStreamType] != nil
}

func (c *call) replay(r route, stored *store.Reply) error {
	if r.sameBody != nil {
		if same, err := r.sameBody(c, stored.Body); err != nil {
			return err
		} else if !same {
			return fault.KeyReused.Errorf("this Idempotency-Key was used for a different body; use a new key for each request, and the same one for its retries")
		}
	}
	for name, value := range stored.Headers {
		c.writer.Header().Set(name, value)
	}
	c.writer.Header().Set("Idempotent-Replayed", "true")
	c.writer.WriteHeader(stored.Status)
	_, _ = io.WriteString(c.writer, stored.Body) // Only a client that has left fails to get it.
	return nil
}

// cappedBuffer keeps what is written to it, unless that is over maxStoredReply.
type cappedBuffer struct {
	data     []byte
	overflow bool
}

func (b *cappedBuffer) Write(data []byte) (int, error) {
	if b.overflow = b.overflow || len(b.data)+len(data) > maxStoredReply; !b.overflow {
		b.data = append(b.data, data...)
	}
	return len(data), nil
}

// isWholeJSON relies on [jsonform.Write], whose only newline is its last byte.
func (b *cappedBuffer) isWholeJSON() bool {
	return !b.overflow && len(b.data) > 0 && b.data[len(b.data)-1] == '\n'
}
