package httpapi

import (
	"io"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

const defaultMaxBody = 1 << 20

// readBody sets the call's body and releaseBody.
func (a *api) readBody(c *call, limit sandbox.Bytes) (err error) {
	tooLarge := fault.TooLarge.Errorf("the body is over %s, the limit of this route; send less, and large data as a file", limit).With("field", "body")
	if c.request.ContentLength > int64(limit) {
		return tooLarge
	}
	// It is charged as it comes, so that a promise of a large body costs nothing.
	claim, room := a.bodies.Claim(c.caller.Tenant), int(limit)
	c.releaseBody = claim.Release
	c.body, err = io.ReadAll(readerFunc(func(data []byte) (int, error) {
		count, err := c.request.Body.Read(data)
		if room -= count; room < 0 {
			return 0, tooLarge
		}
		if !claim.Take(int64(count)) {
			return 0, fault.Unavailable.Errorf("too many large requests are under way; try again")
		}
		return count, err
	}))
	return err
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(data []byte) (int, error) { return f(data) }
