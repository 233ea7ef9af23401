package yamlfile

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"unicode"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

type sample struct {
	Kind   string            `yaml:"kind"`
	Count  *int64            `yaml:"count"`
	On     bool              `yaml:"on"`
	Size   sandbox.Bytes     `yaml:"size"`
	Wait   sandbox.Duration  `yaml:"wait"`
	Labels map[string]string `yaml:"labels"`
	Items  []sample          `yaml:"items"`
}

// read returns the last document.
func read(text string) (value sample, origins Origins, err error) {
	documents, err := Parse("a.yaml", []byte(text))
	for _, document := range documents {
		if _, err := document.Choice("kind", "A", "B"); err != nil {
			return value, nil, err
		}
		value = sample{}
		if origins, err = document.Decode(&value); err != nil {
			break
		}
	}
	return value, origins, err
}

const wellFormed = `kind: A
---
# Nothing.
---
labels: {a: &kind B}
kind: *kind
count: 010
items:
  - on: true
  - size: 1KiB
    wait: 2ns
`

func TestDecodeKeepsLines(t *testing.T) {
	for _, text := range []string{wellFormed, "\uFEFF" + strings.ReplaceAll(wellFormed, "\n", "\r\n")} {
		got, origins, err := read(text)
		want := sample{Kind: "B", Count: new(int64(10)), Labels: map[string]string{"a": "B"}, Items: []sample{{On: true}, {Size: 1024, Wait: 2}}}
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v and %v, want %+v", got, err, want)
		}
		cause := errors.New("is wrong")
		for name, line := range map[string]int{"count": 7, "items[1].wait": 11, "items[1].on": 10, "labels.b": 5} {
			if blamed, ok := errors.AsType[*Error](origins.Blame(name, cause)); !ok || blamed.Line() != line || !errors.Is(blamed, cause) {
				t.Errorf("%s: got %v, want line %d", name, blamed, line)
			}
		}
	}
}

var mistakes = map[string]string{
	"kind: A\ncount:\u00a01\non: true":                  "2: this is not valid YAML (could not find expected ':'); type a plain space over the no-break space after the colon on line 2",
	"\ncount: 1":                                        "2: this document has no kind",
	"count: 1\nkind: [A]":                               `2: kind is ""; choose from A, B`,
	"kind: A\ncount: 1.5":                               `2: count is "1.5"`,
	"kind: A\ncount:":                                   "2: count has no value",
	"kind: A\nsize: 1,5GiB":                             `2: size: "1,5GiB" is not a size`,
	"kind: A\non: true\non: false":                      `3: "on" is set on line 2 already`,
	"kind: A\nitems:\n- colour: red":                    `3: items[0] has no setting "colour"`,
	"kind: A\nitems: 3":                                 "2: items takes a list",
	"kind: A\n<<: {on: true}":                           `2: "<<" is not a name`,
	"kind: a: b\non: true":                              "1: this is not valid YAML",
	"kind: A\n\n# \x00\non: true":                       "3: this is not valid YAML",
	"kind: A\n\ncount: *x\non: true":                    "3: this is not valid YAML",
	"kind: A\n\ncount: 'x\non: true\n":                  "3: this is not valid YAML",
	"kind: A\nlabels:\n  a: b\n  c: d\n e: f\non: true": "5: this is not valid YAML",
	"kind: A\nitems: &a [{items: *a}]":                  "2: items[0].items[0].items[0]",
	"kind: A\nitems: [&a {items: [" + strings.Repeat("{},", 400) + "]}" + strings.Repeat(",*a", 400) + "]": "2: the file's aliases expand",
}

func TestAMistakeNamesItsLine(t *testing.T) {
	for text, want := range mistakes {
		if _, _, err := read(text); err == nil || !strings.HasPrefix(err.Error(), "a.yaml:"+want) {
			t.Errorf("%.80q: got %.300v, want a.yaml:%s", text, err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(wellFormed)
	for text := range mistakes {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, _, err := read(text)
		if err == nil {
			return
		}
		placed, ok := errors.AsType[*Error](err)
		if !ok || placed.Line() < 1 || !strings.HasPrefix(err.Error(), fmt.Sprintf("a.yaml:%d: ", placed.Line())) || strings.ContainsFunc(err.Error(), unicode.IsControl) {
			t.Errorf("got %q, want one line that begins with the place", err)
		}
	})
}
