package node

import (
	"context"
	"sync"
	"time"
)

// activity measures how long a sandbox has been idle.
type activity struct {
	// life is the sandbox's.
	life context.Context

	mu       sync.Mutex
	users    int
	lastUsed time.Time
}

// begin keeps the sandbox from being idle until done is called. It fails once
// the sandbox has ended.
func (a *activity) begin() (done func(), err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if ended := endingOf(a.life); ended != nil {
		return nil, ended.gone
	}
	a.users++
	return a.done, nil
}

func (a *activity) done() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.users--
	a.lastUsed = time.Now()
}

// endIfIdle calls end if the sandbox has been idle for at least so long. Nothing
// can begin between the two.
func (a *activity) endIfIdle(least time.Duration, end func()) (idleFor time.Duration, ended bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.users == 0 {
		idleFor = time.Since(a.lastUsed)
	}
	if idleFor < least {
		return idleFor, false
	}
	end()
	return idleFor, true
}
