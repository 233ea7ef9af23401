package sandbox

import "context"

// Commands is the execution port for callers that come and go, such as the
// replicas of control. Unlike with [Environment.Execute], ending a context here
// never kills: it detaches, and a command that nobody is attached to runs on for
// [ReattachWindow].
type Commands interface {
	// Start queues a command, and returns once the node has accepted it. Like
	// [Environment.Execute], it attaches to a command whose id is known.
	Start(ctx context.Context, handle Handle, command Command) (Attachment, error)

	// Attach attaches to a command that is waiting, is running, or still has its
	// result. Any other id is [ErrNotFound].
	Attach(ctx context.Context, handle Handle, commandID string) (Attachment, error)

	// Cancel kills a command with [KilledCancelled], without waiting for its end.
	// It succeeds on one that has ended. An unknown id is [ErrNotFound].
	Cancel(ctx context.Context, handle Handle, commandID string) error
}

// Attachment is one caller's hold on a command. It lasts until Wait returns, or
// the context that made it ends; the caller must see to one of them.
type Attachment struct {
	// Finished says that the command had ended already, so Wait won't block.
	Finished bool
	// Cell says that the command is one.
	Cell bool
	// Wait passes the command's events to sink, from the first, and returns its
	// result. The sink may be nil. Call it at most once.
	//
	// If the sandbox is destroyed, expires or is shut down meanwhile, that is the
	// result's kill reason, also for a command that was still waiting.
	Wait func(sink Sink) (Result, error)
}
