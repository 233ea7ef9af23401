package resume

import (
	"bytes"
	"errors"
	"io"
	mathrand "math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
)

// flaky fails once so many bytes have been written, some of them lost on the way.
type flaky struct {
	net.Conn
	budget int
}

func (f *flaky) Write(p []byte) (int, error) {
	if f.budget -= len(p); f.budget < 0 {
		_, _ = f.Conn.Write(p[:len(p)+f.budget])
		f.Close()
		return 0, io.ErrClosedPipe
	}
	return f.Conn.Write(p)
}

func TestEveryByteArrivesOnceAcrossDrops(t *testing.T) {
	for seed := range uint64(8) {
		random := mathrand.New(mathrand.NewPCG(seed, 0))
		ends := [2]*Stream{New(), New()}
		var talking, carrying sync.WaitGroup
		for i, from := range ends {
			sent := make([]byte, 3*windowBytes+random.IntN(1000))
			_, _ = mathrand.NewChaCha8([32]byte{byte(seed), byte(i)}).Read(sent)
			talking.Go(func() { _, _ = from.Write(sent) })
			talking.Go(func() {
				got := make([]byte, len(sent))
				if _, err := io.ReadFull(ends[1-i], got); err != nil || !bytes.Equal(got, sent) {
					t.Errorf("seed %d: end %d read other bytes than were written (%v)", seed, 1-i, err)
				}
			})
		}
		var done atomic.Bool
		var drops int
		carrying.Go(func() {
			for ; !done.Load(); drops++ {
				left, right := net.Pipe()
				var both sync.WaitGroup
				for i, conn := range []net.Conn{left, right} {
					conn := &flaky{conn, random.IntN(400 << 10)}
					both.Go(func() { _ = ends[i].Carry(conn) })
				}
				both.Wait()
			}
		})
		talking.Wait()
		done.Store(true)
		ends[0].Close()
		ends[1].Close()
		if carrying.Wait(); drops < 5 {
			t.Errorf("seed %d: only %d connections were dropped", seed, drops)
		}
	}
}

func TestANewConnectionReplacesOneThatHangs(t *testing.T) {
	ours, theirs := New(), New()
	defer ours.Close()
	defer theirs.Close()
	hanging, far := net.Pipe()
	ended := make(chan error)
	go func() { ended <- ours.Carry(hanging) }()
	_, _ = far.Read(make([]byte, 1))
	_, _ = ours.Write([]byte("hello"))
	left, right := net.Pipe()
	go func() { _ = ours.Carry(left) }()
	go func() { _ = theirs.Carry(right) }()
	got := make([]byte, 5)
	if _, err := io.ReadFull(theirs, got); string(got) != "hello" || errors.Is(<-ended, ErrViolation) {
		t.Errorf("got %q, %v", got, err)
	}
}

func carryScript(script []byte) (*Stream, error) {
	s := New()
	_, _ = s.Write([]byte("0123456789"))
	return s, s.Carry(struct {
		io.Reader
		io.Writer
		io.Closer
	}{bytes.NewReader(script), io.Discard, io.NopCloser(nil)})
}

func TestAViolationClosesTheStream(t *testing.T) {
	greeting := appendFrame(nil, 4, nil)
	if _, err := carryScript(greeting); !errors.Is(err, io.EOF) {
		t.Fatalf("a sound greeting gave %v", err)
	}
	for name, script := range map[string][]byte{
		"reading what was never written": appendFrame(nil, 11, nil),
		"going back":                     appendFrame(slices.Clone(greeting), 3, []byte("x")),
		"an empty frame":                 slices.Repeat(greeting, 2),
		"a long frame":                   appendFrame(nil, 0, make([]byte, frameBytes+1)),
		"passing the window":             slices.Repeat(appendFrame(nil, 0, make([]byte, frameBytes)), windowBytes/frameBytes+1),
	} {
		s, err := carryScript(script)
		if _, writeErr := s.Write([]byte("x")); !errors.Is(err, ErrViolation) || writeErr == nil {
			t.Errorf("%s gave %v, and then a write gave %v", name, err, writeErr)
		}
	}
}

func FuzzCarry(f *testing.F) {
	f.Add(appendFrame(appendFrame(nil, 2, nil), 2, []byte("data")))
	f.Fuzz(func(t *testing.T, script []byte) {
		if s, _ := carryScript(script); s.inbox.Len() > len(script) || s.delivered > 10 {
			t.Errorf("it holds %d bytes, and takes %d for delivered", s.inbox.Len(), s.delivered)
		}
	})
}
