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
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

//go:embed init.sh
var initScript string

// Box is a running box.
type Box struct {
	// Cgroups holds its cgroup in each hierarchy.
	Cgroups []string

	name          string
	userNamespace bool
	pid           int
}

// Start starts a box with that host name.
func Start(tb testing.TB, name string) *Box {
	tb.Helper()
	return start(tb, &Box{name: name})
}

// StartInUserNamespace is like [Start], for daemons that do without a privilege only
// if they find themselves in a user namespace. Its 65536 IDs are the machine's own.
func StartInUserNamespace(tb testing.TB, name string) *Box {
	tb.Helper()
	return start(tb, &Box{name: name, userNamespace: true})
}

func start(tb testing.TB, b *Box) *Box {
	tb.Helper()
	b.makeCgroups(tb, "glovebox-box-"+strings.ToLower(rand.Text()))
	var complaints bytes.Buffer
	cmd := joining(b.Cgroups, "unshare", "--net", "--mount", "--pid", "--uts", "--ipc", "--cgroup",
		"--fork", "--kill-child", "--mount-proc", "sh", "-c", initScript, "init.sh", b.name)
	if b.userNamespace {
		same := []syscall.SysProcIDMap{{Size: 65536}}
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, UidMappings: same, GidMappings: same, GidMappingsEnableSetgroups: true}
	}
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

// Name returns the box's host name.
func (b *Box) Name() string { return b.name }

// PID returns the ID, outside the box, of its first process.
func (b *Box) PID() int { return b.pid }

// Command returns a command that runs in the box. Its Dir may be changed to
// any that is the same inside and out.
func (b *Box) Command(argv ...string) *exec.Cmd {
	if b.userNamespace {
		return b.entering("--user", argv)
	}
	return b.entering("", argv)
}

// PrivilegedCommand is like [Box.Command], but stays out of the box's user
// namespace, where no disk can be mounted.
func (b *Box) PrivilegedCommand(argv ...string) *exec.Cmd { return b.entering("", argv) }

func (b *Box) entering(option string, argv []string) *exec.Cmd {
	script := fmt.Sprintf(`exec nsenter --target %d %s --net --mount --pid --uts --ipc --cgroup -- env -C "$PWD" "$@"`, b.pid, option)
	cmd := joining(b.Cgroups, append([]string{"sh", "-c", script, "sh"}, argv...)...)
	cmd.Dir = "/"
	return cmd
}

// Daemon starts a command in the box. If the test fails, it gets the end of the output.
func (b *Box) Daemon(tb testing.TB, argv ...string) (ended <-chan struct{}) {
	tb.Helper()
	return b.Background(tb, fmt.Sprintf("%q", argv), b.Command(argv...))
}

// Background is like [Box.Daemon], for what [Box.Command] returned.
func (b *Box) Background(tb testing.TB, name string, cmd *exec.Cmd) (ended <-chan struct{}) {
	tb.Helper()
	// A file without a name, so that a killed test doesn't leave it.
	log, err := os.OpenFile(os.TempDir(), os.O_RDWR|os.O_APPEND|unix.O_TMPFILE, 0o600)
	if err != nil {
		tb.Fatalf("box: %v", err)
	}
	tb.Cleanup(func() {
		defer log.Close()
		if info, err := log.Stat(); err == nil && tb.Failed() {
			const length = 3000
			end, _ := io.ReadAll(io.NewSectionReader(log, max(0, info.Size()-length), length))
			tb.Logf("the end of the output of %s in %s:\n%s", name, b.name, end)
		}
	})
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		tb.Fatalf("box: %v", err)
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = cmd.Wait() // It is killed with the box.
	}()
	return done
}
