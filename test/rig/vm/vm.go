//go:build linux

package vm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Options describe a guest. The zero value is usable.
type Options struct {
	// Programs is a directory whose files the guest finds in /opt/glovebox/bin.
	// Symbolic links are not followed.
	Programs string
	// MemoryMiB is the guest's memory. The default is 2048.
	MemoryMiB int
	// Timeout bounds the boot and the script. The default is five minutes.
	Timeout time.Duration
}

// An ExitError is the exit status of a script that failed.
type ExitError int

func (e ExitError) Error() string {
	return fmt.Sprint("the script exited with status ", int(e))
}

// Run boots a guest, runs script there with `sh -e`, and returns its standard
// output and error, interleaved. Whatever the script leaves running is killed.
//
// The error is nil or an [ExitError]. A guest that does not boot, dies or
// times out fails tb instead, so that a test which expects its script to fail
// can't pass on a broken rig. The first call on a machine downloads the kernel.
func Run(tb testing.TB, options Options, script string) (output string, err error) {
	tb.Helper()
	scratch := tb.TempDir()
	if err := prepare(scratch, guestImage(tb), options.Programs, script); err != nil {
		tb.Fatalf("vm: %v", err)
	}

	timeout := cmp.Or(options.Timeout, 5*time.Minute)
	ctx, cancel := context.WithTimeoutCause(context.Background(), timeout, fmt.Errorf("timed out after %v", timeout))
	defer cancel()
	status, err := boot(ctx, scratch, cmp.Or(options.MemoryMiB, 2048))
	written, readErr := os.ReadFile(filepath.Join(scratch, "output"))
	if err := errors.Join(err, readErr); err != nil {
		console, _ := os.ReadFile(filepath.Join(scratch, "console")) // Missing if QEMU never started.
		tb.Fatalf("vm: %v\n--- output\n%s\n--- console\n%s", err, written, console)
	}
	if status != 0 {
		return string(written), ExitError(status)
	}
	return string(written), nil
}

// prepare fills scratch with all that QEMU reads. QEMU's options then need only
// fixed, relative names, and not the escaping of commas that paths would.
func prepare(scratch, image, programs, script string) error {
	if err := os.Symlink(image, filepath.Join(scratch, "image")); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(scratch, "script"), []byte(script), 0o600); err != nil {
		return err
	}
	mkfs := exec.Command("mkfs.ext4", "-q", "-O", "^has_journal")
	if programs != "" {
		mkfs.Args = append(mkfs.Args, "-d", programs)
	}
	mkfs.Args = append(mkfs.Args, filepath.Join(scratch, "programs.ext4"), "2G")
	if output, err := mkfs.CombinedOutput(); err != nil {
		return fmt.Errorf("copy the programs to a disk: %w\n%s", err, output)
	}
	return nil
}

// boot runs the guest to its end, and returns the script's exit status.
func boot(ctx context.Context, scratch string, memoryMiB int) (int, error) {
	qemu := exec.CommandContext(ctx, "qemu-system-x86_64",
		// With a thread for each CPU, QEMU 7.2 now and then hangs a kernel that patches itself.
		"-accel", "tcg,thread=single", "-machine", "q35", "-smp", "2", "-m", strconv.Itoa(memoryMiB),
		"-nodefaults", "-nic", "none", "-display", "none", "-no-reboot",
		"-kernel", "image/kernel", "-initrd", "image/initramfs",
		// On a busy host the kernel would distrust the TSC, and take a slower clock.
		"-append", "console=ttyS0 quiet panic=-1 cgroup_no_v1=all tsc=reliable",
		"-drive", "file=image/root.ext4,format=raw,if=virtio,snapshot=on",
		"-drive", "file=programs.ext4,format=raw,if=virtio,readonly=on",
		"-device", "virtio-rng-pci",
		"-fw_cfg", "name=opt/script,file=script",
		"-serial", "file:console", "-serial", "file:output", "-serial", "file:status",
	)
	qemu.Dir = scratch
	qemu.Env = []string{"TMPDIR=" + scratch} // For the snapshot.
	qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}

	// Pdeathsig fires when the starting thread ends, not its process.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if complaint, err := qemu.CombinedOutput(); err != nil {
		return 0, fmt.Errorf("QEMU: %w\n%s", cmp.Or(context.Cause(ctx), err), complaint)
	}

	reported, err := os.ReadFile(filepath.Join(scratch, "status"))
	if err != nil {
		return 0, err
	}
	status, err := strconv.Atoi(strings.TrimSpace(string(reported)))
	if err != nil {
		return 0, errors.New("the guest stopped without an exit status")
	}
	return status, nil
}
