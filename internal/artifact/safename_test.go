package artifact_test

import (
	"path/filepath"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/glovebox-sh/glovebox/internal/artifact"
)

var safeNames = map[string]string{
	"résumé 表 #1+50%.txt": "résumé 表 #1+50%.txt",
	"console.log":         "console.log",
	"":                    "artifact",
	"..":                  "artifact",
	"a/":                  "artifact",
	"../../etc/passwd":    "passwd",
	`C:\Windows\win.ini`:  "win.ini",
	"a.txt:stream":        "a.txt_stream",
	"a\r\nSet-Cookie: \"": "a__Set-Cookie_ _",
	"a\x00\xff\x1b\u009b": "a____",
	"photo\u202egnp.exe":  "photo_gnp.exe",
	" .envrc":             "_.envrc",
	"-rf":                 "_-rf",
	"Nul.tar.gz":          "_Nul.tar.gz",
	"run.bat. .":          "run.bat",

	strings.Repeat("表", 300) + ".csv": strings.Repeat("表", 65) + ".csv",
	strings.Repeat(".", 300) + "x":    "_" + strings.Repeat(".", 198) + "x",
}

func TestSafeName(t *testing.T) {
	for name, want := range safeNames {
		if got := artifact.SafeName(name); got != want {
			t.Errorf("%q became %q, want %q", name, got, want)
		}
	}
}

func FuzzSafeName(f *testing.F) {
	for name := range safeNames {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		safe := artifact.SafeName(name)
		if !filepath.IsLocal(safe) || len(safe) > 200 || !utf8.ValidString(safe) || strings.ContainsAny(safe, `/\":`) ||
			strings.ContainsFunc(safe, unicode.IsControl) || strings.ContainsAny(safe[:1], ".- ") {
			t.Errorf("%q became %q", name, safe)
		}
	})
}
