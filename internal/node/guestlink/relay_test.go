package guestlink

import (
	"context"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

func TestAKillEndsConnectionsWithoutTheGuestsHelp(t *testing.T) {
	g, served := newGuest(t), make(chan error)
	ctx, kill := context.WithCancel(t.Context())
	_, finish := g.begin(ctx, Job{Proxy: func(ctx context.Context, conn io.ReadWriteCloser) {
		context.AfterFunc(ctx, func() { conn.Close() })
		_, err := io.CopyN(conn, conn, 4)
		served <- err
		_, err = conn.Read(make([]byte, 1))
		served <- err
	}})
	var identity guestwire.Identity
	_, stream := g.next(guestwire.FrameConnection, &identity)
	g.must(stream.Send(guestwire.FrameAccepted, identity))
	g.must(stream.SendRaw(guestwire.FrameSent, []byte("ping")))
	g.must(<-served)

	kill()
	if err := <-served; err == nil {
		t.Error("the connection outlived the kill")
	}
	g.must(finish())
}

func TestAConnectionForAnotherOperationIsNotServed(t *testing.T) {
	g := newGuest(t)
	_, finish := g.begin(t.Context(), Job{Proxy: func(context.Context, io.ReadWriteCloser) { t.Error("it was served") }})
	var identity guestwire.Identity
	conn, stream := g.next(guestwire.FrameConnection, &identity)
	identity.OperationID = "an earlier one"
	g.must(stream.Send(guestwire.FrameAccepted, identity))
	if rest, err := io.ReadAll(conn); err != nil || len(rest) > 0 {
		t.Errorf("the stream went on with %q, %v", rest, err)
	}
	g.must(finish())
}

func TestAGuestThatClosesNothingIsOfferedNoMore(t *testing.T) {
	g := newGuest(t)
	var served atomic.Int64
	_, finish := g.begin(t.Context(), Job{Proxy: func(_ context.Context, conn io.ReadWriteCloser) {
		served.Add(1)
		conn.Close()
	}})
	for range 2 * maxStreams {
		// The offers stop, and no event says so.
		patience, cancel := context.WithTimeout(t.Context(), time.Second)
		conn, err := g.session.AcceptStreamWithContext(patience)
		cancel()
		if err != nil {
			break
		}
		var identity guestwire.Identity
		stream := guestwire.NewStream(conn)
		g.must(stream.Expect(guestwire.FrameConnection, &identity))
		g.must(stream.Send(guestwire.FrameAccepted, identity))
	}
	g.must(finish())
	if count := served.Load(); count == 0 || count >= maxStreams {
		t.Errorf("%d connections were served", count)
	}
}
