package guest

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
	"github.com/glovebox-sh/glovebox/internal/wire/resume"
)

// acceptAttachments returns the stream that the listener's connections carry in
// turn. It ends when the node has stayed away too long.
func acceptAttachments(listener net.Listener, door *guestwire.Doorkeeper) io.ReadWriteCloser {
	stream := resume.New()
	abandoned := time.AfterFunc(guestwire.AttachPatience, func() { stream.Close() })
	var mu sync.Mutex
	var attached int
	count := func(change int) {
		mu.Lock()
		defer mu.Unlock()
		if attached += change; attached == 0 {
			abandoned.Reset(guestwire.AttachPatience)
		} else {
			abandoned.Stop()
		}
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				// Without a namespace, a command can use up our descriptors while it runs.
				time.Sleep(meterInterval)
				continue
			}
			go func() {
				defer conn.Close()
				if admit(conn, door) == nil {
					count(1)
					defer count(-1)
					_ = stream.Carry(conn) // The node attaches again.
				}
			}()
		}
	}()
	return stream
}

func admit(conn net.Conn, door *guestwire.Doorkeeper) error {
	stream := guestwire.NewStream(conn)
	var request string
	err := cmp.Or(conn.SetDeadline(time.Now().Add(guestwire.AcceptWindow)), stream.Expect(guestwire.FrameAttach, &request))
	if err == nil {
		err = door.Admit(request, time.Now())
	}
	if err != nil {
		return errors.Join(err, stream.Send(guestwire.FrameRefusal, guestwire.Refusal{Reason: err.Error()}))
	}
	return errors.Join(stream.Send(guestwire.FrameAccepted, guestwire.Identity{SandboxID: door.SandboxID}), conn.SetDeadline(time.Time{}))
}

// relayStream joins stdio to PID 1. It fails only if that refuses or can't be
// found: to the node, any other end is a drop.
func relayStream(request string) error {
	ctx, cancel := context.WithTimeout(context.Background(), guestwire.AcceptWindow)
	defer cancel()
	conn, err := guestwire.DialGuest(ctx, guestwire.AttachSocket)
	if err != nil {
		return err
	}
	defer conn.Close()
	stream := guestwire.NewStream(conn)
	if err := stream.Send(guestwire.FrameAttach, request); err != nil {
		return err
	}
	if err := stream.Expect(guestwire.FrameAccepted, new(guestwire.Identity)); err != nil {
		return err
	}
	signal.Ignore(syscall.SIGPIPE)
	ended := make(chan struct{}, 2)
	carry := func(to io.Writer, from io.Reader) {
		_, _ = io.Copy(to, from)
		ended <- struct{}{}
	}
	go carry(conn, os.Stdin)
	go carry(os.Stdout, conn)
	<-ended
	return nil
}
