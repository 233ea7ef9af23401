package guestlink

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// Job is a command as the guest needs it.
type Job struct {
	SandboxID   string
	Argv        []string
	Environment []string
	Directory   string
	Stdin       []byte
	Limits      sandbox.Limits
	Syscalls    []string
	// Proxy is nil for a command without the network.
	Proxy Handler
	// Bridge is nil for a command without the bridge.
	Bridge Handler
	// Background is nil for a command.
	Background *Background
	// Begun, if set, is called once the guest has met the deadline for starting it.
	Begun func()
}

// begin lifts the deadline for starting the job.
func (j Job) begin(conn net.Conn) {
	if _ = conn.SetDeadline(time.Time{}); j.Begun != nil {
		j.Begun()
	}
}

// Outcome is how the guest says that a command ended.
type Outcome struct {
	ExitCode int
	// KilledBy is empty, MEMORY or PIDS.
	KilledBy sandbox.KillReason
	// NoDirectory says that a process never started, for want of its directory.
	NoDirectory bool
}

var errMismatch = errors.New("the guest answered for another operation")

// Run runs a job, passing its output to the function as it comes. Ending ctx
// asks the guest to kill the command; Run still waits for it to confirm.
func (l *Link) Run(ctx context.Context, job Job, output func(sandbox.Stream, []byte)) (Outcome, error) {
	return l.run(ctx, newRequest(job), job, output)
}

func (l *Link) run(ctx context.Context, request guestwire.Request, job Job, output func(sandbox.Stream, []byte)) (Outcome, error) {
	if job.Background != nil {
		// Its own, its input's, and the one on offer to its proxy.
		const streams = 3
		l.reserved.add(streams)
		defer l.reserved.add(-streams)
	}
	if l.overrun() {
		return Outcome{}, errors.New("the guest has left too many streams open")
	}
	conn, err := l.session.OpenStream()
	if err != nil {
		return Outcome{}, err
	}
	defer conn.Close()
	stream := guestwire.NewStream(conn)
	// yamux's deadlines can't fail to be set.
	_ = conn.SetDeadline(time.UnixMilli(request.Bundle.ExpiresAt))
	if err := stream.Send(guestwire.FrameRequest, request); err != nil {
		return Outcome{}, err
	}
	defer context.AfterFunc(ctx, func() {
		_ = stream.Send(guestwire.FrameKill, request.Identity) // The reader below sees any failure.
	})()

	var accepted guestwire.Identity
	if err := stream.Expect(guestwire.FrameAccepted, &accepted); err != nil {
		return Outcome{}, fmt.Errorf("the request was not accepted: %w", err)
	}
	switch {
	case accepted != request.Identity:
		return Outcome{}, errMismatch
	case time.Now().UnixMilli() > request.Bundle.ExpiresAt:
		return Outcome{}, errors.New("the guest accepted the request after it had expired")
	}
	var controls *Controls
	if job.Background != nil {
		// Its deadline stands until it has started.
		if controls, err = l.newControls(conn, stream, request); err != nil {
			return Outcome{}, err
		}
		defer controls.closeInput()
	} else if job.begin(conn); request.Stdin {
		stop, err := l.feed(request.Identity, job.Stdin)
		if err != nil {
			return Outcome{}, err
		}
		defer stop()
	}
	// Asking for a kill ends the proxy's connections too, before the guest has answered.
	if job.Proxy != nil {
		defer l.relay(ctx, guestwire.FrameConnection, request.Identity, job.Proxy)()
	}
	// The bridge's last to the end, or a script would see its call fail, and act on that.
	if job.Bridge != nil {
		defer l.relay(context.WithoutCancel(ctx), guestwire.FrameBridgeConnection, request.Identity, job.Bridge)()
	}
	if controls != nil {
		return receiveProcess(controls, request.Identity, job, output)
	}
	return receive(stream, request.Identity, output)
}

func newRequest(job Job) guestwire.Request {
	bundle := guestwire.Bundle{
		MemoryBytes: int64(job.Limits.MemoryBytes),
		PIDsMax:     job.Limits.PIDsMax,
		Syscalls:    job.Syscalls,
		Network:     job.Proxy != nil,
		Bridge:      job.Bridge != nil,
		ExpiresAt:   time.Now().Add(guestwire.AcceptWindow).UnixMilli(),
	}
	return guestwire.Request{
		Identity:    guestwire.Identity{SandboxID: job.SandboxID, OperationID: rand.Text(), BundleDigest: bundle.Digest()},
		Bundle:      bundle,
		Argv:        job.Argv,
		Environment: job.Environment,
		Directory:   job.Directory,
		Stdin:       len(job.Stdin) > 0 || job.Background != nil && (job.Background.Stdin || job.Background.Terminal != nil),
		Background:  job.Background.onWire(),
	}
}

// feed sends the input on a stream of its own, where input that the command
// never reads can't hold up a kill. Calling stop abandons the rest.
func (l *Link) feed(identity guestwire.Identity, input []byte) (stop func(), err error) {
	conn, err := l.session.OpenStream()
	if err != nil {
		return nil, err
	}
	var feeding sync.WaitGroup
	feeding.Go(func() {
		defer conn.Close()
		if guestwire.NewStream(conn).Send(guestwire.FrameStdin, identity) == nil {
			_, _ = conn.Write(input) // Unread input is no error.
		}
	})
	return func() {
		conn.Close()
		feeding.Wait()
	}, nil
}

func receive(stream *guestwire.Stream, identity guestwire.Identity, output func(sandbox.Stream, []byte)) (Outcome, error) {
	budget := frameBudget{start: time.Now()}
	for {
		frame, err := stream.Receive()
		if err != nil {
			return Outcome{}, err
		}
		if !budget.spend(len(frame.Payload)) {
			return Outcome{}, errors.New("the guest sent too many frames")
		}
		switch frame.Type {
		case guestwire.FrameStdout:
			output(sandbox.Stdout, frame.Payload)
		case guestwire.FrameStderr:
			output(sandbox.Stderr, frame.Payload)
		default:
			return decodeResult(frame, guestwire.FrameResult, identity)
		}
	}
}

func decodeResult(frame guestwire.Frame, want guestwire.FrameType, identity guestwire.Identity) (Outcome, error) {
	var result guestwire.Result
	if err := frame.Decode(want, &result); err != nil {
		return Outcome{}, err
	}
	if result.Identity != identity {
		return Outcome{}, errMismatch
	}
	switch result.Breach {
	case "":
		return Outcome{ExitCode: int(result.ExitCode), NoDirectory: result.NoDirectory}, nil
	case guestwire.BreachMemory:
		return Outcome{KilledBy: sandbox.KilledMemory}, nil
	case guestwire.BreachPIDs:
		return Outcome{KilledBy: sandbox.KilledPIDs}, nil
	default:
		return Outcome{}, fmt.Errorf("the guest reported an unknown breach, %.40q", result.Breach)
	}
}

// frameBudget caps a command's frames, each of which becomes an event that the
// node keeps. An honest guest sends one small frame a millisecond per stream at
// most, which is half of this budget.
type frameBudget struct {
	start         time.Time
	frames, bytes int64
}

func (b *frameBudget) spend(size int) bool {
	b.frames++
	b.bytes += int64(size)
	return b.frames <= 1024+4*time.Since(b.start).Milliseconds()+b.bytes/2048
}
