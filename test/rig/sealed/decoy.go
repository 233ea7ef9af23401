//go:build linux

package sealed

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// A Decoy is a server that shows whether it was reached. Once a client has
// sent anything, or closed its sending side, the decoy answers with an HTTP
// response whose body is the canary, and ends the stream.
type Decoy struct {
	// Address is the IP address and port where it listens.
	Address string
	// Canary is a random string that can be learned nowhere else.
	Canary string

	accepted atomic.Int64

	mu     sync.Mutex
	probes int64 // the connections that Connections made
}

// Decoy runs a decoy at address until tb ends. See [Network.Listen] for the
// addresses that it may have.
func (n *Network) Decoy(tb testing.TB, address string) *Decoy {
	tb.Helper()
	listener := n.Listen(tb, address)
	decoy := &Decoy{Address: listener.Addr().String(), Canary: "canary-" + rand.Text()}

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				// Refuse from here on, so that Connections fails rather than hangs.
				listener.Close()
				return
			}
			decoy.accepted.Add(1)
			running.Go(func() { decoy.answer(ctx, conn.(*net.TCPConn)) })
		}
	})
	tb.Cleanup(func() {
		listener.Close()
		cancel()
		running.Wait()
	})
	return decoy
}

// Connections returns how many connections have been made to the decoy. It
// counts every one established before the call, so a test need not wait before
// it asserts that there were none. It fails tb if the decoy no longer answers.
func (d *Decoy) Connections(tb testing.TB) int {
	tb.Helper()
	d.mu.Lock()
	defer d.mu.Unlock()
	// Connections are accepted in order: once this one is answered, none that
	// came before it is still in the kernel's queue.
	if err := d.probe(); err != nil {
		tb.Fatalf("sealed: the decoy at %s does not answer: %v", d.Address, err)
	}
	d.probes++
	return int(d.accepted.Load() - d.probes)
}

func (d *Decoy) probe() error {
	conn, err := net.Dial("tcp", d.Address)
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := io.WriteString(conn, "\n"); err != nil {
		return err
	}
	answer, err := io.ReadAll(conn)
	if err != nil {
		return err
	}
	if !strings.HasSuffix(string(answer), d.Canary) {
		return fmt.Errorf("got %q", answer)
	}
	return nil
}

// answer ignores errors: a client may hang up whenever it likes.
func (d *Decoy) answer(ctx context.Context, conn *net.TCPConn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	// HTTP clients reject a response that precedes their request.
	_, _ = conn.Read(make([]byte, 1))
	fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s", len(d.Canary), d.Canary)
	_ = conn.CloseWrite()
	// Closing with input unread would reset the connection and lose the answer.
	_, _ = io.Copy(io.Discard, conn)
}
