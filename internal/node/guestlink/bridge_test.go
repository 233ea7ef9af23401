package guestlink

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/node/bridge"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/sandbox/calls"
	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// bridgedGuest is a guest in the middle of a command with the bridge.
type bridgedGuest struct {
	*mockGuest
	ledger  calls.Ledger
	calls   chan sandbox.BridgeCall
	request []byte
	command *guestwire.Stream
	kill    func()
	finish  func() error
}

func newBridgedGuest(t *testing.T) *bridgedGuest {
	g := &bridgedGuest{mockGuest: newGuest(t), calls: make(chan sandbox.BridgeCall, 10*sandbox.MaxBridgeCalls)}
	tools := bridge.New(&g.ledger, func(call sandbox.BridgeCall) { g.calls <- call })
	g.request = fmt.Appendf(nil, `{"token":%q,"call":"a"}`+"\n", tools.Token())
	ctx, kill := context.WithCancel(t.Context())
	g.kill = kill
	g.command, g.finish = g.begin(ctx, Job{Bridge: tools.Serve})
	return g
}

func (g *bridgedGuest) connect() (io.Reader, *guestwire.Stream) {
	var identity guestwire.Identity
	conn, stream := g.next(guestwire.FrameBridgeConnection, &identity)
	g.must(stream.Send(guestwire.FrameAccepted, identity))
	return conn, stream
}

func TestTheBridgeIsInTheBundle(t *testing.T) {
	with, without := newRequest(Job{Bridge: func(context.Context, io.ReadWriteCloser) {}}), newRequest(Job{})
	if !with.Bundle.Bridge || with.Bundle.Network || without.Bundle.Bridge {
		t.Errorf("the bundles are %+v and %+v", with.Bundle, without.Bundle)
	}
}

func TestAGuestCannotMakeMoreCallsOnMoreConnections(t *testing.T) {
	g := newBridgedGuest(t)
	for range sandbox.MaxBridgeCalls {
		_, stream := g.connect()
		g.must(stream.SendRaw(guestwire.FrameSent, g.request))
		<-g.calls
	}
	conn, stream := g.connect()
	g.must(stream.SendRaw(guestwire.FrameSent, g.request))
	g.must(stream.Send(guestwire.FrameHalfClose, guestwire.Identity{}))
	if answer, err := io.ReadAll(conn); err != nil || !strings.Contains(string(answer), calls.TooManyCalls) {
		t.Errorf("got %q and %v", answer, err)
	}
	g.must(g.finish())
}

func TestUnreadAnswersHoldUpNeitherKillNorResult(t *testing.T) {
	for _, killed := range []bool{false, true} {
		g := newBridgedGuest(t)
		conn, stream := g.connect()
		g.must(stream.SendRaw(guestwire.FrameSent, g.request))
		g.must(g.ledger.Answer((<-g.calls).Ordinal, sandbox.BridgeAnswer{Result: []byte(strings.Repeat("1", sandbox.MaxBridgeAnswerBytes))}))
		_, err := conn.Read(make([]byte, 1))
		g.must(err)
		if killed {
			g.kill()
			g.must(g.command.Expect(guestwire.FrameKill, new(guestwire.Identity)))
		}
		g.must(g.finish())
	}
}

func TestAGuestCannotCallOutOfTurn(t *testing.T) {
	for name, misbehave := range map[string]func(*bridgedGuest, *guestwire.Stream){
		"after the result": func(g *bridgedGuest, _ *guestwire.Stream) {
			g.must(g.finish())
			g.finish = func() error { return nil }
		},
		"after a frame of another kind": func(g *bridgedGuest, stream *guestwire.Stream) {
			g.must(stream.SendRaw(guestwire.FrameStdout, g.request))
		},
		"after it has finished sending": func(g *bridgedGuest, stream *guestwire.Stream) {
			g.must(stream.Send(guestwire.FrameHalfClose, guestwire.Identity{}))
		},
	} {
		g := newBridgedGuest(t)
		conn, stream := g.connect()
		misbehave(g, stream)
		g.must(stream.SendRaw(guestwire.FrameSent, g.request))
		_, err := io.Copy(io.Discard, conn)
		g.must(err)
		if g.must(g.finish()); len(g.calls) > 0 {
			t.Errorf("it made a call %s", name)
		}
	}
}
