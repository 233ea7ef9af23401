// Package gvisor is the default driver. It boots each sandbox on gVisor's
// user-space kernel, with the systrap platform, and so needs neither Docker nor
// KVM. The stream is two inherited pipes, and the workspace is a local volume.
package gvisor

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/node/driver/local"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Driver implements [driver.Driver].
type Driver struct {
	*local.Host
	runsc, guest string
	sidecars     string
}

// sidecarNames are the programs that runsc starts. glovebox-runsc is all of them.
var sidecarNames = []string{"gvisor_sentry", "gvisor-sentry-prewarmer", "gvisor-proc-umounter"}

// New checks that the host can run sandboxes, and returns the driver.
func New(host *local.Host) (d *Driver, err error) {
	d = &Driver{Host: host, sidecars: filepath.Join(host.Directory, "gvisor-bin")}
	if d.runsc, err = host.Program("glovebox-runsc"); err != nil {
		return nil, err
	}
	if d.guest, err = host.Program("glovebox-guest"); err != nil {
		return nil, err
	}
	errs := []error{os.Mkdir(d.sidecars, 0o700)}
	for _, name := range sidecarNames {
		errs = append(errs, os.Symlink(d.runsc, filepath.Join(d.sidecars, name)))
	}
	return d, errors.Join(errs...)
}

// What gVisor itself takes from the host.
const (
	baseMemoryBytes   = 64 << 20
	memoryBytesPerPID = 1 << 20
	baseTasks         = 128
	tasksPerPID       = 3
	// tasksPerCore allows for the Sentry's threads, which grow with its CPUs.
	tasksPerCore = 8
)

// Footprint implements [driver.Driver]. Hitting a host limit takes the whole
// sandbox down, so each leaves the guest room to stop the command first.
func (d *Driver) Footprint(limits sandbox.Limits) driver.Footprint {
	memory := int64(limits.MemoryBytes)
	return d.WithWorkspace(driver.Footprint{
		MemoryBytes: baseMemoryBytes + memory + max(memory, limits.PIDsMax*memoryBytesPerPID),
		Tasks:       baseTasks + limits.PIDsMax*tasksPerPID + local.WholeCores(limits)*tasksPerCore,
	}, limits)
}

// Describe implements [driver.Driver].
func (d *Driver) Describe() sandbox.Description { return d.Host.Describe(sandbox.GVisor) }
