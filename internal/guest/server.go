package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// job is an accepted request, with its streams.
type job struct {
	guestwire.Request
	// stdin, if the request announced input, yields it at most once, and is closed.
	stdin <-chan io.ReadCloser
	out   *guestwire.Stream
	// controls yields a process's Signal and Resize frames.
	controls <-chan guestwire.Frame
}

// runFunc runs a job to its end. Ending ctx kills it.
type runFunc func(ctx context.Context, j job) (guestwire.Result, error)

// worker does what a server has accepted.
type worker struct {
	run runFunc
	// expect gets ready for jobs that may make so many calls, and rest for one more like the last.
	expect func(syscalls []string)
	rest   func(last guestwire.Request)
	usage  func() (guestwire.Usage, error)
}

// server answers the node's streams, and decides which requests to accept.
type server struct {
	worker
	refresh func(path string)
	bridges bridgeHome
	hello   guestwire.Hello

	mu sync.Mutex
	// sandboxID is set by the first request: a sandbox may boot before it has an owner.
	sandboxID string
	// used holds each operation id until its request expires, and can no longer be replayed.
	used map[string]time.Time
	// awaitingStdin holds the running commands whose input has yet to arrive.
	awaitingStdin map[guestwire.Identity]chan io.ReadCloser
	// relays holds those of the running commands, by relayKey.
	relays sync.Map
}

// relayKey is an operation, and the frame with which the node offers it a stream.
type relayKey struct {
	identity guestwire.Identity
	offer    guestwire.FrameType
}

func serve(p platform, w worker) error {
	session, err := guestwire.GuestSession(p.stream)
	if err != nil {
		return err
	}
	defer session.Close()
	s := &server{
		worker: w, refresh: p.refresh, bridges: bridgeHome{guestwire.GuestDirectory, p.user},
		hello: guestwire.Hello{Major: guestwire.Major, NoLoopback: p.noLoopback},
		used:  map[string]time.Time{}, awaitingStdin: map[guestwire.Identity]chan io.ReadCloser{},
	}
	for {
		stream, err := session.AcceptStream()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		go s.answer(stream)
	}
}

func (s *server) answer(conn net.Conn) {
	stream := guestwire.NewStream(conn)
	first, err := stream.Receive()
	if err == nil {
		switch first.Type {
		case guestwire.FrameHello:
			err = s.greet(first, stream)
		case guestwire.FrameStdin:
			if err = s.deliverStdin(first, conn); err == nil {
				return
			}
		case guestwire.FrameConnection, guestwire.FrameBridgeConnection:
			err = s.carry(first, conn)
		case guestwire.FrameRefresh:
			var refresh guestwire.Refresh
			if err = first.Decode(guestwire.FrameRefresh, &refresh); err == nil {
				s.refresh(refresh.Path)
			}
		case guestwire.FrameUsage:
			var usage guestwire.Usage
			if usage, err = s.usage(); err == nil {
				err = stream.Send(guestwire.FrameUsage, usage)
			}
		default:
			err = s.execute(first, stream)
		}
	}
	if err != nil {
		// If this fails too the node is gone, and so is the sandbox.
		_ = stream.Send(guestwire.FrameRefusal, guestwire.Refusal{Reason: err.Error()})
	}
	conn.Close()
}

func (s *server) greet(first guestwire.Frame, stream *guestwire.Stream) error {
	if err := stream.Send(guestwire.FrameHello, s.hello); err != nil {
		return err
	}
	// A node of another version has its answer, and will say what is wrong.
	if hello := new(guestwire.Hello); first.Decode(guestwire.FrameHello, hello) == nil && len(hello.Syscalls) > 0 {
		s.expect(hello.Syscalls)
	}
	return nil
}

func (s *server) execute(first guestwire.Frame, stream *guestwire.Stream) error {
	var request guestwire.Request
	if err := first.Decode(guestwire.FrameRequest, &request); err != nil {
		return err
	}
	stdin, err := s.accept(request, time.Now())
	if err != nil {
		return err
	}
	defer func() {
		if unclaimed := s.takeStdinSlot(request.Identity); unclaimed != nil {
			close(unclaimed)
		}
		// A job that never started has not taken its input, and the node counts the streams that stay open.
		if stdin != nil {
			if unread, ok := <-stdin; ok {
				unread.Close()
			}
		}
	}()
	// Before the command starts, so that its first act may be to connect.
	defer s.closeRelays(request.Identity)
	if err := s.openRelays(&request); err != nil {
		return err
	}
	if err := stream.Send(guestwire.FrameAccepted, request.Identity); err != nil {
		return err
	}
	ctx, kill := context.WithCancel(context.Background())
	defer kill()
	controls := make(chan guestwire.Frame)
	go func() {
		// Any other frame than these, or the end of the stream, must kill as Kill does.
		defer kill()
		for {
			frame, _ := stream.Receive()
			if request.Background == nil || frame.Type != guestwire.FrameSignal && frame.Type != guestwire.FrameResize {
				return
			}
			select {
			case controls <- frame:
			case <-ctx.Done():
			}
		}
	}()
	result, err := s.run(ctx, job{request, stdin, stream, controls})
	// Before the result, after which the next command may want the port.
	s.closeRelays(request.Identity)
	if err != nil {
		return err
	}
	result.Identity = request.Identity
	defer s.rest(request)
	return stream.Send(guestwire.FrameResult, result)
}

func (s *server) accept(request guestwire.Request, now time.Time) (<-chan io.ReadCloser, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.used, func(_ string, expiry time.Time) bool { return now.After(expiry) })
	identity, expiry := request.Identity, time.UnixMilli(request.Bundle.ExpiresAt)
	_, replayed := s.used[identity.OperationID]
	switch {
	case identity.OperationID == "" || request.Rehearsal != (identity.SandboxID == "") || request.Rehearsal != (len(request.Argv) == 0):
		return nil, errors.New("the request is incomplete")
	case s.sandboxID != "" && identity.SandboxID != s.sandboxID:
		return nil, errors.New("the request is for another sandbox")
	case identity.BundleDigest != request.Bundle.Digest():
		return nil, errors.New("the bundle does not match its digest")
	case now.After(expiry):
		return nil, errors.New("the request has expired")
	case replayed:
		return nil, errors.New("the operation id was used before")
	case request.Bundle.MemoryBytes <= 0 || request.Bundle.PIDsMax <= 0:
		return nil, errors.New("the bundle lacks a limit")
	}
	s.sandboxID = identity.SandboxID
	s.used[identity.OperationID] = expiry
	if !request.Stdin {
		return nil, nil
	}
	stdin := make(chan io.ReadCloser, 1)
	s.awaitingStdin[identity] = stdin
	return stdin, nil
}

func (s *server) openRelays(request *guestwire.Request) error {
	open := func(wanted bool, offer guestwire.FrameType, listen func(*guestwire.Request) (net.Listener, error)) error {
		if !wanted {
			return nil
		}
		listener, err := listen(request)
		if err == nil {
			s.relays.Store(relayKey{request.Identity, offer}, newSocketRelay(listener))
		}
		return err
	}
	return errors.Join(
		open(request.Bundle.Network, guestwire.FrameConnection, listenForProxy),
		open(request.Bundle.Bridge, guestwire.FrameBridgeConnection, s.bridges.listen),
	)
}

func (s *server) closeRelays(identity guestwire.Identity) {
	for _, offer := range []guestwire.FrameType{guestwire.FrameConnection, guestwire.FrameBridgeConnection} {
		if r, ok := s.relays.LoadAndDelete(relayKey{identity, offer}); ok {
			r.(*socketRelay).close()
		}
	}
}

func (s *server) carry(offer guestwire.Frame, conn net.Conn) error {
	var identity guestwire.Identity
	if err := offer.Decode(offer.Type, &identity); err != nil {
		return err
	}
	r, ok := s.relays.Load(relayKey{identity, offer.Type})
	if !ok {
		return fmt.Errorf("operation %q was granted no such connection", identity.OperationID)
	}
	return r.(*socketRelay).carry(identity, conn)
}

// deliverStdin hands a stream to the command that awaits it, which closes it.
func (s *server) deliverStdin(first guestwire.Frame, conn io.ReadCloser) error {
	var identity guestwire.Identity
	if err := first.Decode(guestwire.FrameStdin, &identity); err != nil {
		return err
	}
	slot := s.takeStdinSlot(identity)
	if slot == nil {
		return fmt.Errorf("operation %q awaits no input", identity.OperationID)
	}
	slot <- conn
	close(slot)
	return nil
}

func (s *server) takeStdinSlot(identity guestwire.Identity) chan<- io.ReadCloser {
	s.mu.Lock()
	defer s.mu.Unlock()
	slot := s.awaitingStdin[identity]
	delete(s.awaitingStdin, identity)
	return slot
}
