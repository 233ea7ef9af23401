//go:build linux

// Package box contains daemons that expect a machine of their own. A box has its
// own network, mount, PID, UTS, IPC and cgroup namespaces, no link to the machine's
// network, and a cap on memory and tasks. All in it ends with the test.
package box

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

//go:embed init.sh
var initScript string

// Box is a running box.
type Box struct {
	// Cgroups holds its cgroup in each hierarchy.
	Cgroups []string

	pid int
}

// Start starts a box with that host name.
func Start(tb testing.TB, name string) *Box {
	tb.Helper()
	b := &Box{}
	b.makeCgroups(tb, "glovebox-box-"+strings.ToLower(rand.Text()))
	var complaints bytes.Buffer
	cmd := joining(b.Cgroups, "unshare", "--net", "--mount", "--pid", "--uts", "--ipc", "--cgroup",
		"--fork", "--kill-child", "--mount-proc", "sh", "-c", initScript, "init.sh", name)
	cmd.Stderr = &complaints
	// The box's PID 1 ends when this closes, however the test does.
	lifeline, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := cmp.Or(inErr, outErr, cmd.Start()); err != nil {
		tb.Fatalf("box: %v", err)
	}
	stop := sync.OnceValue(func() error { return errors.Join(lifeline.Close(), cmd.Wait()) })
	tb.Cleanup(func() { _ = stop() }) // Its cgroups won't go if anything is left.
	if line, _ := bufio.NewReader(stdout).ReadString('\n'); line != "ready\n" {
		tb.Fatalf("box: it did not start (%v): %s", stop(), &complaints)
	}
	children, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", cmd.Process.Pid))
	if b.pid, _ = strconv.Atoi(strings.TrimSpace(string(children))); b.pid == 0 {
		tb.Fatalf("box: can't find its first process: %v", err)
	}
	return b
}

// joining returns a command that is in the cgroups from its start.
func joining(cgroups []string, argv ...string) *exec.Cmd {
	const script = `while [ "$1" != -- ]; do echo $$ > "$1/cgroup.procs"; shift; done; shift; exec "$@"`
	cmd := exec.Command("sh", slices.Concat([]string{"-ec", script, "sh"}, cgroups, []string{"--"}, argv)...)
	cmd.Env = []string{"PATH=" + SystemPath}
	return cmd
}

// SystemPath is the PATH in a box.
const SystemPath = "/usr/sbin:/usr/bin:/sbin:/bin"

// Command returns a command that runs in the box.
func (b *Box) Command(argv ...string) *exec.Cmd {
	return joining(b.Cgroups, append([]string{"nsenter", "--target", strconv.Itoa(b.pid), "--net", "--mount", "--pid", "--uts", "--ipc", "--cgroup", "--"}, argv...)...)
}

// Daemon starts a command in the box. If the test fails, it gets the end of the output.
func (b *Box) Daemon(tb testing.TB, argv ...string) (ended <-chan struct{}) {
	tb.Helper()
	log, err := os.CreateTemp(tb.TempDir(), "")
	if err != nil {
		tb.Fatalf("box: %v", err)
	}
	defer log.Close()
	cmd := b.Command(argv...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		tb.Fatalf("box: %v", err)
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = cmd.Wait() // It is killed with the box.
	}()
	tb.Cleanup(func() {
		if output, _ := os.ReadFile(log.Name()); tb.Failed() {
			tb.Logf("the end of the output of %q:\n%s", argv, output[max(0, len(output)-3000):])
		}
	})
	return done
}
