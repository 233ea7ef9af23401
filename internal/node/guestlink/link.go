// Package guestlink is the node's end of the guest protocol.
//
// It believes nothing. A frame that is malformed, out of turn or meant for
// another operation is an error, after which the caller stops the sandbox. Only
// a request's acceptance has a deadline, and every call returns once the link is
// closed.
package guestlink

import (
	"context"
	"fmt"
	"io"

	"github.com/hashicorp/yamux"

	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// Link is a session with one guest.
type Link struct {
	session *yamux.Session
	// asking holds a token during a question, so that they take few streams.
	asking     chan struct{}
	noLoopback bool
	reserved   reservations
}

// Open waits for the guest on conn to answer, and takes ownership of conn. The
// syscalls are those of every job to come.
func Open(ctx context.Context, conn io.ReadWriteCloser, syscalls []string) (*Link, error) {
	session, err := guestwire.NodeSession(conn)
	if err != nil {
		conn.Close()
		return nil, err
	}
	link := &Link{session: session, asking: make(chan struct{}, 1)}
	stop := context.AfterFunc(ctx, link.Close)
	err = link.greet(syscalls)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		link.Close()
		return nil, err
	}
	return link, nil
}

func (l *Link) greet(syscalls []string) error {
	conn, err := l.session.OpenStream()
	if err != nil {
		return err
	}
	defer conn.Close()
	stream := guestwire.NewStream(conn)
	if err := stream.Send(guestwire.FrameHello, guestwire.Hello{Major: guestwire.Major, Syscalls: syscalls}); err != nil {
		return err
	}
	var hello guestwire.Hello
	if err := stream.Expect(guestwire.FrameHello, &hello); err != nil {
		return err
	}
	if hello.Major != guestwire.Major {
		return fmt.Errorf("the guest speaks protocol %d and the node %d; install all four programs from one release", hello.Major, guestwire.Major)
	}
	l.noLoopback = hello.NoLoopback
	return nil
}

// NoLoopback says that commands can't reach the guest's relay.
func (l *Link) NoLoopback() bool { return l.noLoopback }

// Closed returns a channel that is closed when the session has ended.
func (l *Link) Closed() <-chan struct{} { return l.session.CloseChan() }

// Close ends the session.
func (l *Link) Close() { l.session.Close() }
