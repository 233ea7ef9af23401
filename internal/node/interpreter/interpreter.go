// Package interpreter is the node's side of the talk with the program that runs
// Python cells, which is in the package python.
//
// Each request is a line of JSON on the program's stdin, and each of its messages
// is one on its descriptor 3. A cell can write there too, so none is believed further
// than its own output would be.
package interpreter

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Request returns the line that has a cell run.
func Request(id string, count int64, code string, environment map[string]string) []byte {
	line, err := json.Marshal(struct {
		ID          string            `json:"id"`
		Count       int64             `json:"count"`
		Code        string            `json:"code"`
		Environment map[string]string `json:"env,omitempty"`
	}{id, count, code, environment}, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		panic(err) // Strings and a number always encode.
	}
	return append(line, '\n')
}

// MessageType says what a message is.
type MessageType string

// The types of message.
const (
	// Began says that an interrupt would now reach the cell.
	Began   MessageType = "began"
	Display MessageType = "display"
	Ended   MessageType = "ended"
	// TooLarge stands for a message that was over [MaxMessageBytes], and Malformed for one that was none.
	TooLarge  MessageType = "too_large"
	Malformed MessageType = "malformed"
)

// Message is one thing that an interpreter has said.
type Message struct {
	Type   MessageType
	CellID string
	// Display is a [sandbox.Display], in JSON that we wrote.
	Display []byte
	Error   *sandbox.CellError
}

// Caps on a message, and on its parts.
const (
	MaxMessageBytes = 32 << 20
	// maxTableBytes is apart, as a table takes many times its size once it is decoded.
	maxTableBytes     = 2 << 20
	maxNameBytes      = 256
	maxValueBytes     = 64 << 10
	maxTracebackBytes = 256 << 10
	// maxDepth leaves room for whatever holds a display, within the limits of JSON's common readers.
	maxDepth = 200
)

// Decoder turns an interpreter's bytes into messages.
type Decoder struct {
	line []byte
	// skipping is set until the end of a line that is too long.
	skipping bool
}

// Feed takes the next bytes, and passes on each message that they complete. One
// that is longer than limit is passed on as [TooLarge], without being held.
func (d *Decoder) Feed(data []byte, limit int64, handle func(Message)) {
	for len(data) > 0 {
		part, rest, complete := bytes.Cut(data, []byte("\n"))
		data = rest
		if !d.skipping && int64(len(d.line)+len(part)) > min(limit, MaxMessageBytes) {
			d.line, d.skipping = nil, true
			handle(Message{Type: TooLarge})
		} else if !d.skipping {
			d.line = append(d.line, part...)
		}
		if !complete {
			return
		}
		if !d.skipping {
			handle(decode(d.line))
		}
		d.line, d.skipping = nil, false
	}
}

func decode(line []byte) Message {
	var wire struct {
		Type    MessageType        `json:"type"`
		ID      string             `json:"id"`
		Display jsontext.Value     `json:"display"`
		Error   *sandbox.CellError `json:"error"`
	}
	err := json.Unmarshal(line, &wire)
	message := Message{Type: wire.Type, CellID: wire.ID}
	switch {
	case err != nil:
	case wire.Type == Began:
		return message
	case wire.Type == Ended:
		if e := wire.Error; e != nil {
			message.Error = &sandbox.CellError{Name: cut(e.Name, maxNameBytes), Value: cut(e.Value, maxValueBytes), Traceback: cut(e.Traceback, maxTracebackBytes)}
		}
		return message
	case wire.Type == Display:
		if message.Display, err = rewriteDisplay(wire.Display); err == nil {
			return message
		} else if errors.Is(err, errTooLarge) {
			return Message{Type: TooLarge}
		}
	}
	return Message{Type: Malformed}
}

var errTooLarge = errors.New("too large")

// rewriteDisplay keeps only the fields that a display has.
func rewriteDisplay(text jsontext.Value) ([]byte, error) {
	var large struct {
		Table jsontext.Value `json:"table"`
	}
	if err := json.Unmarshal(text, &large); err != nil {
		return nil, err
	}
	if len(large.Table) > maxTableBytes || tooDeep(text) {
		return nil, errTooLarge
	}
	var display sandbox.Display
	if err := json.Unmarshal(text, &display); err != nil {
		return nil, err
	}
	if table := display.Table; table != nil {
		for _, row := range table.Rows {
			if len(row) != len(table.Columns) || len(table.Index) != len(table.Rows) {
				return nil, errors.New("the table is not a rectangle")
			}
		}
	}
	return json.Marshal(display)
}

func tooDeep(text jsontext.Value) bool {
	for tokens := jsontext.NewDecoder(bytes.NewBuffer(text)); tokens.StackDepth() <= maxDepth; {
		if _, err := tokens.ReadToken(); err != nil {
			return false
		}
	}
	return true
}

// cut keeps the start and the end of a long text: a traceback's last lines say the most.
func cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	const marker = " […] "
	half := (limit - len(marker)) / 2
	return strings.ToValidUTF8(text[:half]+marker+text[len(text)-half:], "")
}
