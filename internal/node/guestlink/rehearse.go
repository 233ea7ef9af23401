package guestlink

import (
	"context"
	"errors"
	"fmt"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Rehearse has a guest that has no sandbox yet do all the work of a first command
// that it can do ahead. Every later job must have the same limits and calls.
// Ending ctx closes the link.
func (l *Link) Rehearse(ctx context.Context, limits sandbox.Limits, syscalls []string) error {
	stop := context.AfterFunc(ctx, l.Close)
	request := newRequest(Job{Limits: limits, Syscalls: syscalls})
	request.Rehearsal = true
	outcome, err := l.run(context.WithoutCancel(ctx), request, Job{}, func(sandbox.Stream, []byte) {})
	if !stop() {
		return errors.Join(ctx.Err(), err)
	} else if err == nil && outcome.KilledBy != "" {
		return fmt.Errorf("the rehearsal was killed for %s", outcome.KilledBy)
	}
	return err
}
