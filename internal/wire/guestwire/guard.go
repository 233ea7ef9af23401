package guestwire

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"time"

	"golang.org/x/time/rate"
)

// The parts of a yamux frame header that the guard reads.
const (
	muxHeaderBytes = 12
	muxTypeData    = 0
	muxTypePing    = 2
	muxFlagOpen    = 1
	// muxWindowBytes is the most that a peer may send ahead on one stream.
	muxWindowBytes = 256 << 10
)

// An honest guest fills its frames when it has much to say, so it stays far
// below this rate.
const maxFramesPerSecond = 20_000

// guard checks the guest's frames before yamux sees them. yamux trusts its
// peer: it starts a goroutine for every ping, buffers for every stream that is
// opened, and parses as fast as frames arrive.
type guard struct {
	guest   *bufio.Reader
	limiter *rate.Limiter
	// remaining counts the bytes left of the frame that was last checked.
	remaining int
}

func newGuard(guest io.Reader) *guard {
	return &guard{guest: bufio.NewReader(guest), limiter: rate.NewLimiter(maxFramesPerSecond, maxFramesPerSecond/10)}
}

func (g *guard) Read(p []byte) (int, error) {
	if g.remaining == 0 {
		if err := g.checkNextFrame(); err != nil {
			return 0, err
		}
	}
	n, err := g.guest.Read(p[:min(len(p), g.remaining)])
	g.remaining -= n
	return n, err
}

func (g *guard) checkNextFrame() error {
	header, err := g.guest.Peek(muxHeaderBytes)
	if err != nil {
		return err
	}
	frameType, flags, length := header[1], binary.BigEndian.Uint16(header[2:]), binary.BigEndian.Uint32(header[8:])
	switch {
	case frameType == muxTypePing:
		return errors.New("the guest sent a ping")
	case flags&muxFlagOpen != 0:
		return errors.New("the guest opened a stream")
	case frameType == muxTypeData && length > muxWindowBytes:
		return errors.New("the guest overran its window")
	}
	time.Sleep(g.limiter.Reserve().Delay())
	g.remaining = muxHeaderBytes
	if frameType == muxTypeData {
		g.remaining += int(length)
	}
	return nil
}
