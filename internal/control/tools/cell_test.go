package tools

import (
	"io"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/control/jsonform"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

func displayed(text string) (sandbox.Display, bool) {
	return DisplayOf(sandbox.Event{Stream: sandbox.Displayed, Data: []byte(text)})
}

func TestDisplaysAsText(t *testing.T) {
	for event, want := range map[string]string{
		`{"text": "42", "html": "<b>42</b>"}`:       "42",
		`{"text": "<Markdown>", "markdown": "# a"}`: "# a",
		`{"text": "…", "table": {"columns": ["a\tb", "c"], "index": ["x"], "rows": [["1\n2", null], [9007199254740993, true]], "total_rows": 7, "total_columns": 2}}`: "" +
			"\ta\\tb\tc\nx\t1\\n2\tnull\n\t9007199254740993\ttrue\n[the first 2 of 7 rows, and 2 of 2 columns]",
	} {
		if display, _ := displayed(event); asText(display) != want {
			t.Errorf("%s reads as %q, want %q", event, asText(display), want)
		}
	}
}

// Whatever an interpreter sends, a reply can hold it, on one line.
func FuzzDisplays(f *testing.F) {
	const depth = 9999
	f.Add(`{"json": ` + strings.Repeat("[", depth) + strings.Repeat("]", depth) + `}`)
	f.Add("{\"json\": [1,\n2], \"table\": {\"rows\": [[{\n}], []]}}")
	f.Fuzz(func(t *testing.T, event string) {
		display, ok := displayed(event)
		if !ok {
			return
		}
		asText(display)
		if err := jsonform.Write(io.Discard, CellResult{Results: []sandbox.Display{display}}); err != nil {
			t.Fatal(err)
		}
		if text := string(encode(display)); strings.ContainsAny(text, "\r\n") {
			t.Errorf("it is written as %q", text)
		}
	})
}
