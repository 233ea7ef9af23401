package guestwire

import (
	"bytes"
	"encoding/binary"
	"io"
	"reflect"
	"strings"
	"testing"
)

func rawFrame(frameType FrameType, payload string) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{byte(frameType)}, uint32(len(payload))), payload...)
}

func TestRoundTrip(t *testing.T) {
	sent := Request{
		Identity: Identity{SandboxID: "s", OperationID: "o", BundleDigest: "d"},
		Bundle:   Bundle{MemoryBytes: 1, PIDsMax: 2, Syscalls: []string{"read"}, ExpiresAt: 3},
		Argv:     []string{"cat", "caf\xe9", ""}, Environment: []string{"A=\xff"}, Directory: "/workspace/\x80", Stdin: true,
	}
	var wire bytes.Buffer
	stream := NewStream(&wire)
	if err := stream.Send(FrameRequest, sent); err != nil {
		t.Fatal(err)
	}
	wire.WriteString("raw input")
	var got Request
	if err := stream.Expect(FrameRequest, &got); err != nil || !reflect.DeepEqual(got, sent) {
		t.Errorf("got %+v, %v", got, err)
	}
	if wire.String() != "raw input" {
		t.Errorf("what followed the frame is now %q", wire.String())
	}
}

func TestFrameLimits(t *testing.T) {
	for _, test := range []struct {
		frameType FrameType
		size      int
		allowed   bool
	}{
		{FrameStdout, 0, false},
		{FrameStdout, 1, true},
		{FrameStdout, 64 << 10, true},
		{FrameStdout, 64<<10 + 1, false},
		{FrameResult, 64<<10 + 1, false},
		{FrameRequest, 2 << 20, true},
		{FrameRequest, 2<<20 + 1, false},
		{FrameHello - 1, 1, false},
		{FrameUsage + 1, 1, false},
	} {
		var sent bytes.Buffer
		sendErr := NewStream(&sent).SendRaw(test.frameType, make([]byte, test.size))
		wire := bytes.NewBuffer(rawFrame(test.frameType, string(make([]byte, test.size))))
		_, receiveErr := NewStream(wire).Receive()
		if (sendErr == nil) != test.allowed || (receiveErr == nil) != test.allowed {
			t.Errorf("%+v: sending gave %v, and receiving %v", test, sendErr, receiveErr)
		}
		if !test.allowed && (sent.Len() != 0 || wire.Len() != test.size) {
			t.Errorf("%+v: the payload of a refused frame was sent or read", test)
		}
	}
}

var malformedResults = map[string]string{
	"not CBOR":           "\xff",
	"trailing bytes":     "\xa0\x00",
	"unknown field":      "\xa1\x61x\x00",
	"field in capitals":  "\xa1\x69EXIT_CODE\x00",
	"duplicate field":    "\xa2\x69exit_code\x00\x69exit_code\x01",
	"exit code of 256":   "\xa1\x69exit_code\x19\x01\x00",
	"negative exit code": "\xa1\x69exit_code\x20",
	"indefinite length":  "\xbf\xff",
	"tag":                "\xc6\xa0",
	"length of 2^64-1":   "\xa1\x66breach\x7b\xff\xff\xff\xff\xff\xff\xff\xff",
	"long unknown field": "\xa1\x79\x10\x00" + strings.Repeat("x", 4096) + "\x00",
}

func TestDecodeIsStrict(t *testing.T) {
	if err := (Frame{FrameResult, []byte("\xa1\x69exit_code\x01")}).Decode(FrameResult, new(Result)); err != nil {
		t.Fatal(err)
	}
	for name, payload := range malformedResults {
		// The error goes to the node's log, so the guest must not choose its length.
		if err := (Frame{FrameResult, []byte(payload)}).Decode(FrameResult, new(Result)); err == nil || len(err.Error()) > 300 {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if err := (Frame{FrameAccepted, []byte("\xa0")}).Decode(FrameResult, new(Result)); err == nil {
		t.Error("a frame of another type was decoded")
	}
}

func TestRefusalIsAShortQuotedError(t *testing.T) {
	stream := NewStream(new(bytes.Buffer))
	if err := stream.Send(FrameRefusal, Refusal{Reason: "no\n" + strings.Repeat("x", 50_000)}); err != nil {
		t.Fatal(err)
	}
	if err := stream.Expect(FrameResult, new(Result)); err == nil || !strings.Contains(err.Error(), `"no\nx`) || len(err.Error()) > 400 {
		t.Errorf("got %.500v", err)
	}
}

// FuzzFrames checks that the frames received are exactly a prefix of the input,
// and that a result which decodes means one thing.
func FuzzFrames(f *testing.F) {
	f.Add(append(rawFrame(FrameStdout, "hi"), rawFrame(FrameResult, "\xa1\x69exit_code\x01")...))
	f.Add(rawFrame(FrameStderr, "cut short")[:8])
	f.Add([]byte{byte(FrameRequest), 0xff, 0xff, 0xff, 0xff})
	for _, payload := range malformedResults {
		f.Add(rawFrame(FrameResult, payload))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		var echoed bytes.Buffer
		in, echo := NewStream(Duplex{Reader: bytes.NewReader(input), Writer: io.Discard}), NewStream(&echoed)
		for {
			frame, err := in.Receive()
			if err != nil {
				break
			}
			if err := echo.SendRaw(frame.Type, frame.Payload); err != nil {
				t.Fatal(err)
			}
			var result, again Result
			if frame.Decode(FrameResult, &result) == nil {
				if err := decoder.Unmarshal(must(encoder.Marshal(result)), &again); err != nil || again != result {
					t.Fatalf("%+v came back as %+v, %v", result, again, err)
				}
			}
		}
		if !bytes.HasPrefix(input, echoed.Bytes()) {
			t.Fatalf("received %x", echoed.Bytes())
		}
	})
}
