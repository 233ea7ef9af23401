package gvisor

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/node/cgroup"
	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/node/image"
	"github.com/glovebox-sh/glovebox/internal/node/volume"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// machine implements [driver.Machine]. Each resource is nil until it is
// acquired, so Remove also undoes a Create that failed half way.
type machine struct {
	driver *Driver
	limits sandbox.Limits

	root    *image.Root
	bundle  string
	group   *cgroup.Group
	volume  *volume.Volume
	runtime *runtimeProcess
}

// Create implements [driver.Driver].
func (d *Driver) Create(ctx context.Context, digest sandbox.Digest, limits sandbox.Limits, volumeID string) (_ driver.Machine, err error) {
	if volumeID != "" && d.store == nil {
		return nil, errNoVolumes
	}
	m := &machine{driver: d, limits: limits}
	defer func() {
		if err != nil {
			err = errors.Join(err, m.Remove())
		}
	}()
	if m.root, err = d.Images.Acquire(digest); err != nil {
		return nil, err
	}
	if err := checkHidden(d.Directory, m.root.Binds); err != nil {
		return nil, err
	}
	if d.store != nil {
		if err := checkHidden(d.Volumes, m.root.Binds); err != nil {
			return nil, err
		}
	}
	if m.bundle, err = os.MkdirTemp(d.Directory, "sandbox-"); err != nil {
		return nil, err
	}
	if err := writeBundle(m.bundle, m.root, limits, d.user); err != nil {
		return nil, err
	}
	footprint := d.Footprint(limits)
	if m.group, err = d.Cgroups.NewGroup(filepath.Base(m.bundle), footprint.MemoryBytes, footprint.Tasks); err != nil {
		return nil, err
	}
	quota := volume.Quota{Bytes: int64(limits.WorkspaceBytes), Inodes: limits.InodesMax}
	if volumeID == "" {
		m.volume, err = volume.Create(ctx, d.volumes, d.Directory, quota, d.user)
	} else {
		m.volume, err = d.store.Mount(ctx, volumeID, d.Directory, quota, d.user)
	}
	if err != nil {
		return nil, err
	}
	return m, nil
}

var errNoVolumes = sandbox.ErrRejected.Errorf("this node keeps no persistent workspaces; use an ephemeral one, or `glovebox serve`")

// DeleteVolume implements [driver.Driver].
func (d *Driver) DeleteVolume(volumeID string) error {
	if d.store == nil {
		return errNoVolumes
	}
	return d.store.Delete(volumeID)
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

func (m *machine) Boot(context.Context) (io.ReadWriteCloser, error) {
	// runsc sizes the sandbox's CPUs by the quota that it boots under, and gives
	// it two at least. A tighter quota would only slow the boot.
	if err := m.group.LimitCPU(max(2, wholeCores(m.limits)) * 1000); err != nil {
		return nil, err
	}
	workspace, err := m.volume.Export()
	if err != nil {
		return nil, err
	}
	defer workspace.Close()
	if m.runtime, err = m.driver.startRuntime(m.bundle, m.group, workspace); err != nil {
		return nil, err
	}
	return m.runtime.stream, nil
}

func (m *machine) Throttle(on bool) error {
	if on {
		return m.group.LimitCPU(m.limits.CPUMillicores)
	}
	return m.group.LiftCPU()
}

func (m *machine) Breaches() (driver.Breaches, error) {
	kills, killsErr := m.group.OOMKills()
	forks, forksErr := m.group.RefusedForks()
	return driver.Breaches{OOMKills: kills, RefusedForks: forks}, errors.Join(killsErr, forksErr)
}

func (m *machine) Halt() (string, error) {
	if m.runtime == nil {
		return "", nil
	}
	// A throttled process is slow even to die. Should this fail, it still will.
	m.runtime.kill()
	_ = m.group.LiftCPU()
	log, err := m.runtime.wait()
	if err == nil {
		m.runtime = nil
	}
	return log, err
}

func (m *machine) Remove() error {
	_, err := m.Halt()
	errs := []error{err}
	if m.group != nil {
		if err := m.group.Remove(); errors.Is(err, cgroup.ErrPopulated) {
			errs = append(errs, driver.ErrSurvivor)
		} else {
			errs = append(errs, err)
		}
	}
	if m.volume != nil {
		errs = append(errs, m.volume.Unmount())
	}
	if m.bundle != "" {
		errs = append(errs, os.RemoveAll(m.bundle))
	}
	if m.root != nil {
		errs = append(errs, m.root.Close())
		m.root = nil
	}
	return errors.Join(errs...)
}

func (m *machine) Volume() driver.Volume { return m.volume }
