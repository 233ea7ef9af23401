package sandbox

import (
	"context"
	"errors"
)

// Execute is [Environment.Execute] for any implementation of [Commands]: an
// attachment that outlives ctx, to bring back the result of the kill.
func Execute(ctx context.Context, commands Commands, handle Handle, command Command, sink Sink) (Result, error) {
	attached, detach := context.WithCancelCause(context.WithoutCancel(ctx))
	defer detach(nil)
	// Both watchers run apart from Start and Wait, which a stalled node or a slow sink holds up.
	defer context.AfterFunc(ctx, func() {
		if errors.Is(context.Cause(ctx), ErrDetached) {
			detach(ctx.Err())
		}
	})()
	var result Result
	attachment, err := commands.Start(attached, handle, command)
	if err == nil {
		id := command.ID
		defer context.AfterFunc(ctx, func() {
			if errors.Is(context.Cause(ctx), ErrDetached) {
				return
			}
			// Any other answer means that the command is ending. A node that is out
			// of reach kills it once it has been left alone.
			if errors.Is(commands.Cancel(attached, handle, id), ErrUnavailable) {
				detach(ErrNoAnswer)
			}
		})()
		result, err = attachment.Wait(sink)
	}
	if err != nil && attached.Err() != nil {
		return Result{}, context.Cause(attached)
	}
	return result, err
}
