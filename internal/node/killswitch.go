package node

import (
	"sync"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// killSwitch is the wish that a job be killed.
type killSwitch struct {
	// killed is closed when someone asks for a kill.
	killed chan struct{}
	once   *sync.Once
	reason *sandbox.KillReason
}

func newKillSwitch() killSwitch {
	return killSwitch{killed: make(chan struct{}), once: new(sync.Once), reason: new(sandbox.KillReason)}
}

// kill asks for the job to be killed. The first reason stands.
func (k killSwitch) kill(reason sandbox.KillReason) {
	k.once.Do(func() {
		*k.reason = reason
		close(k.killed)
	})
}

func (k killSwitch) killReason() sandbox.KillReason {
	if closed(k.killed) {
		return *k.reason
	}
	return ""
}
