package microvm

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/node/driver/microvm/kernel"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

const bootPath = "/boot"

// The descriptors that QEMU inherits.
const (
	streamFD = 3 + iota
	imageFD
	workspaceFD
)

var kernelArgs = []string{
	// The console is the node's log, and has only the guest's last words and a panic.
	"console=ttyS0", "loglevel=1",
	// A panic resets the machine at once, which ends QEMU.
	"panic=-1", "reboot=t",
	"pci=off", "edd=off", "cryptomgr.notests",
	// Memory counts when it is touched, as on gVisor, and not when it is asked for.
	"sysctl.vm.overcommit_memory=1",
}

func (d *Driver) qemuArgv(limits sandbox.Limits) []string {
	memory := machineBytes(limits)
	argv := append([]string{d.qemu}, d.accelerator...)
	for _, option := range [][]string{
		// Under KVM there would be no clock chip, and Linux would wait for one.
		{"-machine", "microvm,rtc=on,memory-backend=ram"},
		{"-nodefaults", "-no-user-config", "-nic", "none", "-display", "none", "-no-reboot"},
		{"-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny"},
		{"-smp", strconv.FormatInt(cores(limits), 10), "-m", fmt.Sprintf("%dM", memory>>20)},
		// virtiofsd works in the guest's memory.
		{"-object", fmt.Sprintf("memory-backend-memfd,id=ram,size=%d,share=on", memory)},
		{"-kernel", filepath.Join(bootPath, kernel.ImageFile), "-initrd", filepath.Join(bootPath, kernel.InitramfsFile)},
		{"-append", strings.Join(slices.Concat(kernelArgs, d.kernelArgs, []string{"--", string(guestwire.AsInit)}), " ")},
		{"-chardev", "stdio,id=console,signal=off", "-serial", "chardev:console"},
		{"-global", "virtio-mmio.force-legacy=false"},
		{"-device", "virtio-serial-device,max_ports=2"},
		socket("stream", streamFD),
		{"-device", "virtserialport,chardev=stream"},
		virtiofs(guestwire.ImageTag, imageFD),
		virtiofs(guestwire.WorkspaceTag, workspaceFD),
	} {
		argv = append(argv, option...)
	}
	return argv
}

func socket(id string, fd int) []string {
	return []string{"-chardev", fmt.Sprintf("socket,id=%s,fd=%d", id, fd)}
}

func virtiofs(tag string, fd int) []string {
	return append(socket(tag, fd), "-device", "vhost-user-fs-device,chardev="+tag+",tag="+tag)
}

// startQEMU takes the files over.
func (m *machine) startQEMU(stream, image, workspace *os.File, err error) error {
	j := m.driver.jailAs(qemuID)
	j.Powerless = true
	j.Show(bootPath, m.driver.bootFiles)
	if !m.driver.emulated {
		m.driver.offerKVM(j)
	}
	return m.start(j, err, m.driver.qemuArgv(m.Limits), stream, image, workspace)
}
