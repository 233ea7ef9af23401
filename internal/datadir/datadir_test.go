package datadir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
)

func TestOpenCreatesAPrivateDirectoryOnce(t *testing.T) {
	t.Chdir(t.TempDir())
	want, err := filepath.Abs("a/data")
	if err != nil {
		t.Fatal(err)
	}
	var openers sync.WaitGroup
	for range 8 {
		openers.Go(func() {
			if got, err := Open("a/data"); err != nil || string(got) != want {
				t.Errorf("got %q, %v; want %q", got, err, want)
			}
		})
	}
	openers.Wait()
	if info, err := os.Stat(want); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the directory is %v, %v", info, err)
	}
	if entries, err := os.ReadDir(want); err != nil || len(entries) != 1 {
		t.Errorf("it holds %v, %v; want only its version", entries, err)
	}
	if text, err := os.ReadFile(filepath.Join(want, "glovebox-version")); string(text) != "1\n" {
		t.Errorf("its version is %q, %v", text, err)
	}
}

func TestOpenReadsOnlyKnownVersions(t *testing.T) {
	for text, want := range map[string]string{
		"1\n": "", "1\r\n": "",
		"2\n": "has layout 2, and this release reads up to 1; upgrade Glovebox",
		"":    "damaged", "0": "damaged", "one": "damaged",
	} {
		directory := t.TempDir()
		path := filepath.Join(directory, versionFile)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Open(directory); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("version %q: got %v, want %q", text, err, want)
		}
		if after, _ := os.ReadFile(path); string(after) != text {
			t.Errorf("version %q became %q", text, after)
		}
	}
}

func TestOpenRefusesAFile(t *testing.T) {
	if _, err := Open(os.DevNull); !errors.Is(err, syscall.ENOTDIR) || !strings.Contains(err.Error(), "--data-dir") {
		t.Errorf("got %v", err)
	}
}

func TestExplainBlamesOnlyTheDirectory(t *testing.T) {
	const want = `can't use the data directory "/srv/data": no space left on device; free some space, or name another with --data-dir`
	for path, ours := range map[string]bool{
		"/srv/data": true, "/srv/data/nodes/a": true, "/srv": true,
		"/srv/database": false, "/srv/d": false, "/sys/fs/cgroup": false, "": false,
	} {
		for _, err := range []error{&fs.PathError{Path: path, Err: syscall.ENOSPC}, &os.LinkError{New: path, Err: syscall.ENOSPC}} {
			if got := Dir("/srv/data").Explain(err); (got.Error() == want) != ours {
				t.Errorf("%q: got %v", path, got)
			}
		}
	}
	if err := Dir("/srv/data").Explain(nil); err != nil {
		t.Errorf("nil became %v", err)
	}
}
