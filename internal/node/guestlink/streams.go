package guestlink

import "sync"

// maxStreams caps the streams that a guest has yet to close, besides its processes'
// own. The node buffers a window of data for each, even after closing its own end. It
// is above the proxy's cap on connections, so that the proxy can say why it refuses one.
const maxStreams = 160

// reservations counts the streams that processes hold for as long as they live.
type reservations struct {
	mu        sync.Mutex
	now, most int
}

func (r *reservations) add(streams int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.now += streams
	r.most = max(r.most, r.now)
}

// roomForConnection leaves some for the next command, as others may be slow to close.
func (l *Link) roomForConnection() bool {
	l.reserved.mu.Lock()
	defer l.reserved.mu.Unlock()
	return l.session.NumStreams() < maxStreams-8+l.reserved.now
}

// overrun reports whether there are more than an honest guest could have. Connections
// may have taken the room of processes that have since ended, and others have begun.
func (l *Link) overrun() bool {
	l.reserved.mu.Lock()
	defer l.reserved.mu.Unlock()
	return l.session.NumStreams() >= maxStreams+2*l.reserved.most
}
