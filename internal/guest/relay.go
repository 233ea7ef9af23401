package guest

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// lingerTimeout is how long a client may go on sending after its answer. Closing
// on unread input would reset the connection, and could lose that answer.
const lingerTimeout = 2 * time.Second

// socketRelay carries one command's connections to the node's proxy or bridge.
// It decides nothing, and looks at none of their bytes.
type socketRelay struct {
	listener net.Listener
	// granted ends with the command, and every connection with it.
	granted context.Context
	revoke  context.CancelFunc
}

func newSocketRelay(listener net.Listener) *socketRelay {
	r := &socketRelay{listener: listener}
	r.granted, r.revoke = context.WithCancel(context.Background())
	return r
}

// halfCloser is a TCP or Unix connection.
type halfCloser interface {
	net.Conn
	CloseWrite() error
}

func (r *socketRelay) close() {
	r.revoke()
	r.listener.Close()
}

// carry joins a stream that the node has offered to the command's next connection.
func (r *socketRelay) carry(identity guestwire.Identity, node net.Conn) error {
	accepted, err := r.listener.Accept()
	// Such as a client that gave up while it waited, or a shortage of descriptors.
	for ; err != nil && !errors.Is(err, net.ErrClosed); accepted, err = r.listener.Accept() {
		time.Sleep(meterInterval)
	}
	if err != nil {
		return err
	}
	client := accepted.(halfCloser)
	defer client.Close()
	defer context.AfterFunc(r.granted, func() {
		client.Close()
		_ = node.SetDeadline(time.Now())
	})()
	frames := guestwire.NewStream(node)
	if err := frames.Send(guestwire.FrameAccepted, identity); err != nil {
		return err
	}

	// An error on either side only ends the connection.
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		_, err := io.Copy(sentFrames{frames}, struct{ io.Reader }{client})
		if err != nil || frames.Send(guestwire.FrameHalfClose, identity) != nil {
			node.Close()
		}
		_, _ = io.Copy(io.Discard, client)
	}()
	_, _ = io.CopyBuffer(struct{ io.Writer }{client}, struct{ io.Reader }{node}, make([]byte, 128<<10))
	node.Close()
	_ = client.CloseWrite()
	_ = client.SetReadDeadline(time.Now().Add(lingerTimeout))
	<-sent
	return nil
}

// sentFrames takes writes no larger than a frame, as io.Copy's are.
type sentFrames struct{ *guestwire.Stream }

func (s sentFrames) Write(data []byte) (int, error) {
	if err := s.SendRaw(guestwire.FrameSent, data); err != nil {
		return 0, err
	}
	return len(data), nil
}
