package microvm

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/node/driver/microvm/jail"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

const (
	kvmDevice = "/dev/kvm"
	// kvmPatience is many times what a kernel needs under KVM. Some nested
	// hypervisors offer the device, and then run no guest.
	kvmPatience = 10 * time.Second

	withoutKVM = "use a host with hardware virtualization, or the mechanism gvisor; for development, set microvm.emulation to true"
)

var errNoBootUnderKVM = sandbox.ErrUnavailable.Errorf("the guest did not boot under KVM, although %s opens; %s", kvmDevice, withoutKVM)

func (d *Driver) chooseAccelerator() error {
	if d.emulated {
		kilohertz, err := hostClock()
		// With a thread for each CPU, QEMU 7.2 now and then hangs a kernel that patches
		// itself. The oldest model that today's images run on is the quickest to emulate.
		d.accelerator = []string{"-accel", "tcg,thread=single,tb-size=96", "-cpu", "Westmere-v1,+rdrand"}
		d.kernelArgs = []string{
			// The guest reads the host's counter, and has no steady clock to measure it by.
			fmt.Sprint("tsc_early_khz=", kilohertz), "tsc=reliable", "no_timer_check",
			// An emulated CPU doesn't speculate, and pays dearly for the defences.
			"mitigations=off",
			// QEMU translates a library anew at each address where it appears.
			"norandmaps",
		}
		return err
	}
	d.accelerator = []string{"-accel", "kvm", "-cpu", "host"}
	device, err := os.OpenFile(kvmDevice, os.O_RDWR, 0)
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("the mechanism microvm may not open %s; run as root, or join the group kvm", kvmDevice)
	} else if err != nil {
		return fmt.Errorf("the mechanism microvm needs KVM (%w); %s", err, withoutKVM)
	}
	return device.Close()
}

// hostClock returns the rate of the time-stamp counter, in kHz. Linux on x86 shows
// it, doubled, as BogoMIPS; "cpu MHz" moves with the load.
func hostClock() (int64, error) {
	info, err := os.ReadFile("/proc/cpuinfo")
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(info), "\nbogomips")
	var bogoMIPS float64
	if _, err := fmt.Sscanf(strings.TrimSpace(rest), ": %f", &bogoMIPS); err != nil {
		return 0, fmt.Errorf("reading the clock's rate from /proc/cpuinfo: %w", err)
	}
	return int64(bogoMIPS * 500), nil
}

// offerKVM puts the device in QEMU's jail.
func (d *Driver) offerKVM(j *jail.Jail) {
	if d.HostRoot {
		dev, err := privateKVM()
		j.Attach("/dev", dev, err)
	} else {
		device, err := jail.Clone(kvmDevice, unix.MOUNT_ATTR_NOSUID)
		j.Attach(kvmDevice, device, err)
	}
}

// privateKVM returns a file system with only a copy of the device, since QEMU's
// id may not open the host's own.
func privateKVM() (*os.File, error) {
	var device unix.Stat_t
	if err := unix.Stat(kvmDevice, &device); err != nil {
		return nil, &fs.PathError{Op: "stat", Path: kvmDevice, Err: err}
	}
	recipe, err := unix.Fsopen("tmpfs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("fsopen", err)
	}
	defer unix.Close(recipe)
	if err := cmp.Or(unix.FsconfigSetString(recipe, "mode", "755"), unix.FsconfigCreate(recipe)); err != nil {
		return nil, os.NewSyscallError("fsconfig", err)
	}
	fd, err := unix.Fsmount(recipe, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("fsmount", err)
	}
	name := filepath.Base(kvmDevice)
	err = cmp.Or(unix.Mknodat(fd, name, unix.S_IFCHR|0o600, int(device.Rdev)), unix.Fchownat(fd, name, qemuID, qemuID, 0))
	return os.NewFile(uintptr(fd), "dev"), os.NewSyscallError("copying "+kvmDevice, err)
}
