package local

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/glovebox-sh/glovebox/internal/node/cgroup"
	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/node/image"
	"github.com/glovebox-sh/glovebox/internal/node/volume"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Plot is all that one machine has of its host. Each resource is nil until it is
// acquired, so Release also undoes a Reserve that failed half way.
type Plot struct {
	Limits sandbox.Limits
	Root   *image.Root
	// Directory is the machine's own, and starts empty.
	Directory string
	// Group is capped at the machine's footprint. It is nil after [Host.ForDaemon].
	Group     *cgroup.Group
	Workspace *volume.Volume

	priority sync.Mutex
	// patient says that it is a spare that nobody is waiting for, and idle that its group has been told.
	patient, idle bool
}

// Reserve returns the plot for a new machine.
func (h *Host) Reserve(ctx context.Context, order driver.Order, footprint driver.Footprint) (*Plot, error) {
	p, err := h.ReserveBare(order, footprint)
	if err != nil {
		return nil, err
	}
	if err := h.AddWorkspace(ctx, p, order); err != nil {
		return nil, errors.Join(err, p.Release())
	}
	return p, nil
}

// ReserveBare returns a plot that still needs [Host.AddWorkspace].
func (h *Host) ReserveBare(order driver.Order, footprint driver.Footprint) (_ *Plot, err error) {
	if order.VolumeID != "" && h.store == nil {
		return nil, errNoVolumes
	}
	p := &Plot{Limits: order.Limits, patient: order.Spare()}
	defer func() {
		if err != nil {
			err = errors.Join(err, p.Release())
		}
	}()
	if p.Root, err = h.Images.Acquire(order.Image); err != nil {
		return nil, err
	}
	if order.Spare() {
		p.Root.Loosen()
	}
	if err := checkHidden(h.Directory, p.Root.Binds); err != nil {
		return nil, err
	}
	if h.store != nil {
		if err := checkHidden(h.Volumes, p.Root.Binds); err != nil {
			return nil, err
		}
	}
	if p.Directory, err = os.MkdirTemp(h.Directory, "sandbox-"); err != nil {
		return nil, err
	}
	if h.Cgroups != nil {
		if p.Group, err = h.Cgroups.NewGroup(filepath.Base(p.Directory), footprint.MemoryBytes, footprint.Tasks); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// AddWorkspace gives a plot its volume.
func (h *Host) AddWorkspace(ctx context.Context, p *Plot, order driver.Order) (err error) {
	quota := volume.Quota{Bytes: int64(p.Limits.WorkspaceBytes), Inodes: p.Limits.InodesMax}
	if order.VolumeID == "" {
		p.Workspace, err = volume.Create(ctx, h.volumes, h.Directory, quota, h.User)
	} else {
		p.Workspace, err = h.store.Mount(ctx, order.VolumeID, h.Directory, quota, h.User)
	}
	return err
}

// checkHidden refuses an image that would show sandboxes the node's own directory.
func checkHidden(directory string, binds []string) error {
	directory, err := filepath.EvalSymlinks(directory)
	if err != nil {
		return err
	}
	for _, bind := range binds {
		if strings.HasPrefix(directory, bind+"/") {
			return sandbox.ErrRejected.Errorf("the data directory is under %s, which this image shows to sandboxes; move it, or use another image", bind)
		}
	}
	return nil
}

// Yield puts a spare at idle priority. Call it after the last [Plot.Start]: a
// child that starved before its exec would hold up the whole node.
func (p *Plot) Yield() error {
	p.priority.Lock()
	defer p.priority.Unlock()
	if p.idle = p.patient; !p.idle {
		return nil
	}
	return p.Group.SetIdle(true)
}

// Hurry implements a part of [driver.Machine].
func (p *Plot) Hurry() error {
	p.priority.Lock()
	defer p.priority.Unlock()
	wasIdle := p.idle
	if p.patient, p.idle = false, false; !wasIdle {
		return nil
	}
	return p.Group.SetIdle(false)
}

// Assign implements a part of [driver.Machine].
func (p *Plot) Assign(context.Context, string) error { return p.Root.Hold() }

// Throttle implements a part of [driver.Machine].
func (p *Plot) Throttle(on bool) error {
	if on {
		return p.Group.LimitCPU(p.Limits.CPUMillicores)
	}
	return p.Group.LiftCPU()
}

// Breaches implements a part of [driver.Machine].
func (p *Plot) Breaches() (driver.Breaches, error) {
	kills, killsErr := p.Group.OOMKills()
	forks, forksErr := p.Group.RefusedForks()
	return driver.Breaches{OOMKills: kills, RefusedForks: forks}, errors.Join(killsErr, forksErr)
}

// Reboots implements a part of [driver.Machine].
func (*Plot) Reboots() bool { return true }

// Volume implements a part of [driver.Machine].
func (p *Plot) Volume() driver.Volume { return p.Workspace }

// Release gives back the plot of a machine that has halted. It carries on past a
// failed step, and may then be called again.
func (p *Plot) Release() error {
	var errs []error
	if p.Group != nil {
		if err := p.Group.Remove(); errors.Is(err, cgroup.ErrPopulated) {
			errs = append(errs, driver.ErrSurvivor)
		} else {
			errs = append(errs, err)
		}
	}
	if p.Workspace != nil {
		errs = append(errs, p.Workspace.Unmount())
	}
	if p.Directory != "" {
		errs = append(errs, os.RemoveAll(p.Directory))
	}
	if p.Root != nil {
		errs = append(errs, p.Root.Close())
		p.Root = nil
	}
	return errors.Join(errs...)
}
