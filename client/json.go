package client

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"
)

// record is part of each thing that the server describes.
type record struct {
	// text is a pointer, so that a record prints without it.
	text *[]byte
}

// JSON returns the object as the server sent it, with any fields that this package
// doesn't know. It is nil for a value that didn't come from a server.
func (r record) JSON() []byte {
	if r.text == nil {
		return nil
	}
	return bytes.Clone(*r.text)
}

func (r *record) keep(text []byte) { r.text = new(bytes.TrimSpace(text)) }

// decode reads a T. If the wire has a T in another shape, T has a method that reads it.
func decode[T any](c *Client, text []byte) (*T, error) {
	var (
		value T
		err   error
	)
	if reshaped, ok := any(&value).(interface{ read([]byte) error }); ok {
		err = reshaped.read(text)
	} else {
		err = unmarshal(text, &value)
	}
	if err != nil {
		return nil, c.foreign(err)
	}
	if keeper, ok := any(&value).(interface{ keep([]byte) }); ok {
		keeper.keep(text)
	}
	return &value, nil
}

// durations has a [time.Duration] written as text, such as 90s or 30d.
var durations = sync.OnceValue(func() json.Options {
	return json.JoinOptions(
		json.WithMarshalers(json.MarshalFunc(func(d time.Duration) ([]byte, error) { return json.Marshal(d.String()) })),
		json.WithUnmarshalers(json.UnmarshalFunc(func(quoted []byte, d *time.Duration) error {
			var text string
			err := json.Unmarshal(quoted, &text)
			if count, inDays := strings.CutSuffix(text, "d"); inDays {
				var days uint64
				days, err = strconv.ParseUint(count, 10, 16)
				*d = time.Duration(days) * 24 * time.Hour
			} else if text != "" {
				*d, err = time.ParseDuration(text)
			}
			return err
		})))
})

func unmarshal(text []byte, into any) error {
	return json.Unmarshal(text, into, durations(), jsontext.AllowInvalidUTF8(true))
}

// marshal refuses text that isn't UTF-8, as JSON could carry only something like it.
func marshal(value any) ([]byte, error) {
	// A repeat under an Idempotency-Key must have the same bytes.
	text, err := json.Marshal(value, durations(), json.Deterministic(true))
	if err != nil {
		return nil, fmt.Errorf("the request can't be written as JSON (%w); use UTF-8 for text, and send other bytes as a file or as stdin", err)
	}
	return text, nil
}

// exact returns the bytes behind a text. They are sent beside it only if it is lossy.
func exact(text string, data []byte) string {
	if len(data) > 0 {
		return string(data)
	}
	return text
}

// wholeSeconds rounds away from zero, so that a short time isn't taken for none.
func wholeSeconds(d time.Duration) int64 {
	seconds := int64(d / time.Second)
	switch rest := d % time.Second; {
	case rest > 0:
		seconds++
	case rest < 0:
		seconds--
	}
	return seconds
}
