package guestlink

import (
	"context"
	"time"

	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// refreshTimeout is how long a file operation waits for a guest that is slow.
const refreshTimeout = 2 * time.Second

// Refresh sends a [guestwire.Refresh], and waits a little for it to be done. It
// reports nothing: a guest that ignores it wastes only its own quota.
func (l *Link) Refresh(ctx context.Context, path string) {
	ctx, cancel := context.WithTimeout(ctx, refreshTimeout)
	defer cancel()
	select {
	case l.refreshing <- struct{}{}:
	case <-ctx.Done():
		return
	}
	done := make(chan struct{})
	// A guest that doesn't read holds up even the opening of a stream, until the link is closed.
	go func() {
		defer func() { <-l.refreshing; close(done) }()
		if l.overrun() {
			return
		}
		conn, err := l.session.OpenStream()
		if err != nil {
			return
		}
		defer conn.Close()
		if stream := guestwire.NewStream(conn); stream.Send(guestwire.FrameRefresh, guestwire.Refresh{Path: path}) == nil {
			_, _ = stream.Receive()
		}
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
}
