package sandbox

import (
	"context"
	"time"

	"github.com/glovebox-sh/glovebox/egress"
)

// Supervision is the port through which control keeps its records and a node in step.
type Supervision interface {
	// Sandboxes returns the ids of the sandboxes that are starting or live.
	Sandboxes(ctx context.Context) ([]string, error)

	// Expire is [Environment.Destroy] with [KilledExpired] for a running command.
	//
	// With a positive ifIdleFor, it ends only a sandbox in which no command has
	// waited or run, and no file has been used, for that long. The check and the
	// ending are one step. Unlike Destroy, it reports [ErrGone].
	Expire(ctx context.Context, handle Handle, ifIdleFor time.Duration) (Expiry, error)

	// DeleteVolume erases a persistent volume, unless a live sandbox has it
	// ([ErrConflict]). It waits for a sandbox that is ending, and succeeds on a
	// volume that doesn't exist.
	DeleteVolume(ctx context.Context, volumeID string) error

	// Audit returns up to [MaxAuditEvents] of the events after a cursor, without
	// waiting. Reading removes nothing: the node drops the oldest for room.
	Audit(ctx context.Context, after AuditCursor) (AuditPage, error)
}

// Expiry is the answer to [Supervision.Expire].
type Expiry struct {
	Ended bool `json:"ended"`
	// IdleFor is how long a sandbox that was spared has been idle.
	IdleFor time.Duration `json:"idle_for"`
}

// MaxAuditEvents caps one [AuditPage].
const MaxAuditEvents = 1000

// AuditCursor is a place in a node's spool of events. The zero cursor is before them all.
type AuditCursor struct {
	// Spool is new at each start of the node.
	Spool    string `json:"spool"`
	Position int64  `json:"position"`
}

// AuditPage is a part of a node's spool.
type AuditPage struct {
	Events []AuditEvent `json:"events"`
	Next   AuditCursor  `json:"next"`
	// Gap says that events may be missing before these: the spool has overflowed,
	// or the cursor is from before the node's restart.
	Gap bool `json:"gap"`
}

// AuditEvent is something that only the node saw. It has Egress, Dropped or Ended.
type AuditEvent struct {
	At        time.Time       `json:"at"`
	SandboxID string          `json:"sandbox_id"`
	CommandID string          `json:"command_id"`
	Egress    *EgressDecision `json:"egress,omitempty"`
	// Dropped counts a command's decisions that were past its sandbox's share of the spool.
	Dropped int64 `json:"dropped,omitempty"`
	// Ended is the end of a process, whose id is then the CommandID.
	Ended *ProcessEnd `json:"ended,omitempty"`
}

// EgressDecision is the verdict on one connection.
type EgressDecision struct {
	// Host is as the command asked for it, and so is untrusted.
	Host    string         `json:"host"`
	Port    int            `json:"port"`
	Outcome egress.Outcome `json:"outcome"`
	Reason  egress.Reason  `json:"reason"`
	// Address is the one that was connected to. A denied one stays in the node's
	// log, as it would map the operator's network.
	Address string `json:"address,omitempty"`
}

// Judge is control, as a node's reaper sees it. It is a node's only call toward control.
type Judge interface {
	// Judge is given the ids of all of the node's sandboxes, and returns those
	// that are stale or unknown, for the node to destroy.
	Judge(ctx context.Context, sandboxIDs []string) (condemned []string, err error)
}
