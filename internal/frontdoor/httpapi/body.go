package httpapi

import (
	"io"
	"sync"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

const defaultMaxBody = 1 << 20

// Caps on the bodies that a replica holds in memory at once. One tenant can't take them all.
const (
	budgetBytes       = 1 << 30
	tenantBudgetBytes = budgetBytes / 4
)

// bodyBudget reads bodies within those caps.
type bodyBudget struct {
	mu       sync.Mutex
	total    int64
	byTenant map[string]int64
}

func newBodyBudget() *bodyBudget { return &bodyBudget{byTenant: map[string]int64{}} }

// read sets the call's body and releaseBody.
func (b *bodyBudget) read(c *call, limit sandbox.Bytes) (err error) {
	tooLarge := fault.TooLarge.Errorf("the body is over %s, the limit of this route; send less, and large data as a file", limit).With("field", "body")
	if c.request.ContentLength > int64(limit) {
		return tooLarge
	}
	// It is charged as it comes, so that a promise of a large body costs nothing.
	var charged int64
	c.releaseBody = sync.OnceFunc(func() { b.charge(c.caller.Tenant, -charged) })
	c.body, err = io.ReadAll(readerFunc(func(data []byte) (int, error) {
		count, err := c.request.Body.Read(data)
		if charged+int64(count) > int64(limit) {
			return 0, tooLarge
		}
		if !b.charge(c.caller.Tenant, int64(count)) {
			return 0, fault.Unavailable.Errorf("too many large requests are under way; try again")
		}
		charged += int64(count)
		return count, err
	}))
	return err
}

func (b *bodyBudget) charge(tenant string, size int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.total+size > budgetBytes || b.byTenant[tenant]+size > tenantBudgetBytes {
		return false
	}
	b.total += size
	if b.byTenant[tenant] += size; b.byTenant[tenant] == 0 {
		delete(b.byTenant, tenant)
	}
	return true
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(data []byte) (int, error) { return f(data) }
