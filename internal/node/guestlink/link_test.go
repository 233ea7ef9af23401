package guestlink

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/yamux"
	"go.uber.org/goleak"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// mockGuest is driven step by step, by the test's own goroutine.
type mockGuest struct {
	*testing.T
	session *yamux.Session
	link    *Link
}

func open(t *testing.T, major int) (*mockGuest, error) {
	nodeEnd, guestEnd := net.Pipe()
	g := &mockGuest{T: t}
	var err error
	g.session, err = guestwire.GuestSession(guestEnd)
	g.must(err)
	t.Cleanup(func() { g.session.Close() })
	opened := make(chan error)
	go func() {
		var err error
		g.link, err = Open(t.Context(), nodeEnd, nil)
		opened <- err
	}()
	conn, stream := g.next(guestwire.FrameHello, new(guestwire.Hello))
	g.must(stream.Send(guestwire.FrameHello, guestwire.Hello{Major: major}))
	conn.Close()
	return g, <-opened
}

func newGuest(t *testing.T) *mockGuest {
	g, err := open(t, guestwire.Major)
	g.must(err)
	t.Cleanup(g.link.Close)
	return g
}

func (g *mockGuest) must(err error) {
	g.Helper()
	if err != nil {
		g.Fatal(err)
	}
}

// next accepts a stream, and reads its first frame.
func (g *mockGuest) next(want guestwire.FrameType, message any) (net.Conn, *guestwire.Stream) {
	g.Helper()
	conn, err := g.session.AcceptStream()
	g.must(err)
	stream := guestwire.NewStream(conn)
	g.must(stream.Expect(want, message))
	return conn, stream
}

func discard(sandbox.Stream, []byte) {}

// begin runs a job until the guest has accepted it. Calling finish reports
// success, leaves the guest's end of the stream open, and returns Run's error.
func (g *mockGuest) begin(ctx context.Context, job Job) (stream *guestwire.Stream, finish func() error) {
	g.Helper()
	returned := make(chan error, 1)
	go func() {
		_, err := g.link.Run(ctx, job, discard)
		returned <- err
	}()
	var request guestwire.Request
	_, stream = g.next(guestwire.FrameRequest, &request)
	g.must(stream.Send(guestwire.FrameAccepted, request.Identity))
	return stream, func() error {
		g.must(stream.Send(guestwire.FrameResult, guestwire.Result{Identity: request.Identity}))
		return <-returned
	}
}

func TestAnotherMajorIsRefused(t *testing.T) {
	if _, err := open(t, guestwire.Major+1); err == nil || !strings.Contains(err.Error(), "one release") {
		t.Errorf("got %v", err)
	}
}

func TestInputArrivesWhole(t *testing.T) {
	g, input := newGuest(t), bytes.Repeat([]byte("0123456"), 200_000)
	_, finish := g.begin(t.Context(), Job{Stdin: input})
	conn, _ := g.next(guestwire.FrameStdin, new(guestwire.Identity))
	if got, err := io.ReadAll(conn); err != nil || !bytes.Equal(got, input) {
		t.Errorf("got %d bytes of %d, and %v", len(got), len(input), err)
	}
	g.must(finish())
}

func TestUnreadInputHoldsUpNeitherKillNorResult(t *testing.T) {
	g := newGuest(t)
	ctx, kill := context.WithCancel(t.Context())
	stream, finish := g.begin(ctx, Job{Stdin: make([]byte, 4<<20)})
	g.next(guestwire.FrameStdin, new(guestwire.Identity))
	kill()
	g.must(stream.Expect(guestwire.FrameKill, new(guestwire.Identity)))
	g.must(finish())
}

func TestUnacceptedRequestExpires(t *testing.T) {
	g, request := newGuest(t), newRequest(Job{})
	request.Bundle.ExpiresAt = time.Now().UnixMilli() + 20
	if _, err := g.link.run(t.Context(), request, Job{}, discard); !errors.Is(err, yamux.ErrTimeout) {
		t.Errorf("got %v, want a timeout", err)
	}
}

func TestAcceptedRequestOutlivesItsExpiry(t *testing.T) {
	g, request := newGuest(t), newRequest(Job{})
	expiry := time.Now().Add(time.Second)
	request.Bundle.ExpiresAt = expiry.UnixMilli()
	returned := make(chan error)
	go func() {
		_, err := g.link.run(t.Context(), request, Job{}, discard)
		returned <- err
	}()
	_, stream := g.next(guestwire.FrameRequest, new(guestwire.Request))
	g.must(stream.Send(guestwire.FrameAccepted, request.Identity))
	time.Sleep(time.Until(expiry) + 20*time.Millisecond)
	g.must(stream.Send(guestwire.FrameResult, guestwire.Result{Identity: request.Identity}))
	g.must(<-returned)
}

func TestGuestCannotHoardStreams(t *testing.T) {
	g := newGuest(t)
	for range maxStreams {
		_, finish := g.begin(t.Context(), Job{})
		g.must(finish())
	}
	if _, err := g.link.Run(t.Context(), Job{}, discard); err == nil || !strings.Contains(err.Error(), "too many streams") {
		t.Errorf("got %v", err)
	}
}

func TestFrameBudget(t *testing.T) {
	// The clock stands still unless the test sleeps.
	synctest.Test(t, func(t *testing.T) {
		var wire bytes.Buffer
		flood := guestwire.NewStream(&wire)
		for range 2000 {
			if err := flood.SendRaw(guestwire.FrameStdout, []byte("y")); err != nil {
				t.Fatal(err)
			}
		}
		frames := 0
		if _, err := receive(flood, guestwire.Identity{}, func(sandbox.Stream, []byte) { frames++ }); err == nil || frames != 1024 {
			t.Errorf("a flood passed %d frames, then %v", frames, err)
		}

		honest := frameBudget{start: time.Now()}
		for range 5000 {
			// A short frame on each stream every millisecond, among any number of long ones.
			for _, size := range []int{1, 1, 4096, 4096, 4096, 4096} {
				if !honest.spend(size) {
					t.Fatalf("an honest guest was refused after %d frames", honest.frames)
				}
			}
			time.Sleep(time.Millisecond)
		}
	})
}
