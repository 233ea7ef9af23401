// Package budget shares something of one replica's, such as its memory, so that
// all tenants together can't exhaust it and no one tenant can take it all.
package budget

import "sync"

// tenantsToFill is how many tenants it takes to use up a budget.
const tenantsToFill = 4

// Budget is safe for concurrent use.
type Budget struct {
	perTenant int64

	mu       sync.Mutex
	total    int64
	byTenant map[string]int64
}

// New returns a budget with so much for each tenant, and four times that in all.
func New(perTenant int64) *Budget { return &Budget{perTenant: perTenant, byTenant: map[string]int64{}} }

// Claim is what one request holds.
type Claim struct {
	budget *Budget
	tenant string
	held   int64
}

// Claim returns an empty claim of a tenant's.
func (b *Budget) Claim(tenant string) *Claim { return &Claim{budget: b, tenant: tenant} }

// Take adds to the claim, if there is room.
func (c *Claim) Take(amount int64) bool {
	b := c.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.byTenant[c.tenant]+amount > b.perTenant || b.total+amount > tenantsToFill*b.perTenant {
		return false
	}
	c.add(amount)
	return true
}

// Release gives back all that the claim holds. It may be called again.
func (c *Claim) Release() {
	c.budget.mu.Lock()
	defer c.budget.mu.Unlock()
	c.add(-c.held)
}

func (c *Claim) add(amount int64) {
	b := c.budget
	c.held, b.total = c.held+amount, b.total+amount
	if b.byTenant[c.tenant] += amount; b.byTenant[c.tenant] == 0 {
		delete(b.byTenant, c.tenant)
	}
}
