package sandbox

import (
	"errors"
	"path"
	"strings"
	"testing"
)

var (
	longestName = strings.Repeat("n", MaxComponentBytes)
	longestPath = strings.Repeat("d/", MaxPathBytes/2-1) + "nn"

	goodPaths = []string{"a", "a/b.txt", "...", "..a/.b", " ", `a\..\b`, "-rf", "\xff\n", longestName, longestPath}
	badPaths  = []string{"", ".", "..", "/", "/a", "/workspace/a", "a/", "./a", "a/.", "a//b", "a/../b", "a\x00", longestName + "n", longestPath + "n"}
)

func TestSplitPath(t *testing.T) {
	for _, name := range goodPaths {
		if parts, err := SplitPath(name); err != nil || strings.Join(parts, "/") != name {
			t.Errorf("%.40q: got %.40q, %v", name, parts, err)
		}
	}
	for _, name := range badPaths {
		if _, err := SplitPath(name); !errors.Is(err, ErrWorkspaceEscape) {
			t.Errorf("%.40q: got %v", name, err)
		}
		if parts, err := SplitDirectory(name); parts != nil || (err == nil) != (name == "" || name == ".") {
			t.Errorf("%.40q as a directory: got %q, %v", name, parts, err)
		}
	}
}

// An accepted path lies beneath the root as it is written.
func FuzzSplitPath(f *testing.F) {
	for _, name := range append(goodPaths, badPaths...) {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if _, err := SplitPath(name); err == nil && path.Join(WorkspaceRoot, name) != WorkspaceRoot+"/"+name {
			t.Errorf("%q was accepted", name)
		}
	})
}
