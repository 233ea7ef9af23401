//go:build linux && integration

package integration

import (
	"cmp"
	"crypto/ed25519"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/node/guestlink"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
	"github.com/glovebox-sh/glovebox/internal/wire/resume"
	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/vm"
)

var inVM = flag.Bool("in-vm", false, "this is the virtual machine that a test has started")

// TestAPodsGuestOnCgroupV2 covers what the cluster rig can't on a machine with
// version 1. Kata's guests and most hosts have version 2, with nsdelegate.
func TestAPodsGuestOnCgroupV2(t *testing.T) {
	if *inVM {
		driveGuest(t)
		return
	}
	self, err := os.Executable()
	programs := t.TempDir()
	if err := cmp.Or(err, exec.Command("cp", self, filepath.Join(product.Root(t), "bin", "glovebox-guest"), programs).Run()); err != nil {
		t.Fatal(err)
	}
	if output, err := vm.Run(t, vm.Options{Programs: programs}, filepath.Base(self)+" -test.v -in-vm -test.run="+t.Name()); err != nil || !strings.Contains(output, "--- PASS") {
		t.Errorf("%v:\n%s", err, output)
	}
}

// container does for its arguments what a kubelet and its runtime would.
const container = `
cd /sys/fs/cgroup
mount -o remount,nsdelegate .
echo +memory +pids > cgroup.subtree_control
mkdir container
echo 192M > container/memory.max
echo 1 > container/memory.oom.group
mkdir -p /dev/shm /dev/glovebox /home/ada
echo kept | tee /home/ada/notes > /home/file
ln -s ada/notes /home/link
cd /
exec unshare --mount --pid --fork --kill-child --mount-proc sh -ec 'echo 1 > /sys/fs/cgroup/container/cgroup.procs; exec "$@"' sh unshare --cgroup sh -ec '
	umount /sys/fs/cgroup; mount -t cgroup2 cgroup2 /sys/fs/cgroup; mount -o remount,bind,ro /sys/fs/cgroup; exec "$@"' sh "$@"`

func driveGuest(t *testing.T) {
	limits := sandbox.Limits{MemoryBytes: 64 << 20, TemporaryBytes: 4 << 20, PIDsMax: 16}
	public, key, _ := ed25519.GenerateKey(nil)
	told := guestwire.Pod{SandboxID: "box", Key: public, Scratch: driver.ScratchOptions(limits)}
	guest := exec.CommandContext(t.Context(), "sh", append([]string{"-ec", container, "sh", "glovebox-guest"}, told.Arguments()...)...)
	relay := exec.CommandContext(t.Context(), "glovebox-guest", guestwire.ExecArguments(key, "box", 1, time.Now())...)
	guest.Stderr, relay.Stderr = os.Stderr, os.Stderr
	stdin, inErr := relay.StdinPipe()
	stdout, outErr := relay.StdoutPipe()
	syscalls, filterErr := sandbox.DefaultFilter().Allowed()
	if err := cmp.Or(inErr, outErr, filterErr, guest.Start(), relay.Start()); err != nil {
		t.Fatal(err)
	}
	stream := resume.New()
	go func() {
		defer stream.Close()
		_ = stream.Carry(guestwire.Duplex{Reader: stdout, Writer: stdin})
	}()
	link, err := guestlink.Open(t.Context(), stream, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer link.Close()
	for _, step := range []struct {
		script, stdout string
		killedBy       sandbox.KillReason
	}{
		{"id -u; grep -c : /proc/net/dev; cat /sys/fs/cgroup/memory.oom.group; test $(cat /sys/fs/cgroup/pids.max) -lt 64 && echo capped", "1000\n1\n0\ncapped\n", ""},
		{"readlink /home/user; cd /home; cat ada/notes file link; touch new || echo read-only", "/workspace\nkept\nkept\nkept\nread-only\n", ""},
		{"for i in $(seq 60); do sleep 30 & done; wait", "", sandbox.KilledPIDs},
		{`python3 -c 'b"x" * (300 << 20)'`, "", sandbox.KilledMemory},
		{"head -c 8M /dev/zero > /tmp/f; wc -c < /tmp/f; unshare --user true || echo refused", "4194304\nrefused\n", ""},
	} {
		var printed []byte
		job := guestlink.Job{SandboxID: "box", Argv: []string{"/bin/sh", "-c", step.script}, Environment: []string{"PATH=/usr/bin"}, Directory: "/", Limits: limits, Syscalls: syscalls}
		outcome, err := link.Run(t.Context(), job, func(from sandbox.Stream, data []byte) {
			if from == sandbox.Stdout {
				printed = append(printed, data...)
			}
		})
		if err != nil || outcome.KilledBy != step.killedBy || string(printed) != step.stdout {
			t.Errorf("%s: got %+v, %q, %v", step.script, outcome, printed, err)
		}
	}
}
