package guestlink

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// A Handler serves one of a command's connections until ctx ends, and closes it.
type Handler func(ctx context.Context, conn io.ReadWriteCloser)

// relay passes the command's connections to the handler, until ctx ends or stop is
// called. It keeps one stream on offer, which the guest answers when it has a
// connection: the guest never opens one, and so can't outrun the node.
func (l *Link) relay(ctx context.Context, offer guestwire.FrameType, identity guestwire.Identity, handle Handler) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var serving sync.WaitGroup
	serving.Go(func() {
		for l.awaitRoom(ctx) {
			conn, err := l.awaitConnection(ctx, offer, identity)
			if err != nil {
				// The command is over, or the guest has broken the protocol. Either
				// way it gets no more connections.
				return
			}
			serving.Go(func() {
				present, hangUp := context.WithCancel(ctx)
				defer hangUp()
				conn.hangUp = hangUp
				handle(present, conn)
			})
		}
	})
	return func() {
		cancel()
		serving.Wait()
	}
}

// awaitRoom holds new connections back while the guest has too many streams
// open. A command that doesn't read what it was sent can cause that.
func (l *Link) awaitRoom(ctx context.Context) bool {
	for !l.roomForConnection() && ctx.Err() == nil {
		time.Sleep(10 * time.Millisecond)
	}
	return ctx.Err() == nil
}

func (l *Link) awaitConnection(ctx context.Context, offer guestwire.FrameType, identity guestwire.Identity) (*connection, error) {
	opened, err := l.session.OpenStream()
	if err != nil {
		return nil, err
	}
	stream := guestwire.NewStream(opened)
	conn := &connection{Stream: opened, frames: stream}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	var accepted guestwire.Identity
	if err = stream.Send(offer, identity); err == nil {
		err = stream.Expect(guestwire.FrameAccepted, &accepted)
	}
	if err == nil && accepted != identity {
		err = errMismatch
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// connection is one of a command's connections. What the client sends comes in
// frames, because a stream's end alone can't say whether the client has only
// finished sending, or has gone and must give up its place.
type connection struct {
	*yamux.Stream
	frames *guestwire.Stream
	hangUp func()

	unread     []byte
	halfClosed bool
}

func (c *connection) Read(p []byte) (int, error) {
	for len(c.unread) == 0 {
		if c.halfClosed {
			return 0, io.EOF
		}
		switch frame, _ := c.frames.Receive(); frame.Type {
		case guestwire.FrameSent:
			c.unread = frame.Payload
		case guestwire.FrameHalfClose:
			c.halfClosed = true
			go func() {
				_, _ = c.frames.Receive() // Only the end may follow.
				c.hangUp()
			}()
		default:
			c.hangUp()
			return 0, io.ErrClosedPipe
		}
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

// Close also ends a Read, whatever the guest does.
func (c *connection) Close() error {
	_ = c.SetDeadline(time.Now()) // yamux's deadlines can't fail to be set.
	return c.Stream.Close()
}
