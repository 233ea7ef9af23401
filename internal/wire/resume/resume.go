// Package resume is a byte stream that outlasts the connections which carry it.
//
// Each end keeps what it has written until the other has read it. On a new
// connection each first says how much it has read, and the other goes on from
// there. A frame is that count in 64 bits, a length in 32, both big-endian, and
// that many bytes. Neither end believes the other: it holds at most a window in
// each direction.
package resume

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"sync"
)

const (
	// windowBytes is the most that an end may send beyond what the other has read.
	windowBytes = 1 << 20
	// reportBytes is how much an end reads before it says so in a frame of its own.
	reportBytes = 64 << 10
	frameBytes  = 32 << 10
	headerBytes = 12
)

// ErrViolation says that the other end broke the protocol, which closes the stream.
var ErrViolation = errors.New("the other end of the stream broke its protocol")

var errReplaced = errors.New("a newer connection carries the stream")

// Stream is one end. Read and Write wait while no connection carries it.
type Stream struct {
	mu      sync.Mutex
	changed sync.Cond
	closed  bool
	carrier *carrier

	// outbox begins at the offset delivered, and inbox at the offset read.
	outbox, inbox   bytes.Buffer
	delivered, read uint64
}

// carrier is the state of one connection.
type carrier struct {
	conn io.ReadWriteCloser
	// greeted is set once the other end has said where to go on from.
	greeted        bool
	sent, reported uint64
}

// New returns a stream that no connection carries yet.
func New() *Stream {
	s := &Stream{}
	s.changed.L = &s.mu
	return s
}

func (s *Stream) Read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.inbox.Len() == 0 && !s.closed {
		s.changed.Wait()
	}
	n, err := s.inbox.Read(p)
	s.read += uint64(n)
	s.changed.Broadcast()
	return n, err
}

func (s *Stream) Write(p []byte) (written int, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for written < len(p) {
		if s.closed {
			return written, io.ErrClosedPipe
		}
		if room := windowBytes - s.outbox.Len(); room > 0 {
			n, _ := s.outbox.Write(p[written:min(len(p), written+room)])
			written += n
			s.changed.Broadcast()
		} else {
			s.changed.Wait()
		}
	}
	return written, nil
}

// Close ends this end and its connection. To the other end that is one more drop.
func (s *Stream) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.replace(nil)
	return nil
}

// Closed reports whether this end has been closed.
func (s *Stream) Closed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closed
}

// replace is called with mu held.
func (s *Stream) replace(next *carrier) {
	if s.carrier != nil {
		s.carrier.conn.Close()
	}
	s.carrier = next
	s.changed.Broadcast()
}

// Carry runs the stream over conn, in place of any earlier connection. It returns
// when conn has failed or been replaced, and closes it. Closing conn must not
// block, and must end its reads and writes.
func (s *Stream) Carry(conn io.ReadWriteCloser) error {
	c := &carrier{conn: conn}
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return errors.Join(io.ErrClosedPipe, conn.Close())
	}
	s.replace(c)
	// It will come again.
	s.inbox.Reset()
	c.reported = s.read
	s.mu.Unlock()

	var sending sync.WaitGroup
	defer sending.Wait()
	sending.Go(func() {
		defer conn.Close()
		s.send(c)
	})
	err := s.receive(c)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.carrier == c {
		s.closed = errors.Is(err, ErrViolation)
		s.replace(nil)
	}
	return err
}

func (s *Stream) send(c *carrier) {
	for frame, ok := appendFrame(nil, c.reported, nil), true; ok; frame, ok = s.nextFrame(c, frame[:0]) {
		if _, err := c.conn.Write(frame); err != nil {
			return
		}
	}
}

// nextFrame waits until there is something to say, or c has been replaced.
func (s *Stream) nextFrame(c *carrier, buffer []byte) ([]byte, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ; s.carrier == c; s.changed.Wait() {
		if !c.greeted {
			continue
		}
		unsent := s.outbox.Bytes()[c.sent-s.delivered:]
		if data := unsent[:min(len(unsent), frameBytes)]; len(data) > 0 || s.read-c.reported >= reportBytes {
			c.sent, c.reported = c.sent+uint64(len(data)), s.read
			return appendFrame(buffer, s.read, data), true
		}
	}
	return nil, false
}

func appendFrame(to []byte, read uint64, data []byte) []byte {
	return append(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(to, read), uint32(len(data))), data...)
}

func (s *Stream) receive(c *carrier) error {
	var header [headerBytes]byte
	var data []byte
	for from := bufio.NewReader(c.conn); ; {
		if _, err := io.ReadFull(from, header[:]); err != nil {
			return err
		}
		size := binary.BigEndian.Uint32(header[8:])
		if size > frameBytes {
			return ErrViolation
		}
		data = slices.Grow(data[:0], int(size))[:size]
		if _, err := io.ReadFull(from, data); err != nil {
			return err
		}
		if err := s.accept(c, binary.BigEndian.Uint64(header[:]), data); err != nil {
			return err
		}
	}
}

func (s *Stream) accept(c *carrier, delivered uint64, data []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.carrier != c {
		return errReplaced
	}
	most := c.sent
	if !c.greeted {
		most = s.delivered + uint64(s.outbox.Len())
	}
	saysNothing := c.greeted && len(data) == 0 && delivered == s.delivered
	if delivered < s.delivered || delivered > most || s.inbox.Len()+len(data) > windowBytes || saysNothing {
		return ErrViolation
	}
	if !c.greeted {
		c.greeted, c.sent = true, delivered
	}
	s.outbox.Next(int(delivered - s.delivered))
	s.delivered = delivered
	s.inbox.Write(data)
	s.changed.Broadcast()
	return nil
}
