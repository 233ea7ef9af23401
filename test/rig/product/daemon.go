//go:build linux

package product

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"syscall"
	"testing"
)

// daemon is a program that serves until it is told to stop, over any number of lives.
type daemon struct {
	cmd   *exec.Cmd
	ended chan struct{}
	log   nodeLog
}

// stopWithTest also shows the log of a test that has failed.
func (d *daemon) stopWithTest(tb testing.TB, name string) {
	tb.Cleanup(func() {
		err := d.Stop()
		if log := d.Log(); tb.Failed() || err != nil {
			tb.Logf("the log of %s:\n%s", name, log[max(0, len(log)-20_000):])
		}
		must(tb, err)
	})
}

// launch starts cmd, and returns the value of a key in the line that says it is listening.
func (d *daemon) launch(tb testing.TB, cmd *exec.Cmd, key string) (value string) {
	tb.Helper()
	earlier, ended := len(d.Log()), make(chan struct{})
	cmd.Stderr = &d.log
	// A test that crashes runs no cleanup.
	cmd.SysProcAttr.Pdeathsig = syscall.SIGTERM
	started := make(chan error)
	go func() {
		// The signal comes when the thread that started the process ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(ended)
		started <- cmd.Start()
		_ = cmd.Wait() // Its state says it all.
	}()
	must(tb, <-started)
	d.cmd, d.ended = cmd, ended
	// In text or in JSON.
	listening := regexp.MustCompile(`msg"?[=:]"?listening.*\b` + key + `"?[=:]"?([^\s"]+).*\n`)
	Eventually(func() bool {
		if found := listening.FindStringSubmatch(d.Log()[earlier:]); found != nil {
			value = found[1]
		}
		return value != "" || isClosed(ended)
	})
	if value == "" {
		tb.Fatalf("%s did not start:\n%s", cmd.Path, d.Log()[earlier:])
	}
	return value
}

// Pid returns the id of the process that was started.
func (d *daemon) Pid() int { return d.cmd.Process.Pid }

// Kill sends SIGKILL to the process that was started, and waits for it. What a
// node leaves, only a restart reclaims.
func (d *daemon) Kill() { d.end(syscall.SIGKILL) }

// Stop sends SIGTERM, and fails unless the program exits with 0. It does nothing
// after a Kill or a Stop.
func (d *daemon) Stop() error {
	if state := d.end(syscall.SIGTERM); state != nil && !state.Success() {
		return fmt.Errorf("it ended with %s", state)
	}
	return nil
}

func (d *daemon) end(signal syscall.Signal) *os.ProcessState {
	cmd := d.cmd
	if cmd == nil {
		return nil
	}
	d.cmd = nil
	_ = cmd.Process.Signal(signal) // It may have ended by itself.
	<-d.ended
	return cmd.ProcessState
}

// Log returns what the program has logged, in all of its lives.
func (d *daemon) Log() string { return d.log.String() }
