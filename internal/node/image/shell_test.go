package image

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestHasBash(t *testing.T) {
	root := t.TempDir()
	at := func(name string) string { return filepath.Join(root, name) }
	if err := errors.Join(
		os.Mkdir(at("tools"), 0o755), os.WriteFile(at("tools/bash"), nil, 0o755),
		os.Mkdir(at("text"), 0o755), os.WriteFile(at("text/bash"), nil, 0o644),
		os.Symlink("/tools", at("linked")),
		// On the host, this leads to a bash.
		os.Symlink("/usr/bin", at("bin")),
	); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]bool{"/none:/tools": true, "/linked": true, "/text": false, "tools": false, "/bin": false} {
		if got := hasBash(root, []string{"PATH=" + path}); got != want {
			t.Errorf("with PATH=%s: %t", path, got)
		}
	}
	if !hasBash("/", nil) {
		t.Error("the default PATH has none")
	}
}
