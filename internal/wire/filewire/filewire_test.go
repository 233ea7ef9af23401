package filewire

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestTheLargestMessagesFit(t *testing.T) {
	long := strings.Repeat("\xff", 4095)
	entry := Entry{Name: long, Target: long, Owner: long[:255], Group: long[:255], Inode: 1 << 63, Seconds: -1}
	for _, sent := range []Message{{Data: make([]byte, MaxData), Done: true}, {Entries: slices.Repeat([]Entry{entry}, MaxEntries)}} {
		if got, err := Receive(bytes.NewReader(sent.Encode())); err != nil || !reflect.DeepEqual(got, sent) {
			t.Errorf("a message of %d bytes came back changed (%v)", len(sent.Encode()), err)
		}
	}
}

func TestRefusals(t *testing.T) {
	for name, data := range map[string][]byte{
		"too much data":    Message{Data: make([]byte, MaxData+1)}.Encode(),
		"too many entries": Message{Entries: make([]Entry, MaxEntries+1)}.Encode(),
		"a huge length":    {0xff, 0xff, 0xff, 0xff},
		"no CBOR":          {0, 0, 0, 1, 0xff},
	} {
		if _, err := Receive(bytes.NewReader(data)); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func FuzzReceive(f *testing.F) {
	f.Add(Message{Data: []byte("a"), Entries: []Entry{{Name: "b"}}, Done: true, Failure: Failed}.Encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		message, err := Receive(bytes.NewReader(data))
		if err != nil {
			return
		}
		again, err := Receive(bytes.NewReader(message.Encode()))
		if err != nil || len(message.Entries) > MaxEntries || !bytes.Equal(again.Encode(), message.Encode()) {
			t.Errorf("%+v came back as %+v (%v)", message, again, err)
		}
	})
}
