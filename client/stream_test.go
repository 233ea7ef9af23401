package client

import (
	"bufio"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
)

func parseAll(text string, buffer, limit int) (events []streamEvent, err error) {
	for reader := (eventReader{bufio.NewReaderSize(strings.NewReader(text), buffer), limit}); ; {
		event, err := reader.next()
		if err != nil {
			return events, err
		}
		events = append(events, event)
	}
}

func TestAnEventHasALimit(t *testing.T) {
	for _, text := range []string{"data: " + strings.Repeat("x", 100), strings.Repeat("data: x\n", 100), strings.Repeat("data\n", 100)} {
		if _, err := parseAll(text, 16, 64); !errors.Is(err, errEventTooLarge) {
			t.Errorf("%.20q gave %v", text, err)
		}
	}
}

// FuzzEvents checks that how a stream is buffered changes nothing, that a cut loses
// only whole events, and that any text comes through as an event's data.
func FuzzEvents(f *testing.F) {
	f.Add("id: 1\nevent: stdout\ndata: {\"text\":\"a longer line\"}\n\n:\n\ndata\ndata:  b\n\n", uint(40))
	f.Add("\uFEFFevent: x\r\n\r\ndata: a\r\n\r\n", uint(23))
	f.Fuzz(func(t *testing.T, text string, cut uint) {
		whole, err := parseAll(text, 4096, maxReplyBytes)
		if !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Fatalf("the stream ended with %v", err)
		}
		part, _ := parseAll(text[:cut%uint(len(text)+1)], 16, maxReplyBytes)
		if len(part) > len(whole) || len(part) > 0 && !reflect.DeepEqual(part, whole[:len(part)]) {
			t.Fatalf("a part has %q, and the whole %q", part, whole)
		}
		sent, _ := parseAll("data: "+strings.ReplaceAll(text, "\n", "\r\ndata: ")+"\r\n\r\n", 16, maxReplyBytes)
		if len(sent) != 1 || string(sent[0].data) != text {
			t.Fatalf("%q came as %q", text, sent)
		}
	})
}
