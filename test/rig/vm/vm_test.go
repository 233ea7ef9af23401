//go:build linux && integration

package vm_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/test/rig/internal/fatal"
	"github.com/glovebox-sh/glovebox/test/rig/vm"
)

func TestGuestHasWhatIsPromised(t *testing.T) {
	programs := t.TempDir()
	if err := os.WriteFile(filepath.Join(programs, "greet"), []byte("#!/bin/sh\necho hello, $(id -un)\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	const asUser = "setpriv --reuid user --regid user --clear-groups "
	promises := []struct{ name, script, want string }{
		{"programs", "greet; " + asUser + "greet", "hello, root hello, user"},
		{"memory", `awk '/^MemTotal/ { print ($2 > 400 * 1024 && $2 < 512 * 1024) }' /proc/meminfo`, "1"},
		{"procps", "ps -o user= 1", "root"},
		{"no terminal", "test -t 0 || test -t 1 || echo none", "none"},
		{"only cgroup v2", "findmnt -nt cgroup,cgroup2 -o FSTYPE,TARGET; cat /proc/self/cgroup", "cgroup2 /sys/fs/cgroup 0::/"},
		{
			"limits", `
			mkdir /sys/fs/cgroup/small; cd /sys/fs/cgroup/small
			cat cgroup.controllers
			echo 32M >memory.max
			sh -c 'echo 0 >cgroup.procs; python3 -c "b\"x\" * 10**8"' 2>/dev/null ||
				awk '$1 == "oom_kill" && $2 > 0 { print "killed" }' memory.events # The shell may be killed too.`,
			"cpu memory pids killed",
		},
		{"data directory", "findmnt -nT /data -o FSTYPE,SOURCE; ls -A /data; fallocate -l 6G /data/big; rm /data/big", "ext4 /dev/vda"},
		{
			"loop devices", `
			mkfs.ext4 -q /data/volume 16M >/dev/null
			mount "$(losetup --find --show /data/volume)" /mnt
			findmnt -no SOURCE /mnt`,
			"/dev/loop0",
		},
		{"overlayfs", "mount -t overlay -o lowerdir=/etc:/home overlay /media; ls -d /media/user", "/media/user"},
		{
			"pivot_root in a user namespace", asUser + `unshare --map-root-user --mount sh -ec '
			mount --rbind / /srv; cd /srv; pivot_root . home/user; id -u; ls -d /home/user/data'`,
			"0 /home/user/data",
		},
		{"scratch space", asUser + "touch /tmp/a /dev/shm/a /home/user/a; stat -c %U /tmp/a /dev/shm/a /home/user/a", "user user user"},
		{"devices", asUser + `python3 -c 'import os; print(os.ttyname(os.openpty()[1]))'; echo here >/dev/stderr`, "/dev/pts/0 here"},
		{
			"only loopback", `
			ls /sys/class/net
			python3 -c 'from socket import *; s = create_server(("localhost", 0)); print(create_connection(s.getsockname()).getpeername()[0])'
			grep -l ^0x02 /sys/bus/pci/devices/*/class || echo no adapter`,
			"lo 127.0.0.1 no adapter",
		},
	}

	// One boot serves them all.
	const separator = "==next=="
	var script strings.Builder
	for _, promise := range promises {
		fmt.Fprintf(&script, "set +e; (set -e; %s\n); echo status $? %s\n", promise.script, separator)
	}
	output, err := vm.Run(t, vm.Options{Programs: programs, MemoryMiB: 512}, script.String())
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	for _, promise := range promises {
		var got string
		got, output, _ = strings.Cut(output, separator)
		if want := promise.want + " status 0"; strings.Join(strings.Fields(got), " ") != want {
			t.Errorf("%s: got %q, want %q", promise.name, got, want)
		}
	}
}

func TestScriptStopsAtItsFirstFailureWithAllItsOutput(t *testing.T) {
	output, err := vm.Run(t, vm.Options{}, `
		setsid sleep infinity &
		printf 'out\r\n\377\0'; printf err >&2
		head -c 100000 /dev/zero
		(exit 42)
		echo unreached`)
	if !errors.Is(err, vm.ExitError(42)) {
		t.Errorf("error = %v, want status 42", err)
	}
	if want := "out\r\n\xff\x00err" + strings.Repeat("\x00", 100000); output != want {
		t.Errorf("output = %.20q, %d bytes; want %.20q, %d bytes", output, len(output), want, len(want))
	}
}

func TestEachRunStartsAfresh(t *testing.T) {
	for range 2 {
		if output, err := vm.Run(t, vm.Options{}, "mkdir /data/once; sync"); err != nil {
			t.Errorf("%v\n%s", err, output)
		}
	}
}

func TestBrokenRunFailsTheTest(t *testing.T) {
	for _, broken := range []struct {
		options      vm.Options
		script, want string
	}{
		{vm.Options{Timeout: time.Second}, "sleep infinity", "timed out after 1s"},
		{vm.Options{}, "echo c >/proc/sysrq-trigger", "sysrq triggered crash"},
		{vm.Options{MemoryMiB: -1}, "true", "QEMU: exit status 1"},
		{vm.Options{Programs: filepath.Join(t.TempDir(), "missing")}, "true", "copy the programs"},
	} {
		message := fatal.Message(t, func(tb testing.TB) { _, _ = vm.Run(tb, broken.options, broken.script) })
		if !strings.Contains(message, broken.want) {
			t.Errorf("failure = %q, want %q", message, broken.want)
		}
		if _, err := unix.Wait4(-1, nil, unix.WNOHANG, nil); !errors.Is(err, unix.ECHILD) {
			t.Errorf("%s: a child is left: wait gave %v", broken.want, err)
		}
	}
}
