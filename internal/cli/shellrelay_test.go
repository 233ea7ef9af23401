package cli

import (
	"bytes"
	"testing"
)

func TestEscapeFilter(t *testing.T) {
	for typed, want := range map[string]string{
		"~.": "<left>", "ls\r~.more": "ls\r<left>", "\n~.": "\n<left>", "~\r~.": "~\r<left>",
		"cd ~.": "cd ~.", "~/bin": "~/bin", "~~.": "~.", "~~~.": "~~.", "~": "", "\x1b[3~.": "\x1b[3~.",
	} {
		passed, left := new(escapeFilter).filter([]byte(typed))
		if left {
			passed = append(passed, "<left>"...)
		}
		if string(passed) != want {
			t.Errorf("%q gives %q, want %q", typed, passed, want)
		}
	}
}

// Keys may come one at a time or all at once, and only tildes are ever held back.
func FuzzEscapeFilter(f *testing.F) {
	f.Add([]byte("a\r~~\r~x\r~."))
	f.Fuzz(func(t *testing.T, typed []byte) {
		whole, left := new(escapeFilter).filter(typed)
		var filter escapeFilter
		var single []byte
		var singleLeft bool
		for i := 0; i < len(typed) && !singleLeft; i++ {
			var passed []byte
			passed, singleLeft = filter.filter(typed[i : i+1])
			single = append(single, passed...)
		}
		withoutTildes := func(keys []byte) []byte { return bytes.ReplaceAll(keys, []byte("~"), nil) }
		if !bytes.Equal(whole, single) || left != singleLeft || !left && !bytes.Equal(withoutTildes(whole), withoutTildes(typed)) {
			t.Errorf("%q gives %q, %t at once, and %q, %t key by key", typed, whole, left, single, singleLeft)
		}
	})
}
