package fake

import (
	"context"
	"slices"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Execute implements [sandbox.Environment].
func (n *Node) Execute(ctx context.Context, handle sandbox.Handle, command sandbox.Command, sink sandbox.Sink) (sandbox.Result, error) {
	return sandbox.Execute(ctx, n, handle, command, sink)
}

// Start implements [sandbox.Commands].
func (n *Node) Start(ctx context.Context, handle sandbox.Handle, command sandbox.Command) (sandbox.Attachment, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	b, err := n.findLocked(handle)
	if err != nil {
		return sandbox.Attachment{}, err
	}
	if err := command.Validate(); err != nil {
		return sandbox.Attachment{}, err
	}
	if command.Cell != nil {
		return sandbox.Attachment{}, errNoBackground
	}
	if err := b.spec.CheckEgress(command); err != nil {
		return sandbox.Attachment{}, err
	}
	r := b.runs[command.ID]
	if r == nil {
		r = n.queueLocked(b, command)
	} else if !slices.Equal(r.argv, command.Argv) {
		return sandbox.Attachment{}, sandbox.ErrRejected.Errorf("the command id %s belongs to a different command", command.ID)
	}
	return n.attachLocked(ctx, r), nil
}

// Attach implements [sandbox.Commands]. Results are kept for as long as their sandbox.
func (n *Node) Attach(ctx context.Context, handle sandbox.Handle, commandID string) (sandbox.Attachment, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	r, err := n.findRunLocked(handle, commandID)
	if err != nil {
		return sandbox.Attachment{}, err
	}
	return n.attachLocked(ctx, r), nil
}

// Cancel implements [sandbox.Commands].
func (n *Node) Cancel(_ context.Context, handle sandbox.Handle, commandID string) error {
	return n.withRun(handle, commandID, func(r *run) error {
		r.kill(killed(sandbox.KilledCancelled))
		return nil
	})
}

func (n *Node) findRunLocked(handle sandbox.Handle, commandID string) (*run, error) {
	b, err := n.findLocked(handle)
	if err != nil {
		return nil, err
	}
	if r := b.runs[commandID]; r != nil {
		return r, nil
	}
	return nil, sandbox.ErrNotFound.Errorf("the sandbox has no command %.140q", commandID)
}

func (n *Node) attachLocked(ctx context.Context, r *run) sandbox.Attachment {
	r.followers++
	if r.abandoned != nil {
		r.abandoned.Stop()
	}
	ctx, leave := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		if r.followers--; r.followers == 0 && !r.finished() {
			r.abandoned = time.AfterFunc(sandbox.ReattachWindow, func() { r.kill(killed(sandbox.KilledCancelled)) })
		}
	})
	return sandbox.Attachment{Finished: r.finished(), Wait: func(sink sandbox.Sink) (sandbox.Result, error) {
		defer leave()
		return r.follow(ctx, sink)
	}}
}

func (r *run) follow(ctx context.Context, sink sandbox.Sink) (sandbox.Result, error) {
	for seen := 0; ; {
		finished := r.finished()
		r.mu.Lock()
		events, changed := r.events, r.changed
		r.mu.Unlock()
		for ; sink != nil && seen < len(events); seen++ {
			sink(events[seen])
		}
		if finished {
			return r.result, r.err
		}
		select {
		case <-changed:
		case <-r.done:
		case <-ctx.Done():
			return sandbox.Result{}, ctx.Err()
		}
	}
}
