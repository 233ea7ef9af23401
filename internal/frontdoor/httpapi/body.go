package httpapi

import (
	"io"

	"github.com/glovebox-sh/glovebox/internal/iofunc"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

const defaultMaxBody = 1 << 20

// readBody sets the call's body and releaseBody.
func (a *api) readBody(c *call, limit sandbox.Bytes) (err error) {
	if c.request.ContentLength > int64(limit) {
		return errBodyTooLarge(limit)
	}
	c.body, err = io.ReadAll(a.meterBody(c, limit))
	return err
}

// meterBody returns the body, and sets the call's releaseBody, after which the limit
// counts anew. A body is charged as it comes, so that a promise of a large one costs nothing.
func (a *api) meterBody(c *call, limit sandbox.Bytes) io.Reader {
	body, claim, room := c.request.Body, a.bodies.Claim(c.caller.Tenant), int(limit)
	c.releaseBody = func() { claim.Release(); room = int(limit) }
	return iofunc.Reader(func(data []byte) (int, error) {
		count, err := body.Read(data)
		if room -= count; room < 0 {
			return 0, errBodyTooLarge(limit)
		}
		if !claim.Take(int64(count)) {
			return 0, fault.Unavailable.Errorf("too many large requests are under way; try again")
		}
		return count, err
	})
}

// listedEntryBytes is about what an entry takes in a reply, beside its text.
const listedEntryBytes = 300

// holdListing charges a listing to the tenant, as a client may be slow to read it.
func (c *call) holdListing(entries, textBytes int) error {
	if !c.replyMemory.Take(int64(entries*listedEntryBytes + textBytes)) {
		return fault.Unavailable.Errorf("too many large requests are under way; try again")
	}
	return nil
}

func errBodyTooLarge(limit sandbox.Bytes) error {
	return fault.TooLarge.Errorf("the body is over %s, the limit of this route; send less, and large data as a file", limit).With("field", "body")
}
