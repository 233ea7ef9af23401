package node

import (
	"container/list"
	"sync"
	"time"
)

// A node keeps each result for a caller that lost the reply.
const (
	retainedFor   = 10 * time.Minute
	retainedBytes = 256 << 20
)

// retention decides when results are forgotten: after retainedFor, or oldest
// first once they are over the cap together.
type retention struct {
	capBytes int64

	mu     sync.Mutex
	bytes  int64
	claims list.List
}

// claim is one result's share of the cap.
type claim struct {
	size    int64
	forget  func()
	expiry  *time.Timer
	element *list.Element
}

func newRetention(capBytes int64) *retention { return &retention{capBytes: capBytes} }

// keep counts a result until it is dropped, which calls forget. It drops
// nothing itself, so the caller may hold the lock that forget takes.
func (r *retention) keep(size int64, forget func()) *claim {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := &claim{size: size, forget: forget}
	c.element = r.claims.PushBack(c)
	// It can't be kept, so it must not push the others out on its way.
	if size > r.capBytes {
		r.claims.MoveToFront(c.element)
	}
	c.expiry = time.AfterFunc(retainedFor, func() { r.drop(c) })
	r.bytes += size
	return c
}

// trim drops the oldest results until the rest fit.
func (r *retention) trim() {
	for c := r.oldestOverCap(); c != nil; c = r.oldestOverCap() {
		r.drop(c)
	}
}

func (r *retention) oldestOverCap() *claim {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.bytes <= r.capBytes {
		return nil
	}
	return r.claims.Front().Value.(*claim)
}

func (r *retention) drop(c *claim) {
	r.mu.Lock()
	held := c.element != nil
	if held {
		r.claims.Remove(c.element)
		r.bytes -= c.size
		c.element = nil
		c.expiry.Stop()
	}
	r.mu.Unlock()
	if held {
		c.forget()
	}
}
