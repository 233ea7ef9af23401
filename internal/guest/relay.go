package guest

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"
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
	config := net.ListenConfig{KeepAlive: -1}
	listener, err := config.Listen(context.Background(), "tcp4", guestwire.RelayAddress)
	if errors.Is(err, syscall.EADDRINUSE) {
		listener, err = config.Listen(context.Background(), "tcp4", "127.0.0.1:0")
	}
	if err != nil {
		return nil, err
	}
	r := &networkRelay{listener: listener}
	r.granted, r.revoke = context.WithCancel(context.Background())
	return r, nil
}

// advertise sets the variables that send ordinary tools to the relay.
func (r *networkRelay) advertise(environment []string) []string {
	proxy := "http://" + r.listener.Addr().String()
	// Not [::1] too, on which Python's httpx fails.
	const loopback = "localhost,.localhost,127.0.0.1,127.0.0.0/8,::1,0.0.0.0,sandbox"
	// curl reads http_proxy only in lower case, and other tools only in upper.
	ours := []string{
		"HTTP_PROXY=" + proxy, "HTTPS_PROXY=" + proxy, "NO_PROXY=" + loopback,
		"http_proxy=" + proxy, "https_proxy=" + proxy, "no_proxy=" + loopback,
		"NODE_USE_ENV_PROXY=1",
	}
	return append(slices.DeleteFunc(environment, func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.ContainsFunc(ours, func(our string) bool { return strings.HasPrefix(our, name+"=") })
	}), ours...)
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
