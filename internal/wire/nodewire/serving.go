package nodewire

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"
)

// farewellTimeout is how long the last results get to reach control.
const farewellTimeout = 5 * time.Second

const (
	// streamWindowBytes is the most that a peer may send ahead on one call.
	streamWindowBytes = 1 << 20
	// windowsPerConnection is how many calls must stall to hold up the rest.
	windowsPerConnection = 1024
)

// separateWindows replaces the defaults, under which one stalled upload takes the
// whole connection's window, and not even a cancellation gets past it.
func separateWindows() *http.HTTP2Config {
	return &http.HTTP2Config{
		MaxReceiveBufferPerStream:     streamWindowBytes,
		MaxReceiveBufferPerConnection: windowsPerConnection * streamWindowBytes,
	}
}

// serveUntil runs a server until accept, which is one of its Serve methods,
// returns or ctx ends. It then calls shutdown, and lets the calls that this ends
// deliver their results.
func serveUntil(ctx context.Context, server *http.Server, accept, shutdown func() error) error {
	var serving sync.WaitGroup
	defer serving.Wait()
	defer server.Close()
	stopped := make(chan error, 1)
	serving.Go(func() { stopped <- accept() })
	select {
	case err := <-stopped:
		return errors.Join(err, shutdown())
	case <-ctx.Done():
		err := shutdown()
		farewell, cancel := context.WithTimeout(context.Background(), farewellTimeout)
		defer cancel()
		_ = server.Shutdown(farewell) // A caller that won't read has lost its result.
		return err
	}
}
