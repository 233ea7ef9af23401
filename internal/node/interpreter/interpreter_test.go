package interpreter

import (
	"encoding/json/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

func feed(data string, piece int, limit int64) (messages []Message) {
	var d Decoder
	for part := range slices.Chunk([]byte(data), piece) {
		d.Feed(part, limit, func(m Message) { messages = append(messages, m) })
	}
	return messages
}

func display(body string) string { return `{"type":"display","id":"c","display":` + body + `}` }

var lines = map[string]Message{
	`{"type":"began","id":"c"}`:                                  {Type: Began, CellID: "c"},
	`{"type":"ended","id":"c"}`:                                  {Type: Ended, CellID: "c"},
	`{"type":"ended","id":"c","error":{"name":"E","value":"v"}}`: {Type: Ended, CellID: "c", Error: &sandbox.CellError{Name: "E", Value: "v"}},
	display(`{"main": true, "png": "AQI=", "type": "error"}`):    {Type: Display, CellID: "c", Display: []byte(`{"main":true,"png":"AQI="}`)},
	``:                            {Type: Malformed},
	`{"type":"too_large"}`:        {Type: Malformed},
	`{"type":"display","id":"c"}`: {Type: Malformed},
	display(`{"png":"?"}`):        {Type: Malformed},
	display(`{"text":"\ud800"}`):  {Type: Malformed},
	display(`{"table":{"columns":["a"],"index":[0],"rows":[[1,2]]}}`):               {Type: Malformed},
	display(`{"json":` + strings.Repeat("[", 300) + strings.Repeat("]", 300) + `}`): {Type: TooLarge},
	display(`{"text":"` + strings.Repeat("x", 1000) + `"}`):                         {Type: TooLarge},
}

func TestEachLineIsOneMessage(t *testing.T) {
	for line, want := range lines {
		for _, piece := range []int{1, 7, 5000} {
			if got := feed(line+"\n"+`{"type":"began"}`+"\n", piece, 1000); !reflect.DeepEqual(got, []Message{want, {Type: Began}}) {
				t.Errorf("%.100s in pieces of %d: got %+v", line, piece, got)
			}
		}
	}
}

func TestLargeParts(t *testing.T) {
	table := display(`{"table":{"columns":["` + strings.Repeat("x", maxTableBytes) + `"]}}`)
	failure := `{"type":"ended","error":{"traceback":"first` + strings.Repeat("表", maxTracebackBytes) + `last"}}`
	got := feed(table+"\n"+failure+"\n", 1<<16, 1<<30)
	traceback := got[1].Error.Traceback
	if got[0].Type != TooLarge || len(traceback) > maxTracebackBytes || !utf8.ValidString(traceback) ||
		!strings.HasPrefix(traceback, "first表") || !strings.HasSuffix(traceback, "表last") {
		t.Errorf("got %s, and a traceback of %d bytes", got[0].Type, len(traceback))
	}
}

func FuzzDecoder(f *testing.F) {
	for line := range lines {
		f.Add(line+"\n", uint8(3))
	}
	f.Fuzz(func(t *testing.T, data string, piece uint8) {
		whole := feed(data, len(data)+1, 500)
		if inPieces := feed(data, int(piece)+1, 500); !reflect.DeepEqual(whole, inPieces) {
			t.Errorf("whole: %+v; in pieces: %+v", whole, inPieces)
		}
		for _, message := range whole {
			if err := json.Unmarshal(message.Display, new(sandbox.Display)); (err == nil) != (message.Type == Display) {
				t.Errorf("%+v: %v", message, err)
			}
		}
	})
}
