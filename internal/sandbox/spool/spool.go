// Package spool holds a node's audit events until control reads them.
package spool

import (
	"crypto/rand"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// The size of a spool, and each sandbox's share of it, in events.
const (
	Capacity       = 1 << 16
	ShareAtOnce    = 10_000
	SharePerSecond = 10
)

// Spool is a ring of events in memory. It is safe for concurrent use.
type Spool struct {
	id string

	mu sync.Mutex
	// ring holds the event at position p in ring[p%Capacity].
	ring []sandbox.AuditEvent
	// end is the position of the next event.
	end int64
}

// New returns an empty spool, in which no other spool's cursor has a place.
func New() *Spool { return &Spool{id: rand.Text()} }

func (s *Spool) add(event sandbox.AuditEvent) {
	s.mu.Lock()
	defer s.mu.Unlock()
	event.At = time.Now().UTC()
	if s.end < Capacity {
		s.ring = append(s.ring, event)
	} else {
		s.ring[s.end%Capacity] = event
	}
	s.end++
}

// Read returns the page after a cursor, as [sandbox.Supervision.Audit] does.
func (s *Spool) Read(after sandbox.AuditCursor) sandbox.AuditPage {
	s.mu.Lock()
	defer s.mu.Unlock()
	var page sandbox.AuditPage
	from, oldest := after.Position, s.end-int64(len(s.ring))
	foreign := after.Spool != s.id && after != sandbox.AuditCursor{}
	if foreign || from < oldest || from > s.end {
		from, page.Gap = oldest, true
	}
	page.Next = sandbox.AuditCursor{Spool: s.id, Position: min(from+sandbox.MaxAuditEvents, s.end)}
	for position := from; position < page.Next.Position; position++ {
		page.Events = append(page.Events, s.ring[position%Capacity])
	}
	return page
}

// Share is one sandbox's way into a spool. It is bounded, so that a sandbox
// can't push the events of others out before they are read.
type Share struct {
	spool     *Spool
	sandboxID string
	allowance *rate.Limiter
	dropped   atomic.Int64
}

// NewShare returns the share of a new sandbox.
func (s *Spool) NewShare(sandboxID string) *Share {
	return &Share{spool: s, sandboxID: sandboxID, allowance: rate.NewLimiter(SharePerSecond, ShareAtOnce)}
}

// Record adds a decision of the running command, or counts it as dropped.
func (s *Share) Record(commandID string, decision sandbox.EgressDecision) {
	if !s.allowance.Allow() {
		s.dropped.Add(1)
		return
	}
	s.spool.add(sandbox.AuditEvent{SandboxID: s.sandboxID, CommandID: commandID, Egress: &decision})
}

// EndProcess adds the end of a process, which may have no caller to see it, or counts it as dropped.
func (s *Share) EndProcess(processID string, end sandbox.ProcessEnd) {
	if s.allowance.Allow() {
		s.spool.add(sandbox.AuditEvent{SandboxID: s.sandboxID, CommandID: processID, Ended: &end})
	} else {
		s.dropped.Add(1)
	}
	s.EndCommand(processID)
}

// EndCommand adds one event for all of the command's decisions that were dropped.
func (s *Share) EndCommand(commandID string) {
	if dropped := s.dropped.Swap(0); dropped > 0 {
		s.spool.add(sandbox.AuditEvent{SandboxID: s.sandboxID, CommandID: commandID, Dropped: dropped})
	}
}
