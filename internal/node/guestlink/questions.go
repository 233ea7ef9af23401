package guestlink

import (
	"context"
	"errors"
	"time"

	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// questionTimeout is how long the node waits for a guest that is slow.
const questionTimeout = 2 * time.Second

// Refresh sends a [guestwire.Refresh], and waits a little for it to be done. It
// reports nothing: a guest that ignores it wastes only its own quota.
func (l *Link) Refresh(ctx context.Context, path string) {
	_, _ = l.ask(ctx, guestwire.FrameRefresh, guestwire.Refresh{Path: path})
}

// Usage returns what the guest says that its sandbox uses.
func (l *Link) Usage(ctx context.Context) (usage guestwire.Usage, _ error) {
	answer, err := l.ask(ctx, guestwire.FrameUsage, usage)
	if err == nil {
		err = answer.Decode(guestwire.FrameUsage, &usage)
	}
	return usage, err
}

// ask sends a frame on a stream of its own, and returns the one that comes back.
func (l *Link) ask(ctx context.Context, frameType guestwire.FrameType, question any) (guestwire.Frame, error) {
	ctx, cancel := context.WithTimeout(ctx, questionTimeout)
	defer cancel()
	select {
	case l.asking <- struct{}{}:
	case <-ctx.Done():
		return guestwire.Frame{}, ctx.Err()
	}
	var answer guestwire.Frame
	done := make(chan error, 1)
	// A guest that doesn't read holds up even the opening of a stream, until the link is closed.
	go func() {
		var err error
		answer, err = l.exchange(frameType, question)
		<-l.asking
		done <- err
	}()
	select {
	case err := <-done:
		return answer, err
	case <-ctx.Done():
		return guestwire.Frame{}, ctx.Err()
	}
}

func (l *Link) exchange(frameType guestwire.FrameType, question any) (guestwire.Frame, error) {
	if l.overrun() {
		return guestwire.Frame{}, errors.New("the guest holds too many streams open")
	}
	conn, err := l.session.OpenStream()
	if err != nil {
		return guestwire.Frame{}, err
	}
	defer conn.Close()
	stream := guestwire.NewStream(conn)
	if err := stream.Send(frameType, question); err != nil {
		return guestwire.Frame{}, err
	}
	return stream.Receive()
}
