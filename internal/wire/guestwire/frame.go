package guestwire

import (
	"encoding/binary"
	"fmt"
	"io"
	"sync"

	"github.com/fxamacker/cbor/v2"
)

// FrameType says what a frame's payload is.
type FrameType byte

// The frame types. Accepted, Kill, Stdin, Connection, BridgeConnection and
// HalfClose carry an [Identity].
const (
	FrameHello FrameType = iota + 1
	FrameRequest
	FrameAccepted
	FrameStdin
	FrameStdout
	FrameStderr
	FrameKill
	FrameResult
	FrameRefusal
	FrameConnection
	FrameSent
	FrameHalfClose
	FrameRefresh
	FrameBridgeConnection
	FrameBoot
	// FrameAttach holds the argument of [RequestFlag].
	FrameAttach
	FrameStarted
	FrameChannel
	// FrameExited holds a [Result], of a program that has left children running.
	FrameExited
	FrameSignal
	// FrameResize holds a [TerminalSize].
	FrameResize
	// FrameUsage holds a [Usage], which is empty from the node.
	FrameUsage
)

const (
	// MaxOutputBytes caps the payload of every frame but a request, and so all
	// that a guest sends.
	MaxOutputBytes = 64 << 10

	maxRequestBytes = 2 << 20
	headerBytes     = 5
)

var (
	encoder = must(cbor.CoreDetEncOptions().EncMode())
	decoder = must(cbor.DecOptions{
		DupMapKey:         cbor.DupMapKeyEnforcedAPF,
		IndefLength:       cbor.IndefLengthForbidden,
		TagsMd:            cbor.TagsForbidden,
		MaxNestedLevels:   8,
		MaxArrayElements:  512 << 10,
		ExtraReturnErrors: cbor.ExtraDecErrorUnknownField,
		FieldNameMatching: cbor.FieldNameMatchingCaseSensitive,
		// Arguments and variables are bytes on Linux, not text.
		UTF8: cbor.UTF8DecodeInvalid,
	}.DecMode())
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Frame is one unit of a stream.
type Frame struct {
	Type    FrameType
	Payload []byte
}

// Decode reads the frame into message, if the frame has the wanted type. A
// refusal comes back as an error.
func (f Frame) Decode(want FrameType, message any) error {
	if f.Type == FrameRefusal && want != FrameRefusal {
		var refusal Refusal
		if err := f.Decode(FrameRefusal, &refusal); err != nil {
			return err
		}
		return fmt.Errorf("the guest refused: %.300q", refusal.Reason)
	}
	if f.Type != want {
		return fmt.Errorf("got a frame of type %d, want %d", f.Type, want)
	}
	if err := decoder.Unmarshal(f.Payload, message); err != nil {
		return fmt.Errorf("malformed frame of type %d: %.200s", f.Type, err.Error())
	}
	return nil
}

func (t FrameType) checkSize(size int64) error {
	limit := int64(MaxOutputBytes)
	if t == FrameRequest {
		limit = maxRequestBytes
	}
	if t < FrameHello || t > FrameUsage || size < 1 || size > limit {
		return fmt.Errorf("a frame of type %d and %d bytes is outside the protocol", t, size)
	}
	return nil
}

// Stream reads and writes frames. Any number of goroutines may send, and one
// may receive.
type Stream struct {
	conn    io.ReadWriter
	sending sync.Mutex
}

// NewStream frames conn. It never reads ahead, so raw bytes may follow a frame.
func NewStream(conn io.ReadWriter) *Stream {
	return &Stream{conn: conn}
}

// Send writes message as a frame.
func (s *Stream) Send(frameType FrameType, message any) error {
	payload, err := encoder.Marshal(message)
	if err != nil {
		return err
	}
	return s.SendRaw(frameType, payload)
}

// SendRaw writes payload as a frame.
func (s *Stream) SendRaw(frameType FrameType, payload []byte) error {
	if err := frameType.checkSize(int64(len(payload))); err != nil {
		return err
	}
	frame := append(make([]byte, 0, headerBytes+len(payload)), byte(frameType))
	frame = binary.BigEndian.AppendUint32(frame, uint32(len(payload)))
	s.sending.Lock()
	defer s.sending.Unlock()
	_, err := s.conn.Write(append(frame, payload...))
	return err
}

// Receive reads the next frame.
func (s *Stream) Receive() (Frame, error) {
	var header [headerBytes]byte
	if _, err := io.ReadFull(s.conn, header[:]); err != nil {
		return Frame{}, err
	}
	frameType, size := FrameType(header[0]), binary.BigEndian.Uint32(header[1:])
	if err := frameType.checkSize(int64(size)); err != nil {
		return Frame{}, err
	}
	frame := Frame{Type: frameType, Payload: make([]byte, size)}
	if _, err := io.ReadFull(s.conn, frame.Payload); err != nil {
		return Frame{}, err
	}
	return frame, nil
}

// Expect reads the next frame, which must have the wanted type, into message.
func (s *Stream) Expect(want FrameType, message any) error {
	frame, err := s.Receive()
	if err != nil {
		return err
	}
	return frame.Decode(want, message)
}
