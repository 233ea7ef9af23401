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

// networkRelay carries one command's connections to the node's proxy. It decides
// nothing, and looks at none of their bytes.
type networkRelay struct {
	listener net.Listener
	// granted ends with the command, and every connection with it.
	granted context.Context
	revoke  context.CancelFunc
}

func listenForProxy() (*networkRelay, error) {
	// Loopback never loses a peer, so it needs no keep-alives.
	listener, err := (&net.ListenConfig{KeepAlive: -1}).Listen(context.Background(), "tcp4", guestwire.RelayAddress)
	if err != nil {
		return nil, err
	}
	r := &networkRelay{listener: listener}
	r.granted, r.revoke = context.WithCancel(context.Background())
	return r, nil
}

func (r *networkRelay) close() {
	r.revoke()
	r.listener.Close()
}

// carry joins a stream that the node has offered to the command's next connection.
func (r *networkRelay) carry(identity guestwire.Identity, node net.Conn) error {
	accepted, err := r.listener.Accept()
	// Such as a client that gave up while it waited, or a shortage of descriptors.
	for ; err != nil && !errors.Is(err, net.ErrClosed); accepted, err = r.listener.Accept() {
		time.Sleep(meterInterval)
	}
	if err != nil {
		return err
	}
	client := accepted.(*net.TCPConn)
	defer client.Close()
	defer context.AfterFunc(r.granted, func() {
		client.Close()
		_ = node.SetDeadline(time.Now())
	})()
	if err := guestwire.NewStream(node).Send(guestwire.FrameAccepted, identity); err != nil {
		return err
	}

	// An error on either side only ends the connection. Closing a stream ends
	// only what we send on it.
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		_, _ = io.Copy(struct{ io.Writer }{node}, struct{ io.Reader }{client})
		node.Close()
		_, _ = io.Copy(io.Discard, client)
	}()
	_, _ = io.CopyBuffer(struct{ io.Writer }{client}, struct{ io.Reader }{node}, make([]byte, 128<<10))
	node.Close()
	_ = client.CloseWrite()
	_ = client.SetReadDeadline(time.Now().Add(lingerTimeout))
	<-sent
	return nil
}
