package cli

import (
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

var places = map[string]place{
	"a.txt":                           {path: "a.txt"},
	"out/":                            {path: "out/", folder: true},
	"src/.":                           {path: "src/.", folder: true, contents: true},
	"./12:30.log":                     {path: "./12:30.log"},
	"conversation/notes":              {path: "conversation/notes"},
	"id:a:b":                          {sandbox: "id", path: "a:b"},
	"id:./a/":                         {sandbox: "id", path: "a", folder: true},
	"id:/workspace/a/.":               {sandbox: "id", path: "a", folder: true, contents: true},
	"id:":                             {sandbox: "id", path: ".", folder: true, contents: true},
	"id:/workspace":                   {sandbox: "id", path: ".", folder: true, contents: true},
	"id:/workspace/":                  {sandbox: "id", path: ".", folder: true, contents: true},
	"conversation/chat:a/b:c":         {sandbox: "conversation/chat", path: "a/b:c"},
	"conversation/slack:7:/workspace": {sandbox: "conversation/slack:7", path: ".", folder: true, contents: true},
}

func TestParsePlace(t *testing.T) {
	for text, want := range places {
		if got, err := parsePlace(text); got != want || err != nil {
			t.Errorf("parsePlace(%q) = %+v, %v; want %+v", text, got, err, want)
		}
	}
	for _, text := range []string{
		"", ":a", "conversation/:a", "id:/etc/passwd", "id:/workspaces", "id:../a", "id:a//b", "id:/workspace/..",
		"conversation/slack:7:a", "conversation/slack:7:", "conversation/slack:7:a/b",
	} {
		if got, err := parsePlace(text); err == nil || !strings.Contains(err.Error(), "; ") {
			t.Errorf("parsePlace(%q) = %+v, %v; want an error with a fix", text, got, err)
		}
	}
}

func FuzzParsePlace(f *testing.F) {
	for text := range places {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, err := parsePlace(text)
		if err != nil || p.sandbox == "" {
			return
		}
		if _, err := sandbox.SplitDirectory(p.path); err != nil || !strings.HasPrefix(text, p.sandbox+":") {
			t.Errorf("parsePlace(%q) = %+v: %v", text, p, err)
		}
	})
}
