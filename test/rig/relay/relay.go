// Package relay stands between two programs on loopback, so that a test can cut them apart.
package relay

import (
	"context"
	"io"
	"net"
	"sync"
	"testing"
)

// Relay passes TCP connections on to one address.
type Relay struct {
	// Address is where it listens.
	Address string

	mu sync.Mutex
	// whole ends when the relay is cut.
	whole context.Context
	cut   context.CancelFunc
}

// Start starts a relay to an address, until the test ends.
func Start(tb testing.TB, to string) *Relay {
	tb.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	return From(tb, listener, "tcp", to)
}

// From is [Start] for any listener, and an address of any network.
func From(tb testing.TB, listener net.Listener, network, to string) *Relay {
	r := &Relay{Address: listener.Addr().String()}
	r.whole, r.cut = context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() {
		for caller, err := listener.Accept(); err == nil; caller, err = listener.Accept() {
			serving.Go(func() { r.pass(caller, network, to) })
		}
	})
	tb.Cleanup(func() {
		listener.Close()
		r.Cut()
		serving.Wait()
	})
	return r
}

func (r *Relay) pass(caller net.Conn, network, to string) {
	defer caller.Close()
	r.mu.Lock()
	ctx, hangUp := context.WithCancel(r.whole)
	r.mu.Unlock()
	defer hangUp()
	callee, err := new(net.Dialer).DialContext(ctx, network, to)
	if err != nil {
		return
	}
	defer callee.Close()
	copyAll := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // However it ends, so does the connection.
		hangUp()
	}
	go copyAll(caller, callee)
	go copyAll(callee, caller)
	<-ctx.Done()
}

// Cut closes every connection, and each new one until [Relay.Mend].
func (r *Relay) Cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cut()
}

// Mend undoes [Relay.Cut].
func (r *Relay) Mend() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.whole.Err() != nil {
		r.whole, r.cut = context.WithCancel(context.Background())
	}
}
