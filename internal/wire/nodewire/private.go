package nodewire

import (
	"context"
	"math"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// A node that control starts as its child talks over one inherited socket. The
// socket has no name, so holding it is the credential, and its end tells the
// node that control is gone.

// PrivateFD is the descriptor on which such a node inherits the socket.
const PrivateFD = 3

// Settings are that node's arguments, which joined together are JSON. They hold no secret.
type Settings struct {
	Mechanism  sandbox.Mechanism  `json:"mechanism"`
	DataDir    string             `json:"data_dir"`
	Ceilings   sandbox.Limits     `json:"ceilings"`
	Capacity   sandbox.Capacity   `json:"capacity"`
	Production sandbox.Production `json:"production"`
	Egress     Egress             `json:"egress"`
}

// Egress is the operator's part of what sandboxes may reach.
type Egress struct {
	Listed          egress.Policy  `json:"listed"`
	DeniedAddresses []netip.Prefix `json:"denied_addresses"`
	ParentProxy     string         `json:"parent_proxy"`
}

// Options returns the options of an evaluator on that node.
func (e Egress) Options() egress.Options {
	return egress.Options{DeniedAddresses: e.DeniedAddresses, ParentProxy: e.ParentProxy}
}

// FatalPrefix begins the line with which a node says on stderr why it gave up.
const FatalPrefix = "glovebox-node: "

func plainHTTP2() *http.Protocols {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	return &protocols
}

// DialPrivate returns a client of the node at the other end of conn.
func DialPrivate(conn net.Conn) *Client {
	transport := &http.Transport{
		Protocols:          plainHTTP2(),
		DisableCompression: true,
		DialContext:        func(context.Context, string, string) (net.Conn, error) { return conn, nil },
	}
	// Not the transport's pool, which would dial again for calls made at once.
	return NewClient(singleClient(sync.OnceValues(func() (*http.ClientConn, error) {
		return transport.NewClientConn(context.Background(), "http", "node:80")
	})), "http://node")
}

// singleClient makes every call on the one connection that it returns.
type singleClient func() (*http.ClientConn, error)

func (open singleClient) Do(request *http.Request) (*http.Response, error) {
	conn, err := open()
	if err != nil {
		request.Body.Close()
		return nil, err
	}
	return conn.RoundTrip(request)
}

// farewellTimeout is how long the last results get to reach control.
const farewellTimeout = 5 * time.Second

// streamWindowBytes is the most that control may send ahead on one call.
const streamWindowBytes = 1 << 20

// ServePrivate serves a node on conn, until the other end closes it or ctx ends.
// It then calls shutdown, and lets the calls that this ends deliver their results.
func ServePrivate(ctx context.Context, conn net.Conn, node sandbox.Node, shutdown func() error) error {
	// The server closes it too, but only if it got as far as accepting it.
	defer conn.Close()
	listener := &singleListener{conn: conn}
	listener.open, listener.close = context.WithCancel(context.Background())
	server := &http.Server{
		Handler:   NewHandler(node),
		Protocols: plainHTTP2(),
		HTTP2: &http.HTTP2Config{
			// Admission is the node's business, and there is no second connection to turn to.
			MaxConcurrentStreams: math.MaxInt32,
			// By default one stalled upload takes the whole connection's window,
			// and not even a cancellation gets past it.
			MaxReceiveBufferPerStream:     streamWindowBytes,
			MaxReceiveBufferPerConnection: 1024 * streamWindowBytes,
		},
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				listener.close()
			}
		},
	}
	var serving sync.WaitGroup
	defer serving.Wait()
	defer server.Close()
	serving.Go(func() { _ = server.Serve(listener) }) // It can only say that the listener closed.
	select {
	case <-listener.open.Done():
		return shutdown()
	case <-ctx.Done():
		err := shutdown()
		farewell, cancel := context.WithTimeout(context.Background(), farewellTimeout)
		defer cancel()
		_ = server.Shutdown(farewell) // A caller that won't read has lost its result.
		return err
	}
}

// singleListener accepts a connection that already exists.
type singleListener struct {
	conn     net.Conn
	accepted bool
	open     context.Context
	close    context.CancelFunc
}

func (l *singleListener) Accept() (net.Conn, error) {
	if !l.accepted {
		l.accepted = true
		return l.conn, nil
	}
	<-l.open.Done()
	return nil, net.ErrClosed
}

func (l *singleListener) Close() error {
	l.close()
	return nil
}

func (l *singleListener) Addr() net.Addr { return l.conn.LocalAddr() }
