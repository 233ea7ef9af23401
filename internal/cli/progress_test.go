package cli

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
)

func TestProgressInALogIsALineNowAndThen(t *testing.T) {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	defer func(stderr *os.File) { os.Stderr = stderr }(os.Stderr)
	os.Stderr = log
	synctest.Test(t, func(*testing.T) {
		bar := newProgressBar()
		for done := range int64(12) {
			bar.update("copying", done, 12)
			time.Sleep(time.Second)
		}
		bar.clear()
	})
	const want = "glovebox: copying 5 B of 12 B\nglovebox: copying 10 B of 12 B\n"
	if got, err := os.ReadFile(log.Name()); string(got) != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}
