package budget

import "testing"

func TestBudget(t *testing.T) {
	b := New(10)
	first := b.Claim("a")
	if !first.Take(6) || !first.Take(4) || b.Claim("a").Take(1) {
		t.Error("a tenant doesn't get exactly its share")
	}
	for _, tenant := range []string{"b", "c", "d"} {
		if !b.Claim(tenant).Take(10) {
			t.Errorf("%s doesn't get its share", tenant)
		}
	}
	if b.Claim("e").Take(1) {
		t.Error("the whole was exceeded")
	}
	first.Release()
	first.Release()
	if _, kept := b.byTenant["a"]; kept || !b.Claim("e").Take(10) || b.Claim("f").Take(1) {
		t.Errorf("after a release: %v", b.byTenant)
	}
}
