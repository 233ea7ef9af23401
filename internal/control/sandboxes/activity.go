package sandboxes

import (
	"cmp"
	"context"
	"sync"

	"github.com/glovebox-sh/glovebox/internal/control/store"
)

// activity notes which sandboxes this replica is using, to be saved in batches.
// The saved time only says when to ask a node, which knows to the instant.
type activity struct {
	mu sync.Mutex
	// users stays at zero for a sandbox until its last use has been saved.
	users map[tenantSandbox]int
}

type tenantSandbox struct{ tenant, id string }

func newActivity() *activity { return &activity{users: map[tenantSandbox]int{}} }

// begin counts a sandbox as in use, until the function that it returns is called.
func (a *activity) begin(record Record) (end func()) {
	add := func(count int) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.users[tenantSandbox{record.Tenant, record.ID}] += count
	}
	add(1)
	return sync.OnceFunc(func() { add(-1) })
}

// take returns, by tenant, the sandboxes that have been in use since the last call.
func (a *activity) take() map[string][]string {
	a.mu.Lock()
	defer a.mu.Unlock()
	used := map[string][]string{}
	for box, users := range a.users {
		if used[box.tenant] = append(used[box.tenant], box.id); users == 0 {
			delete(a.users, box)
		}
	}
	return used
}

// SaveActivity stores which sandboxes are in use. Call it every second or so.
func (s *Service) SaveActivity(ctx context.Context) (err error) {
	now := store.Now()
	for tenant, ids := range s.activity.take() {
		err = cmp.Or(err, s.Change(ctx, itself(tenant), func(c *Change) error { return c.Touch(ctx, now, ids...) }))
	}
	return err
}
