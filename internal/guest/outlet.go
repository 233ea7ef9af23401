package guest

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// After a short read the relay pauses, so that a program that writes a byte at
// a time costs a frame a millisecond and not a frame a byte.
const (
	shortReadBytes = 4 << 10
	coalescePause  = time.Millisecond
	// unpausedReads spares the first few lines of output the pause, and the first after each silence.
	unpausedReads = 16
)

// maxPipeBytes is the most that a process without privilege can make a pipe hold.
const maxPipeBytes = 1 << 20

// outlet relays what a program writes to one pipe, or to its terminal.
type outlet struct {
	file      *os.File
	raw       syscall.RawConn
	frameType guestwire.FrameType
	out       *guestwire.Stream
	// earlier are drained before each frame, so that none overtakes their output.
	earlier []*outlet
	// mayPass, if set, is asked before each frame.
	mayPass func() bool

	mu     sync.Mutex
	buffer *outletBuffer
}

type outletBuffer [guestwire.MaxOutputBytes]byte

// Without these the guest would collect garbage, and touch new pages, every few commands.
var outletBuffers = sync.Pool{New: func() any { return new(outletBuffer) }}

func newOutlet(file *os.File, frameType guestwire.FrameType, out *guestwire.Stream) (*outlet, error) {
	raw, err := file.SyscallConn()
	return &outlet{file: file, raw: raw, frameType: frameType, out: out, buffer: outletBuffers.Get().(*outletBuffer)}, err
}

// close follows the last relay and drain.
func (o *outlet) close() {
	o.file.Close()
	outletBuffers.Put(o.buffer)
}

// relay returns at the end of the output, or at the file's deadline.
func (o *outlet) relay() {
	for free, last := unpausedReads, time.Now(); ; free-- {
		var sent int
		var err error
		if o.raw.Read(func(fd uintptr) bool {
			sent, err = o.forward(int(fd))
			return sent > 0 || err != nil
		}) != nil || err != nil {
			return
		}
		now := time.Now()
		free, last = min(max(free, 0)+int(now.Sub(last)/(2*coalescePause)), unpausedReads), now
		if sent < shortReadBytes && free == 0 {
			time.Sleep(coalescePause)
			last = time.Now()
		}
	}
}

// drain relays what has been written so far. It doesn't chase a writer that keeps on.
func (o *outlet) drain() {
	_ = o.raw.Control(func(fd uintptr) { // A closed file holds nothing.
		for range maxPipeBytes/guestwire.MaxOutputBytes + 1 {
			if sent, err := o.forward(int(fd)); sent < guestwire.MaxOutputBytes || err != nil {
				return
			}
		}
	})
}

// forward sends what can be read without waiting, as one frame.
func (o *outlet) forward(fd int) (filled int, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for filled < len(o.buffer) && err == nil {
		var n int
		switch n, err = unix.Read(fd, o.buffer[filled:]); {
		case errors.Is(err, unix.EINTR):
			err = nil
		case n > 0:
			filled += n
		case err == nil:
			err = io.EOF
		}
	}
	if errors.Is(err, unix.EAGAIN) {
		err = nil
	}
	if filled == 0 {
		return 0, err
	}
	for _, other := range o.earlier {
		other.drain()
	}
	if o.mayPass != nil && !o.mayPass() {
		return filled, err
	}
	return filled, errors.Join(err, o.out.SendRaw(o.frameType, o.buffer[:filled]))
}
