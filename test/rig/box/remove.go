//go:build linux

package box

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// TempDir returns a directory that any user can enter. It goes even if the test is
// killed. Make it before the boxes that use it, so that they end first.
func TempDir(tb testing.TB) string {
	tb.Helper()
	directory, err := os.MkdirTemp("", "glovebox-box-") //nolint:usetesting // See above.
	if err != nil {
		tb.Fatalf("box: %v", err)
	}
	removeAtEnd(tb, `rm -rf --one-file-system "$path"`, directory)
	if err := os.Chmod(directory, 0o755); err != nil {
		tb.Fatalf("box: %v", err)
	}
	return directory
}

// removeAtEnd has a process that outlives the test run a shell command on each
// $path. It keeps trying for half a minute, since a box takes a while to die.
func removeAtEnd(tb testing.TB, command string, paths ...string) {
	tb.Helper()
	script := `cat
		for _ in $(seq 300); do
			left=$(for path; do [ ! -e "$path" ] || ` + command + ` 2>&1; done)
			[ -n "$left" ] || exit 0
			sleep 0.1
		done
		echo "$left" >&2; exit 1`
	var complaints bytes.Buffer
	cmd := exec.Command("sh", append([]string{"-c", script, "sh"}, paths...)...)
	cmd.Dir, cmd.Env, cmd.Stderr = "/", []string{"PATH=" + SystemPath}, &complaints
	// Signals for the test's process group must miss it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	lifeline, err := cmd.StdinPipe()
	if err := cmp.Or(err, cmd.Start()); err != nil {
		tb.Fatalf("box: %v", err)
	}
	tb.Cleanup(func() {
		if err := errors.Join(lifeline.Close(), cmd.Wait()); err != nil {
			tb.Errorf("box: something won't go (%v): %s", err, &complaints)
		}
	})
}
