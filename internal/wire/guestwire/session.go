package guestwire

import (
	"errors"
	"io"
	"time"

	"github.com/hashicorp/yamux"
)

// NodeSession starts the node's side of a session, which distrusts the guest.
func NodeSession(conn io.ReadWriteCloser) (*yamux.Session, error) {
	return yamux.Client(Duplex{Reader: newGuard(conn), Writer: &joiner{peer: conn}, Closers: []io.Closer{conn}}, sessionConfig())
}

// GuestSession starts the guest's side of a session.
func GuestSession(conn io.ReadWriteCloser) (*yamux.Session, error) {
	return yamux.Server(Duplex{Reader: conn, Writer: &joiner{peer: conn}, Closers: []io.Closer{conn}}, sessionConfig())
}

func sessionConfig() *yamux.Config {
	config := yamux.DefaultConfig()
	// An idle sandbox should wake nobody, and a guest can't fill the node's log.
	config.EnableKeepAlive = false
	config.LogOutput = io.Discard
	// A sandbox on a tight CPU quota is slow, not dead. The node keeps its own
	// deadlines, and closes the session when one passes.
	config.ConnectionWriteTimeout = time.Hour
	config.StreamOpenTimeout = 0
	// This timer would keep a stream's buffer alive long after its session.
	config.StreamCloseTimeout = 0
	return config
}

// Duplex joins two one-way pipes into one stream.
type Duplex struct {
	io.Reader
	io.Writer
	Closers []io.Closer
}

// Close closes all of the closers.
func (d Duplex) Close() error {
	var errs []error
	for _, closer := range d.Closers {
		errs = append(errs, closer.Close())
	}
	return errors.Join(errs...)
}
