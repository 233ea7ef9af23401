//go:build linux

package product

import (
	"bufio"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// LongRun is `glovebox run` with a command that has begun, and will go on for minutes.
type LongRun struct {
	*exec.Cmd
	stderr strings.Builder
}

// Begin gives such a command to run, which is `glovebox run` with its flags. If
// it is still running when the test ends, it is interrupted.
func Begin(tb testing.TB, run *exec.Cmd) *LongRun {
	tb.Helper()
	r := &LongRun{Cmd: run}
	r.Args = append(r.Args, "--", "sh", "-c", "echo x > f; echo begun; sleep 300")
	r.Stderr = &r.stderr
	// Its own group, as a shell would give it.
	r.SysProcAttr.Setpgid = true
	stdout, err := r.StdoutPipe()
	must(tb, err)
	must(tb, r.Start())
	tb.Cleanup(func() {
		if r.ProcessState == nil {
			must(tb, r.Process.Signal(os.Interrupt))
			r.Finish()
		}
	})
	if line, err := bufio.NewReader(stdout).ReadString('\n'); line != "begun\n" {
		tb.Fatalf("the run printed %q (%v, %v) and %q", line, err, r.Wait(), &r.stderr)
	}
	return r
}

// Finish waits for the run to end.
func (r *LongRun) Finish() Outcome {
	_ = r.Wait() // The exit code says it all.
	return Outcome{ExitCode: r.ProcessState.ExitCode(), Stderr: r.stderr.String()}
}
