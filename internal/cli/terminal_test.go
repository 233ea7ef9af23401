package cli

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"
)

// Whatever a sandbox calls a file, a terminal only shows it, and nothing of the name is lost.
func FuzzNamesOnATerminal(f *testing.F) {
	for _, name := range []string{"café 日本.txt", "a\nb", "\x1b[2J", "\u009b2J\x7f", "txt.\u202eexe", "\U000e0041", "\xff", `"a"\`} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		var encoded strings.Builder
		if err := encodeJSON(&encoded, name, "  "); err != nil {
			t.Fatal(err)
		}
		inJSON := strings.TrimSuffix(escapeInvisible(encoded.String()), "\n")
		for _, shown := range []string{printable(name), oneLine(name), inJSON} {
			if !utf8.ValidString(shown) || strings.ContainsFunc(shown, func(r rune) bool { return !strconv.IsPrint(r) }) {
				t.Errorf("%q is shown as %q", name, shown)
			}
		}
		if unquoted, _ := strconv.Unquote(printable(name)); printable(name) != name && unquoted != name {
			t.Errorf("%q is quoted as %s", name, printable(name))
		}
		var decoded string
		if err := json.Unmarshal([]byte(inJSON), &decoded); err != nil || utf8.ValidString(name) && decoded != name {
			t.Errorf("%q is encoded as %s (%v)", name, inJSON, err)
		}
	})
}
