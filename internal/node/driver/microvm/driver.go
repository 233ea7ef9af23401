// Package microvm boots each sandbox on a Linux kernel of its own, in QEMU's
// microvm machine. The stream is a virtio-serial port, and there is no network
// device. Two virtiofsd serve the image and the workspace.
//
// Each of those three processes is in a [jail.Jail] that holds only what it
// serves, so that an escape into QEMU finds neither.
package microvm

import (
	"errors"
	"path/filepath"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/node/driver/local"
	"github.com/glovebox-sh/glovebox/internal/node/driver/microvm/jail"
	"github.com/glovebox-sh/glovebox/internal/node/driver/microvm/kernel"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/wire/nodewire"
)

// Driver implements [driver.Driver].
type Driver struct {
	*local.Host
	emulated  bool
	qemu      string
	virtiofsd virtiofsd
	// bootFiles is the directory of the kernel and of the whole initramfs.
	bootFiles string
	// accelerator holds QEMU's arguments for KVM or emulation, and kernelArgs what that adds for the guest.
	accelerator, kernelArgs []string
	// cachedFiles is a share of what virtiofsd may hold open.
	cachedFiles int64
}

// New checks that the host has all that a guest needs, and returns the driver.
// Whether one boots under KVM shows only when it is tried. The directory is that
// of [kernel.Prepare].
func New(host *local.Host, settings nodewire.MicroVM, prepared string) (d *Driver, err error) {
	if runtime.GOARCH != "amd64" {
		return nil, errors.New("the mechanism microvm needs an x86-64 host; use gvisor")
	}
	d = &Driver{Host: host, emulated: settings.Emulation, bootFiles: filepath.Join(host.Directory, "microvm")}
	if d.qemu = firstProgram("/usr/bin/qemu-system-x86_64", "/usr/local/bin/qemu-system-x86_64"); d.qemu == "" {
		return nil, errors.New("the mechanism microvm can't find qemu-system-x86_64; install the package qemu-system-x86")
	}
	if d.virtiofsd, err = findVirtiofsd(); err != nil {
		return nil, err
	}
	guest, err := host.Program("glovebox-guest")
	if err != nil {
		return nil, err
	}
	if err := kernel.Assemble(d.bootFiles, prepared, guest); err != nil {
		return nil, err
	}
	var files unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &files); err != nil {
		return nil, err
	}
	d.cachedFiles = int64(files.Max / 4)
	return d, d.chooseAccelerator()
}

// firstProgram looks only where a jail can see. The node has no PATH.
func firstProgram(paths ...string) string {
	for _, path := range paths {
		if unix.Access(path, unix.X_OK) == nil {
			return path
		}
	}
	return ""
}

// What a machine takes, besides the memory of its commands.
const (
	// guestKernelBytes is for the kernel and the guest, which also need a share of
	// the rest to keep track of it.
	guestKernelBytes, guestKernelShare = 96 << 20, 32
	// runtimeBytes is for QEMU, both virtiofsd, and the host's page tables.
	runtimeBytes = 256 << 20
	baseTasks    = 96
)

func machineBytes(limits sandbox.Limits) int64 {
	const granule = 2 << 20
	memory := int64(limits.MemoryBytes)
	return (guestKernelBytes + memory + memory/guestKernelShare + granule - 1) / granule * granule
}

// cores is two at least, as on gVisor, so that the guest can run beside a command.
func cores(limits sandbox.Limits) int64 { return min(max(2, local.WholeCores(limits)), 255) }

// Footprint implements [driver.Driver]. A guest's processes are no tasks of the host.
func (d *Driver) Footprint(limits sandbox.Limits) driver.Footprint {
	memory := machineBytes(limits)
	return d.WithWorkspace(driver.Footprint{MemoryBytes: runtimeBytes + memory + memory/128, Tasks: baseTasks + cores(limits)}, limits)
}

// Describe implements [driver.Driver].
func (d *Driver) Describe() sandbox.Description {
	description := d.Host.Describe(sandbox.MicroVM)
	hypervisor := "QEMU, with KVM"
	if description.Emulated = d.emulated; d.emulated {
		hypervisor = "QEMU, in software"
	}
	description.Facts = append(description.Facts, sandbox.Fact{Subject: "hypervisor", Detail: hypervisor})
	return description
}

// The host's ids for QEMU and virtiofsd on a node with root. They own nothing,
// and are in a range that neither distributions nor systemd give out.
const (
	qemuID      = 1_900_000_000
	virtiofsdID = qemuID + 1
)

// jailAs returns an empty jail for one of those ids. Without root there is only our own.
func (d *Driver) jailAs(id int) *jail.Jail {
	if !d.HostRoot {
		id = 0
	}
	return &jail.Jail{IDs: []syscall.SysProcIDMap{{HostID: id, Size: 1}}}
}
