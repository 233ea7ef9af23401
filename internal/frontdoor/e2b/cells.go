package e2b

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"net/http"
	"slices"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/glovebox-sh/glovebox/internal/control/jsonform"
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// cellLines writes what a cell does, as one JSON object on each line. It sends nothing
// to keep the connection alive: the Python SDK's timeout is the time between two lines.
// A client that has left is no error here, as the call's context says so.
type cellLines struct {
	writer     http.ResponseWriter
	characters characters
}

func beginCellLines(w http.ResponseWriter) *cellLines {
	w.Header().Set("Content-Type", "application/x-ndjson")
	// Otherwise nginx holds the lines back.
	w.Header().Set("X-Accel-Buffering", "no")
	w.WriteHeader(http.StatusOK)
	_ = http.NewResponseController(w).Flush()
	return &cellLines{writer: w}
}

func (l *cellLines) write(line any) {
	var text bytes.Buffer
	if err := jsonform.Write(&text, line); err != nil {
		panic(err) // The types are ours, and what they hold of JSON has been parsed.
	}
	if _, err := l.writer.Write(escapeToASCII(text.Bytes())); err == nil {
		_ = http.NewResponseController(l.writer).Flush()
	}
}

// escapeToASCII rewrites JSON for the SDKs that decode each piece of a response by itself.
func escapeToASCII(text []byte) []byte {
	escaped := make([]byte, 0, len(text))
	for _, r := range string(text) {
		if r < utf8.RuneSelf {
			escaped = append(escaped, byte(r))
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return escaped
}

func (l *cellLines) pass(event sandbox.Event) {
	var display sandbox.Display
	switch {
	case event.Stream == sandbox.Stdout || event.Stream == sandbox.Stderr:
		l.writeText(event.Stream, l.characters.whole(event.Stream, event.Data))
	case event.Stream == sandbox.Displayed && json.Unmarshal(event.Data, &display) == nil:
		l.write(resultOf(display))
	}
}

func (l *cellLines) writeText(stream sandbox.Stream, data []byte) {
	if len(data) > 0 {
		l.write(map[string]any{"type": stream, "text": string(data), "timestamp": time.Now().UnixNano()})
	}
}

func (l *cellLines) end(result sandboxes.Result) {
	l.characters.flush(l.writeText)
	var outcome sandbox.CellOutcome
	if result.Cell != nil {
		outcome = *result.Cell
	}
	if outcome.Fresh {
		l.writeText(sandbox.Stderr, []byte("glovebox: the interpreter had died since the last cell, so this one began without its variables and imports\n"))
	}
	if outcome.Error == nil && result.KilledBy != "" {
		outcome.Error = &sandbox.CellError{Name: "CellKilled", Value: describeKill(result.KilledBy)}
	}
	if e := outcome.Error; e != nil {
		l.write(map[string]any{"type": "error", "name": e.Name, "value": e.Value, "traceback": e.Traceback})
	}
	if outcome.ExecutionCount > 0 {
		l.write(map[string]any{"type": "number_of_executions", "execution_count": outcome.ExecutionCount})
	}
	l.write(map[string]any{"type": "end_of_execution"})
}

// cellResult has only fields that the Python SDK knows, as that refuses any other.
type cellResult struct {
	Type       string         `json:"type"`
	Main       bool           `json:"is_main_result"`
	Text       string         `json:"text,omitempty"`
	HTML       string         `json:"html,omitempty"`
	Markdown   string         `json:"markdown,omitempty"`
	LaTeX      string         `json:"latex,omitempty"`
	SVG        string         `json:"svg,omitempty"`
	JavaScript string         `json:"javascript,omitempty"`
	PNG        []byte         `json:"png,omitempty"`
	JPEG       []byte         `json:"jpeg,omitempty"`
	PDF        []byte         `json:"pdf,omitempty"`
	JSON       jsontext.Value `json:"json,omitzero"`
	Data       jsontext.Value `json:"data,omitzero"`
}

func resultOf(d sandbox.Display) cellResult {
	return cellResult{
		Type: "result", Main: d.Main, Text: d.Text, HTML: d.HTML, Markdown: d.Markdown, LaTeX: d.LaTeX, SVG: d.SVG, JavaScript: d.JavaScript,
		PNG: d.PNG, JPEG: d.JPEG, PDF: d.PDF, JSON: d.JSON, Data: byColumn(d.Table),
	}
}

// byColumn writes a table as an object with each column's values, in order. It writes
// nothing for a part of one, which a program would take for the whole, or if two columns share a name.
func byColumn(table *sandbox.Table) jsontext.Value {
	if table == nil || table.TotalRows != int64(len(table.Rows)) || table.TotalColumns != int64(len(table.Columns)) ||
		slices.ContainsFunc(table.Rows, func(row []jsontext.Value) bool { return len(row) != len(table.Columns) }) {
		return nil
	}
	var text bytes.Buffer
	encoder := jsontext.NewEncoder(&text)
	_ = encoder.WriteToken(jsontext.BeginObject) // Neither brace can be refused.
	for i, name := range table.Columns {
		values := make([]jsontext.Value, len(table.Rows))
		for j, row := range table.Rows {
			values[j] = row[i]
		}
		if encoder.WriteToken(jsontext.String(name)) != nil || json.MarshalEncode(encoder, values) != nil {
			return nil
		}
	}
	_ = encoder.WriteToken(jsontext.EndObject)
	return text.Bytes()
}
