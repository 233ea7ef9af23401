package bridge

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/glovebox-sh/glovebox/internal/sandbox/calls"
)

const testToken = "SECRET"

func with(fields string) string { return `{"token":"SECRET","call":"a"` + fields + `}` }

func nested(depth int) string {
	return with(`,"arguments":{"a":` + strings.Repeat("[", depth-2) + strings.Repeat("]", depth-2) + "}")
}

var goodRequests = map[string]string{
	with(``):                                      `-1 a {}`,
	with(`,"ordinal":null,"arguments":null`):      `-1 a {}`,
	with(`,"ordinal": 0 `):                        `0 a {}`,
	with(`,"ordinal":1000000`):                    `1000000 a {}`,
	`{ "call":"A-z_0.9", "token":"\u0053ECRET" }`: `-1 A-z_0.9 {}`,
	with(`,"arguments": { "b": "\u00e9<", "a": [12345678901234567890123, 1.0] }`): `-1 a {"a":[12345678901234567890123,1.0],"b":"é<"}`,
}

// badRequests lists requests by what their refusals must say.
var badRequests = map[string][]string{
	"not a JSON object":       {``, `[]`, `null`, `"a"`, `GET / HTTP/1.1`, "\x00"},
	"not strict JSON":         {`{`, with(`,`), with(``) + with(``), with(`,"arguments":{"a":NaN}`), `{'call':'a'}`},
	"duplicate":               {with(`,"call":"b"`), with(`,"arguments":{"a":1,"\u0061":2}`)},
	"invalid UTF-8":           {with(",\"arguments\":{\"a\":\"\xff\"}")},
	"surrogate":               {with(`,"arguments":{"a":"\udcff"}`)},
	"nested over 32":          {nested(33), nested(30_000)},
	`unknown field \"args\"`:  {with(`,"args":{}`)},
	`unknown field \"Call\"`:  {with(`,"Call":"b"`)},
	"from 0 to 1000000":       {with(`,"ordinal":-1`), with(`,"ordinal":1000001`), with(`,"ordinal":1.5`), with(`,"ordinal":"1"`), with(`,"ordinal":1e99`), with(`,"ordinal":18446744073709551617`)},
	calls.WrongToken:          {`{}`, `{"call":"a","token":""}`, `{"call":"a","token":"SECRE"}`, `{"call":"a","token":["SECRET"]}`},
	"must name a tool":        {`{"token":"SECRET"}`, `{"token":"SECRET","call":1}`, `{"token":"SECRET","call":"a\n"}`, `{"token":"SECRET","call":"../a"}`, `{"token":"SECRET","call":"` + strings.Repeat("a", 129) + `"}`},
	"is not an object":        {with(`,"arguments":[]`), with(`,"arguments":"{}"`)},
	`{"ordinal":4,"error":{"`: {`{"ordinal":4}`, with(`,"ordinal":4,"arguments":1`)},
	`{"ordinal":null,"error"`: {`{`, `{}`},
}

func TestGoodRequests(t *testing.T) {
	for line, want := range goodRequests {
		call, refusal := parse([]byte(line), testToken)
		if got := fmt.Sprintf("%d %s %s", call.Ordinal, call.Call, call.Arguments); got != want || refusal != nil {
			t.Errorf("%s: got %s and %+v, want %s", line, got, refusal, want)
		}
	}
	if _, refusal := parse([]byte(nested(maxDepth)), testToken); refusal != nil {
		t.Error(refusal)
	}
}

func TestBadRequestsAreToldTheFix(t *testing.T) {
	for want, lines := range badRequests {
		for _, line := range lines {
			_, refusal := parse([]byte(line), testToken)
			if refusal == nil {
				t.Errorf("%.200q was accepted", line)
			} else if got := string(refusal.Line()); !strings.Contains(got, want) || !strings.Contains(got, "; ") || strings.Contains(got, testToken) {
				t.Errorf("%.200q: got %s, want %s, a fix, and no token", line, got, want)
			}
		}
	}
}

// FuzzParse has the first encoding/json for its oracle.
func FuzzParse(f *testing.F) {
	for line := range goodRequests {
		f.Add([]byte(line))
	}
	for _, lines := range badRequests {
		for _, line := range lines {
			f.Add([]byte(line))
		}
	}
	decode := func(t *testing.T, text []byte) (fields map[string]any) {
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		if err := decoder.Decode(&fields); err != nil || !utf8.Valid(text) || !json.Valid(text) {
			t.Fatalf("%q is not a JSON object (%v)", text, err)
		}
		return fields
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		call, refusal := parse(bytes.Clone(line), testToken)
		if refusal != nil {
			answer := refusal.Line()
			if decode(t, answer); bytes.IndexByte(answer, '\n') != len(answer)-1 || len(answer) > 2048 {
				t.Fatalf("the refusal is %q", answer)
			}
			return
		}
		want := decode(t, line)
		if want["arguments"] == nil {
			want["arguments"] = map[string]any{}
		}
		if want["token"] != testToken || want["call"] != call.Call || !reflect.DeepEqual(want["arguments"], decode(t, call.Arguments)) ||
			call.Ordinal < calls.NextOrdinal || call.Ordinal > calls.MaxOrdinal || len(call.Arguments) > len(line) {
			t.Fatalf("%q became %+v", line, call)
		}
	})
}
