package guestwire

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/hashicorp/yamux"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const muxTypeWindowUpdate = 1

func muxHeader(frameType byte, flags uint16, length uint32) []byte {
	header := binary.BigEndian.AppendUint16([]byte{0, frameType}, flags)
	return binary.BigEndian.AppendUint32(append(header, 0, 0, 0, 1), length)
}

func muxData(payload []byte) []byte {
	return append(muxHeader(muxTypeData, 0, uint32(len(payload))), payload...)
}

var (
	// A payload is not a header, and only data has a payload.
	honestMux = slices.Concat(muxData(muxHeader(muxTypePing, muxFlagOpen, 0)), muxHeader(muxTypeWindowUpdate, 2, 1<<30), muxData(nil))

	forbiddenMux = map[string][]byte{
		"ping":                 muxHeader(muxTypePing, 0, 0),
		"open by data":         muxHeader(muxTypeData, muxFlagOpen, 0),
		"open by update":       muxHeader(muxTypeWindowUpdate, muxFlagOpen|2, 0),
		"more than the window": muxHeader(muxTypeData, 0, muxWindowBytes+1),
	}
)

func TestGuard(t *testing.T) {
	honest := slices.Concat(honestMux, muxData(make([]byte, muxWindowBytes)))
	if err := iotest.TestReader(newGuard(iotest.HalfReader(bytes.NewReader(honest))), honest); err != nil {
		t.Error(err)
	}
	for name, frame := range forbiddenMux {
		guard := newGuard(bytes.NewReader(slices.Concat(honest, frame, honest)))
		if passed, err := io.ReadAll(guard); err == nil || !bytes.Equal(passed, honest) {
			t.Errorf("%s: passed %d bytes, then %v; want %d, then an error", name, len(passed), err, len(honest))
		}
		if n, err := guard.Read(make([]byte, 1)); n != 0 || err == nil {
			t.Errorf("%s: passed at the second attempt", name)
		}
	}
}

func TestGuardPacesAFlood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		flood := bytes.Repeat(muxHeader(muxTypeWindowUpdate, 0, 0), maxFramesPerSecond*11/10)
		if _, err := io.Copy(io.Discard, newGuard(bytes.NewReader(flood))); err != nil {
			t.Fatal(err)
		}
		if took := time.Since(began).Round(10 * time.Millisecond); took != time.Second {
			t.Errorf("a burst and a second's worth of frames took %s of simulated time", took)
		}
	})
}

// This ties the guard's constants to what yamux really sends.
func TestNodeSessionEndsAtAForbiddenFrame(t *testing.T) {
	for name, misbehave := range map[string]func(*yamux.Session){
		"ping": func(guest *yamux.Session) { _, _ = guest.Ping() },
		"open": func(guest *yamux.Session) { _, _ = guest.OpenStream() },
	} {
		nodeEnd, guestEnd := net.Pipe()
		node, guest := must(NodeSession(nodeEnd)), must(GuestSession(guestEnd))
		misbehave(guest)
		if _, err := node.AcceptStream(); err == nil || !node.IsClosed() {
			t.Errorf("%s: the session goes on", name)
		}
		guest.Close()
		node.Close()
	}
}

// FuzzGuard checks that the guard alters nothing, and passes no forbidden header.
func FuzzGuard(f *testing.F) {
	f.Add(honestMux)
	for _, frame := range forbiddenMux {
		f.Add(slices.Concat(honestMux, frame))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		passed, _ := io.ReadAll(newGuard(iotest.OneByteReader(bytes.NewReader(input))))
		if !bytes.HasPrefix(input, passed) {
			t.Fatalf("passed %x", passed)
		}
		for len(passed) >= muxHeaderBytes {
			header, payload := passed[:muxHeaderBytes], 0
			if header[1] == muxTypeData {
				payload = int(binary.BigEndian.Uint32(header[8:]))
			}
			if header[1] == muxTypePing || header[3]&muxFlagOpen != 0 || payload > muxWindowBytes {
				t.Fatalf("passed the header %x", header)
			}
			passed = passed[min(len(passed), muxHeaderBytes+payload):]
		}
	})
}
