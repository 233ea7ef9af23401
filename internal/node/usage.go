package node

import (
	"cmp"
	"context"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// Usage implements [sandbox.Meters].
func (n *Node) Usage(ctx context.Context, handle sandbox.Handle) (sandbox.Usage, error) {
	s, err := n.findLive(handle)
	if err == nil {
		err = s.awaitStart(ctx)
	}
	if err != nil {
		return sandbox.Usage{}, err
	}
	bytes, inodes, err := s.volume.Used(ctx)
	// A machine that is halted until its next command holds nothing.
	var inside guestwire.Usage
	if g := s.currentBoot(); g != nil && err == nil {
		inside, err = g.Usage(ctx)
	}
	if err != nil {
		s.log.DebugContext(ctx, "can't measure the sandbox", "error", err)
		return sandbox.Usage{}, cmp.Or(s.gone(), ctx.Err(), sandbox.ErrUnavailable.Errorf("the sandbox is too busy to be measured; try again"))
	}
	// The guest is not believed, and the largest figure is one that every reader of JSON keeps exact.
	sane := func(figure int64) int64 { return min(max(figure, 0), 1<<53) }
	return sandbox.Usage{
		At: time.Now(), MemoryBytes: sane(inside.MemoryBytes), PIDs: sane(inside.Tasks), TemporaryBytes: sane(inside.TemporaryBytes),
		WorkspaceBytes: sane(bytes), Inodes: sane(inodes), CPUTime: time.Duration(sane(inside.CPUMicroseconds)) * time.Microsecond,
	}, nil
}
