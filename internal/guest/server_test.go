package guest

import (
	"context"
	"crypto/rand"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/yamux"
	"go.uber.org/goleak"

	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// mockNode talks to a server, whose commands are a function.
type mockNode struct {
	*testing.T
	session *yamux.Session
}

func newMockNode(t *testing.T, run runFunc) mockNode {
	nodeEnd, guestEnd := net.Pipe()
	var serving sync.WaitGroup
	serving.Go(func() {
		// The hang-up may find it in the middle of a frame.
		_ = serve(platform{stream: guestEnd, refresh: func(string) {}}, worker{run, func([]string) {}, func(guestwire.Request) {}, nil})
	})
	session, err := guestwire.NodeSession(nodeEnd)
	n := mockNode{t, session}
	n.must(err)
	_, stream := n.open(guestwire.FrameHello, guestwire.Hello{Major: guestwire.Major})
	var hello guestwire.Hello
	if err := stream.Expect(guestwire.FrameHello, &hello); err != nil || hello.Major != guestwire.Major {
		t.Fatalf("the greeting is %+v, %v", hello, err)
	}
	t.Cleanup(func() {
		session.Close()
		serving.Wait()
	})
	return n
}

func (n mockNode) must(err error) {
	n.Helper()
	if err != nil {
		n.Fatal(err)
	}
}

func (n mockNode) open(frameType guestwire.FrameType, message any) (net.Conn, *guestwire.Stream) {
	n.Helper()
	conn, err := n.session.OpenStream()
	n.must(err)
	stream := guestwire.NewStream(conn)
	n.must(stream.Send(frameType, message))
	return conn, stream
}

func (n mockNode) begin(request guestwire.Request) (net.Conn, *guestwire.Stream) {
	n.Helper()
	conn, stream := n.open(guestwire.FrameRequest, request)
	var accepted guestwire.Identity
	if err := stream.Expect(guestwire.FrameAccepted, &accepted); err != nil || accepted != request.Identity {
		n.Fatalf("accepted %+v, %v", accepted, err)
	}
	return conn, stream
}

func (n mockNode) wantResult(stream *guestwire.Stream, request guestwire.Request, code uint8) {
	n.Helper()
	var got guestwire.Result
	if err := stream.Expect(guestwire.FrameResult, &got); err != nil || got != (guestwire.Result{Identity: request.Identity, ExitCode: code}) {
		n.Fatalf("the result is %+v, %v", got, err)
	}
}

func (n mockNode) wantRefusal(frameType guestwire.FrameType, message any, why string) {
	n.Helper()
	_, stream := n.open(frameType, message)
	var refusal guestwire.Refusal
	if err := stream.Expect(guestwire.FrameRefusal, &refusal); err != nil || !strings.Contains(refusal.Reason, why) {
		n.Errorf("got %q, %v; want a refusal that says %q", refusal.Reason, err, why)
	}
}

// newRequest computes the digest after the changes.
func newRequest(changes ...func(*guestwire.Request)) guestwire.Request {
	request := guestwire.Request{
		Identity: guestwire.Identity{SandboxID: "sandbox", OperationID: rand.Text()},
		Bundle:   guestwire.Bundle{MemoryBytes: 1 << 20, PIDsMax: 1, ExpiresAt: time.Now().Add(time.Hour).UnixMilli()},
		Argv:     []string{"true"},
	}
	for _, change := range changes {
		change(&request)
	}
	request.Identity.BundleDigest = request.Bundle.Digest()
	return request
}

func TestOnlyAGuestWithoutASandboxRehearses(t *testing.T) {
	n := newMockNode(t, func(context.Context, job) (guestwire.Result, error) { return guestwire.Result{}, nil })
	rehearse := func(r *guestwire.Request) { r.Rehearsal, r.Identity.SandboxID, r.Argv = true, "", nil }
	n.wantRefusal(guestwire.FrameRequest, newRequest(rehearse, func(r *guestwire.Request) { r.Argv = []string{"sh"} }), "incomplete")
	for _, request := range []guestwire.Request{newRequest(rehearse), newRequest()} {
		_, stream := n.begin(request)
		n.wantResult(stream, request, 0)
	}
	n.wantRefusal(guestwire.FrameRequest, newRequest(rehearse), "another sandbox")
}

func TestAcceptance(t *testing.T) {
	ran := make(chan string, 100)
	n := newMockNode(t, func(_ context.Context, request job) (guestwire.Result, error) {
		ran <- request.Identity.OperationID
		return guestwire.Result{ExitCode: 7}, nil
	})
	// A request that is refused doesn't name the sandbox.
	n.wantRefusal(guestwire.FrameRequest, newRequest(func(r *guestwire.Request) { r.Identity.SandboxID, r.Bundle.ExpiresAt = "other", 1 }), "expired")
	first := newRequest()
	_, stream := n.begin(first)
	n.wantResult(stream, first, 7)

	raised, prolonged := newRequest(), newRequest()
	raised.Bundle.MemoryBytes++
	prolonged.Bundle.ExpiresAt++
	for _, test := range []struct {
		request guestwire.Request
		why     string
	}{
		{first, "used before"},
		{raised, "digest"},
		{prolonged, "digest"},
		{newRequest(func(r *guestwire.Request) { r.Bundle.ExpiresAt = time.Now().UnixMilli() - 1 }), "expired"},
		{newRequest(func(r *guestwire.Request) { r.Identity.SandboxID = "other" }), "another sandbox"},
		{newRequest(func(r *guestwire.Request) { r.Identity.SandboxID = "" }), "incomplete"},
		{newRequest(func(r *guestwire.Request) { r.Identity.OperationID = "" }), "incomplete"},
		{newRequest(func(r *guestwire.Request) { r.Argv = nil }), "incomplete"},
		{newRequest(func(r *guestwire.Request) { r.Bundle.MemoryBytes = 0 }), "lacks a limit"},
		{newRequest(func(r *guestwire.Request) { r.Bundle.PIDsMax = -1 }), "lacks a limit"},
	} {
		n.wantRefusal(guestwire.FrameRequest, test.request, test.why)
	}
	n.wantRefusal(guestwire.FrameRequest, map[string]int{"from_a_newer_node": 1}, "malformed")
	n.wantRefusal(guestwire.FrameKill, first.Identity, "type")
	if len(ran) != 1 {
		t.Errorf("%d commands ran, want only the first", len(ran))
	}
}

func TestOperationIDIsForgottenOnlyOnceItHasExpired(t *testing.T) {
	s, request := &server{used: map[string]time.Time{}}, newRequest()
	expiry := time.UnixMilli(request.Bundle.ExpiresAt)
	for i, now := range []time.Time{expiry.Add(-time.Second), expiry, expiry.Add(time.Nanosecond)} {
		if _, err := s.accept(request, now); (err == nil) != (i == 0) {
			t.Errorf("attempt %d: %v", i, err)
		}
	}
	if len(s.used) != 0 {
		t.Errorf("still remembers %v", s.used)
	}
}

func TestAnythingFromTheNodeKills(t *testing.T) {
	n := newMockNode(t, func(ctx context.Context, _ job) (guestwire.Result, error) {
		<-ctx.Done()
		return guestwire.Result{ExitCode: 137}, nil
	})
	for _, act := range []func(net.Conn) error{
		func(conn net.Conn) error {
			return guestwire.NewStream(conn).Send(guestwire.FrameKill, guestwire.Identity{})
		},
		func(conn net.Conn) error { _, err := io.WriteString(conn, "noise"); return err },
		net.Conn.Close,
	} {
		request := newRequest()
		conn, stream := n.begin(request)
		n.must(act(conn))
		n.wantResult(stream, request, 137)
	}
}

func TestStdinGoesOnceToItsOwnCommand(t *testing.T) {
	n := newMockNode(t, func(_ context.Context, request job) (guestwire.Result, error) {
		if request.Argv[0] == "true" {
			return guestwire.Result{}, nil
		}
		input := <-request.stdin
		defer input.Close()
		size, err := io.Copy(io.Discard, input)
		return guestwire.Result{ExitCode: uint8(size)}, err
	})
	request := newRequest(func(r *guestwire.Request) { r.Argv, r.Stdin = []string{"count"}, true })
	_, stream := n.begin(request)
	n.wantRefusal(guestwire.FrameStdin, newRequest().Identity, "awaits no input")
	input, _ := n.open(guestwire.FrameStdin, request.Identity)
	_, err := io.WriteString(input, "12345")
	n.must(err)
	input.Close()
	n.wantResult(stream, request, 5)
	n.wantRefusal(guestwire.FrameStdin, request.Identity, "awaits no input")

	// Input that comes too late is closed, or the node would count it against the guest.
	request = newRequest(func(r *guestwire.Request) { r.Stdin = true })
	conn, _ := n.begin(request)
	_, err = io.Copy(io.Discard, conn)
	n.must(err)
	n.wantRefusal(guestwire.FrameStdin, request.Identity, "awaits no input")
}

func TestInputThatAJobNeverTookIsClosed(t *testing.T) {
	n := newMockNode(t, func(_ context.Context, j job) (guestwire.Result, error) {
		for len(j.stdin) == 0 {
			time.Sleep(time.Millisecond)
		}
		return guestwire.Result{}, nil
	})
	request := newRequest(func(r *guestwire.Request) { r.Stdin = true })
	_, stream := n.begin(request)
	input, _ := n.open(guestwire.FrameStdin, request.Identity)
	n.wantResult(stream, request, 0)
	n.must(input.SetDeadline(time.Now().Add(10 * time.Second)))
	if _, err := io.ReadAll(input); err != nil {
		t.Errorf("the guest has left the input's stream open: %v", err)
	}
}
