package tools

import (
	"bytes"
	"errors"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
)

var anyText = rapid.StringOfN(rapid.SampledFrom([]rune("a\né表😀")), 0, 600, -1)

func TestWindowsJoinToTheWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		whole := rapid.OneOf(rapid.Map(anyText, func(s string) []byte { return []byte(s) }), rapid.SliceOfN(rapid.SampledFrom([]byte{'a', 0x80, 0xc3, 0xf0}), 0, 100)).Draw(t, "whole")
		length, size := rapid.Int64Range(utf8.UTFMax, 40).Draw(t, "length"), int64(len(whole))
		var joined []byte
		for offset := new(int64); offset != nil; {
			window := newWindow(whole[*offset-lookBehind(*offset):min(*offset+length, size)], *offset, size)
			if utf8.Valid(whole) && !utf8.ValidString(window.Text) {
				t.Fatalf("the window at %d cuts a character: %q", *offset, window.Text)
			}
			if window.NextOffset != nil && *window.NextOffset <= *offset {
				t.Fatalf("the window at %d leads to %d", *offset, *window.NextOffset)
			}
			joined, offset = append(joined, window.Text...), window.NextOffset
		}
		if !bytes.Equal(joined, whole) {
			t.Fatalf("the windows hold %q", joined)
		}
	})
}

func TestEndsAreCutBetweenCharacters(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := anyText.Draw(t, "text")
		limit := rapid.IntRange(0, len(text)).Draw(t, "limit")
		head, tail := ends([]byte(text), limit)
		if !utf8.Valid(head) || !utf8.Valid(tail) || !strings.HasPrefix(text, string(head)) || !strings.HasSuffix(text, string(tail)) {
			t.Fatalf("the ends are %q and %q", head, tail)
		}
		if lostHead, lostTail := limit*3/5-len(head), limit/5-len(tail); min(lostHead, lostTail) < 0 || max(lostHead, lostTail) >= utf8.UTFMax {
			t.Fatalf("the ends have %d and %d bytes", len(head), len(tail))
		}
	})
}

// Whatever a model sends, it is told in one short line what to send instead.
func FuzzArguments(f *testing.F) {
	for _, tool := range builtIn {
		f.Add([]byte(tool.example))
	}
	for _, seed := range []string{"", "[]", `{"path": "../\n"}`, `{"text": 1}`, `{"offset": -1}`, `{"` + strings.Repeat("k", 5000) + `": 1}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, arguments []byte) {
		for _, tool := range builtIn[1:] {
			action, err := tool.read(nil, arguments)
			if err == nil {
				err = action.validate(nil)
			}
			if err == nil {
				continue
			}
			if refusal := fault.Public(err); errors.Is(refusal, fault.Internal) || len(refusal.Message) > 3000 || strings.ContainsFunc(refusal.Message, unicode.IsControl) {
				t.Errorf("%s: %.4000q", tool.Name, err)
			}
		}
	})
}
