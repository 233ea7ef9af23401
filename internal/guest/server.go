package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// runFunc runs an accepted request to its end. Ending ctx kills the command.
// If the request announced input, stdin yields it once, or is closed.
type runFunc func(ctx context.Context, request guestwire.Request, stdin <-chan io.ReadCloser, out *guestwire.Stream) (guestwire.Result, error)

// server answers the node's streams, and decides which requests to accept.
type server struct {
	run runFunc

	mu sync.Mutex
	// sandboxID is set by the first request: a sandbox may boot before it has an owner.
	sandboxID string
	// used holds each operation id until its request expires, and can no longer be replayed.
	used map[string]time.Time
	// awaitingStdin holds the running commands whose input has yet to arrive.
	awaitingStdin map[guestwire.Identity]chan io.ReadCloser
	// relays holds those of the running commands that have the network.
	relays sync.Map
}

func serve(conn io.ReadWriteCloser, run runFunc) error {
	session, err := guestwire.GuestSession(conn)
	if err != nil {
		return err
	}
	defer session.Close()
	s := &server{run: run, used: map[string]time.Time{}, awaitingStdin: map[guestwire.Identity]chan io.ReadCloser{}}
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
			err = stream.Send(guestwire.FrameHello, guestwire.Hello{Major: guestwire.Major})
		case guestwire.FrameStdin:
			if err = s.deliverStdin(first, conn); err == nil {
				return
			}
		case guestwire.FrameConnection:
			err = s.carry(first, conn)
		case guestwire.FrameRefresh:
			var refresh guestwire.Refresh
			if err = first.Decode(guestwire.FrameRefresh, &refresh); err == nil {
				_, _ = os.Stat(refresh.Path) // The lookup is the point, whatever it finds.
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
	}()
	// Before the command starts, so that its first act may be to connect.
	closeRelay, err := s.openRelay(&request)
	if err != nil {
		return err
	}
	defer closeRelay()
	if err := stream.Send(guestwire.FrameAccepted, request.Identity); err != nil {
		return err
	}
	ctx, kill := context.WithCancel(context.Background())
	defer kill()
	go func() {
		// Kill is the only frame that may follow. Anything else, or the end of
		// the stream, must kill the command too.
		_, _ = stream.Receive()
		kill()
	}()
	result, err := s.run(ctx, request, stdin, stream)
	// Before the result, after which the next command may want the port.
	closeRelay()
	if err != nil {
		return err
	}
	result.Identity = request.Identity
	return stream.Send(guestwire.FrameResult, result)
}

func (s *server) accept(request guestwire.Request, now time.Time) (<-chan io.ReadCloser, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.used, func(_ string, expiry time.Time) bool { return now.After(expiry) })
	identity, expiry := request.Identity, time.UnixMilli(request.Bundle.ExpiresAt)
	_, replayed := s.used[identity.OperationID]
	switch {
	case identity.SandboxID == "" || identity.OperationID == "" || len(request.Argv) == 0:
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

func (s *server) openRelay(request *guestwire.Request) (closeRelay func(), err error) {
	if !request.Bundle.Network {
		return func() {}, nil
	}
	relay, err := listenForProxy()
	if err != nil {
		return nil, err
	}
	request.Environment = relay.advertise(request.Environment)
	s.relays.Store(request.Identity, relay)
	return func() {
		s.relays.Delete(request.Identity)
		relay.close()
	}, nil
}

func (s *server) carry(first guestwire.Frame, conn net.Conn) error {
	var identity guestwire.Identity
	if err := first.Decode(guestwire.FrameConnection, &identity); err != nil {
		return err
	}
	relay, ok := s.relays.Load(identity)
	if !ok {
		return fmt.Errorf("operation %q has no network", identity.OperationID)
	}
	return relay.(*networkRelay).carry(identity, conn)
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
	return nil
}

func (s *server) takeStdinSlot(identity guestwire.Identity) chan<- io.ReadCloser {
	s.mu.Lock()
	defer s.mu.Unlock()
	slot := s.awaitingStdin[identity]
	delete(s.awaitingStdin, identity)
	return slot
}
