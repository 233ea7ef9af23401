//go:build linux

package crashes

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/test/rig/product"
)

// patience is how long one request is repeated.
const patience = time.Minute

// client calls as a careful user would: it repeats a request that got no answer
// or a 503, under the same key, through each replica in turn.
type client struct {
	replicas []*product.Server
	// header has its credential, if it needs one.
	header http.Header
	tally  *tally
	next   int
}

// send fails unless the last reply has one of the statuses.
func (c *client) send(ctx context.Context, request string, body any, statuses ...int) (product.Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	key := rand.Text()
	for repeated := false; ; repeated = true {
		c.next++
		caller := (&product.Caller{Header: c.header}).Via(c.replicas[c.next%len(c.replicas)])
		if strings.HasPrefix(request, http.MethodPost) {
			caller = caller.With("Idempotency-Key", key)
		}
		kills := c.tally.killCount()
		reply, err := caller.Try(ctx, request, body)
		unanswered, gone := err != nil || reply.Status == http.StatusServiceUnavailable, reply.Status == http.StatusGone
		// A full disk is waited out too.
		unanswered = unanswered || reply.Status == http.StatusInsufficientStorage
		if unanswered || gone {
			c.tally.noteFailure(kills, strings.HasSuffix(request, "/commands"))
		}
		switch {
		case err == nil && slices.Contains(statuses, reply.Status):
			return reply, nil
		case repeated && reply.Status == http.StatusNotFound && strings.HasPrefix(request, http.MethodDelete):
			// An attempt that got no answer has done it.
			return reply, nil
		case ctx.Err() != nil, !unanswered && !gone:
			return reply, errors.Join(fmt.Errorf("%s: want %v, got %d: %.1000s", request, statuses, reply.Status, reply.Body), err)
		}
		// A transfer whose sandbox has gone is repeated too: its conversation gets another.
		time.Sleep(20 * time.Millisecond)
	}
}

// list returns the values at some places in every item of a list, joined by spaces.
func (c *client) list(ctx context.Context, path string, places ...string) (rows []string, _ error) {
	for cursor := ""; cursor != "null"; {
		reply, err := c.send(ctx, "GET "+path+"?limit=1000&cursor="+cursor, nil, http.StatusOK)
		if err != nil {
			return nil, err
		}
		page := reply.Body.Each(places[0])
		for _, place := range places[1:] {
			for i, value := range reply.Body.Each(place) {
				page[i] += " " + value
			}
		}
		rows, cursor = append(rows, page...), reply.Body.Get("next_cursor")
	}
	return rows, nil
}
