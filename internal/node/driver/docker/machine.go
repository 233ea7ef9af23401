package docker

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/node/driver/local"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// machine implements [driver.Machine]. Each boot is a new container.
type machine struct {
	*local.Plot
	driver *Driver
	// skeleton is the daemon's id for the image, and binds complete it.
	skeleton string
	binds    []mount.Mount
	breaches driver.Breaches
	// container is that of the last boot.
	container string

	// These are nil while it is halted.
	stdio  *attachment
	tether *tether
}

// Create implements [driver.Driver].
func (d *Driver) Create(ctx context.Context, order driver.Order) (driver.Machine, error) {
	plot, err := d.Reserve(ctx, order, d.Footprint(order.Limits))
	if err != nil {
		return nil, err
	}
	m := &machine{Plot: plot, driver: d}
	if err := m.prepare(ctx); err != nil {
		return nil, errors.Join(err, m.Remove())
	}
	return m, nil
}

func (m *machine) prepare(ctx context.Context) error {
	skeleton, binds, err := outline(m.Root)
	if err != nil {
		return err
	}
	if m.binds = binds; !m.driver.HostRoot {
		workspace := mount.Mount{Type: mount.TypeBind, Source: filepath.Join(m.Directory, "workspace"), Target: sandbox.WorkspaceRoot}
		accounts, err := m.renameUser()
		if err := cmp.Or(err, m.Workspace.Link(workspace.Source)); err != nil {
			return err
		}
		m.binds = append(append(m.binds, accounts...), workspace)
	}
	err = m.driver.records.add(ctx, func(ctx context.Context) (err error) {
		m.skeleton, err = m.importSkeleton(ctx, skeleton)
		return err
	})
	return refusal("importing the image's outline", err)
}

func (m *machine) Boot(ctx context.Context) (io.ReadWriteCloser, error) {
	d := m.driver
	listener, done, err := m.Listen(tetherName)
	if err != nil {
		return nil, err
	}
	defer done()
	// Only the container can reach the file, as the plot's directory is private.
	if err := os.Chmod(filepath.Join(m.Directory, tetherName), 0o666); err != nil { //nolint:gosec // See above.
		return nil, err
	}
	if m.container != "" {
		_, _ = d.daemon.ContainerRemove(ctx, m.container, client.ContainerRemoveOptions{Force: true}) // Else it goes with the machine.
	}
	err = d.records.add(ctx, func(ctx context.Context) error {
		created, err := d.daemon.ContainerCreate(ctx, m.containerSpec())
		m.container = created.ID
		return err
	})
	if err == nil {
		m.stdio, err = m.attach(ctx)
	}
	if err == nil {
		_, err = d.daemon.ContainerStart(ctx, m.container, client.ContainerStartOptions{})
	}
	if err != nil {
		return nil, refusal("starting a container", err)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func(ended <-chan struct{}) {
		select {
		case <-ended:
		case <-ctx.Done():
		}
		_ = listener.SetDeadline(time.Now()) // It may have been closed.
	}(m.stdio.ended)
	if m.tether, err = acceptTether(listener); err != nil || !d.HostRoot {
		return m.stdio, err
	}
	workspace, err := m.Workspace.Export()
	if err != nil {
		return nil, err
	}
	defer workspace.Close()
	return m.stdio, m.tether.mount(workspace, sandbox.WorkspaceRoot)
}

// Throttle lifts the quota only to whole cores. That makes a kill prompt enough, and
// spares most sandboxes the call.
func (m *machine) Throttle(on bool) error {
	millicores := m.Limits.CPUMillicores
	if millicores%1000 == 0 {
		return nil
	}
	if !on {
		millicores = local.WholeCores(m.Limits) * 1000
	}
	ctx, cancel := context.WithTimeout(context.Background(), daemonPatience)
	defer cancel()
	_, err := m.driver.daemon.ContainerUpdate(ctx, m.container, client.ContainerUpdateOptions{Resources: new(cpuQuota(millicores))})
	return refusal("setting the CPU quota", err)
}

// Breaches counts only what ended the guest. The rest it reads and reports itself.
func (m *machine) Breaches() (driver.Breaches, error) { return m.breaches, nil }

func (m *machine) Halt() (log string, err error) {
	// Without a tether the guest has run no command, and ends when it finds none.
	if m.tether != nil {
		crashed := m.tether.hasEnded()
		if err := m.tether.cut(); err != nil {
			return "", err
		}
		if m.tether = nil; crashed && m.ranOutOfMemory() {
			m.breaches.OOMKills++
		}
	}
	if m.stdio != nil {
		m.stdio.Close()
		<-m.stdio.ended
		log = strings.TrimSpace(string(m.stdio.stderr))
	}
	m.stdio = nil
	return log, nil
}

func (m *machine) ranOutOfMemory() bool {
	ctx, cancel := context.WithTimeout(context.Background(), daemonPatience)
	defer cancel()
	stopped := m.driver.daemon.ContainerWait(ctx, m.container, client.ContainerWaitOptions{})
	select {
	case <-stopped.Result:
	case err := <-stopped.Error:
		m.driver.records.log.Warn("can't learn why a container ended", "error", err)
		return false
	}
	answer, err := m.driver.daemon.ContainerInspect(ctx, m.container, client.ContainerInspectOptions{})
	return err == nil && answer.Container.State != nil && answer.Container.State.OOMKilled
}

func (m *machine) Remove() error {
	_, err := m.Halt()
	if err = errors.Join(err, m.Release()); err == nil {
		m.driver.records.forget(m.Directory)
	}
	return err
}
