package client

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
)

const eventStreamType = "text/event-stream"

var errEventTooLarge = errors.New("an event is too large")

// streamEvent is a server-sent event.
type streamEvent struct {
	// id is empty unless this very event has one.
	id, name string
	data     []byte
}

// eventReader parses server-sent events whose lines end in LF or CRLF.
type eventReader struct {
	lines *bufio.Reader
	// limit bounds the bytes of one event.
	limit int
}

// next returns the next whole event. The end of the stream is always unexpected,
// as callers stop at an event that says it is the last.
func (r eventReader) next() (event streamEvent, err error) {
	for hasData := false; ; {
		line, err := r.line(r.limit - len(event.data))
		if err != nil {
			return streamEvent{}, err
		}
		if len(line) == 0 && hasData {
			return event, nil
		} else if len(line) == 0 {
			event = streamEvent{}
		}
		field, value, _ := bytes.Cut(bytes.TrimPrefix(line, []byte("\uFEFF")), []byte(":"))
		switch value = bytes.TrimPrefix(value, []byte(" ")); string(field) {
		case "id":
			event.id = string(value)
		case "event":
			event.name = string(value)
		case "data":
			if hasData {
				value = append(append(event.data, '\n'), value...)
			}
			event.data, hasData = value, true
		}
	}
}

func (r eventReader) line(limit int) (line []byte, err error) {
	for {
		part, err := r.lines.ReadSlice('\n')
		if len(part) > limit-len(line) {
			return nil, errEventTooLarge
		}
		switch line = append(line, part...); {
		case err == nil:
			return bytes.TrimSuffix(line[:len(line)-1], []byte("\r")), nil
		case errors.Is(err, io.EOF):
			return nil, io.ErrUnexpectedEOF
		case !errors.Is(err, bufio.ErrBufferFull):
			return nil, err
		}
	}
}

// follow makes one attempt at a request that is answered with events. It returns
// the T in the last of them, and passes those before it to handle.
func follow[T any](ctx context.Context, c *Client, r request, handle func(streamEvent) error) (*T, error) {
	r.header.Set("Accept", eventStreamType)
	response, err := c.send(ctx, r)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if kind, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type")); kind != eventStreamType {
		return nil, c.foreign(fmt.Errorf("it is %.80q, and not events", kind))
	}
	for events := (eventReader{bufio.NewReader(response.Body), maxReplyBytes}); ; {
		switch event, err := events.next(); {
		case errors.Is(err, errEventTooLarge):
			return nil, c.foreign(err)
		case err != nil:
			return nil, c.explain(ctx, err, true)
		case event.name == "result":
			return decode[T](c, event.data)
		case event.name == "suspended":
			return nil, c.pending(event.data)
		case event.name == "error":
			return nil, parseError(event.data, "the server ended its reply with an error that can't be read; see its log")
		default:
			if err := handle(event); err != nil {
				return nil, err
			}
		}
	}
}
