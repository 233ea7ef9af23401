package nodewire

import (
	"context"
	"math"
	"net"
	"net/http"
	"sync"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// A node that control starts as its child talks over one inherited socket. The
// socket has no name, so holding it is the credential, and its end tells the
// node that control is gone.

const (
	// PrivateFD is the descriptor on which such a node inherits the socket.
	PrivateFD = 3
	// JudgeFD is a second socket, on which a node with an id calls control.
	JudgeFD = 4
)

// FatalPrefix begins the line with which a node says on stderr why it gave up.
const FatalPrefix = "glovebox-node: "

func plainHTTP2() *http.Protocols {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	return &protocols
}

// DialPrivate returns a client of the node at the other end of conn.
func DialPrivate(conn net.Conn) *Client { return NewClient(newSingleClient(conn), "http://node") }

// DialPrivateJudge returns the judge at the other end of conn.
func DialPrivateJudge(conn net.Conn) sandbox.Judge {
	return newJudgeClient(newSingleClient(conn), "http://control", nil)
}

// singleClient makes every call on the one connection that it returns.
type singleClient func() (*http.ClientConn, error)

func newSingleClient(conn net.Conn) singleClient {
	transport := &http.Transport{
		Protocols:          plainHTTP2(),
		DisableCompression: true,
		DialContext:        func(context.Context, string, string) (net.Conn, error) { return conn, nil },
	}
	// Not the transport's pool, which would dial again for calls made at once.
	return sync.OnceValues(func() (*http.ClientConn, error) {
		return transport.NewClientConn(context.Background(), "http", "peer:80")
	})
}

func (open singleClient) Do(request *http.Request) (*http.Response, error) {
	conn, err := open()
	if err != nil {
		request.Body.Close()
		return nil, err
	}
	return conn.RoundTrip(request)
}

// ServePrivate serves a node on conn, until the other end closes it or ctx ends.
// It then calls shutdown, and lets the calls that this ends deliver their results.
func ServePrivate(ctx context.Context, conn net.Conn, node sandbox.Node, shutdown func() error) error {
	return serveConn(ctx, conn, NewHandler(node), shutdown)
}

// ServePrivateJudge serves a judge on conn, until either end closes it.
func ServePrivateJudge(conn net.Conn, judge sandbox.Judge) {
	_ = serveConn(context.Background(), conn, judgeHandler(judge), func() error { return nil }) // It returns only shutdown's error.
}

func serveConn(ctx context.Context, conn net.Conn, handler http.Handler, shutdown func() error) error {
	// The server closes it too, but only if it got as far as accepting it.
	defer conn.Close()
	listener := &singleListener{conn: conn}
	listener.open, listener.close = context.WithCancel(context.Background())
	server := &http.Server{
		Handler: handler, Protocols: plainHTTP2(), HTTP2: separateWindows(),
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				listener.close()
			}
		},
	}
	// Admission is the node's business, and there is no second connection to turn to.
	server.HTTP2.MaxConcurrentStreams = math.MaxInt32
	return serveUntil(ctx, server, func() error {
		_ = server.Serve(listener) // It can only say that the listener closed.
		return nil
	}, shutdown)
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
