package gvisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/node/driver/local"
	"github.com/glovebox-sh/glovebox/internal/runsclaunch"
	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

const streamPipeBytes = 512 << 10

// machine implements [driver.Machine]. Its plot's directory is the bundle.
type machine struct {
	*local.Plot
	driver *Driver
	// These are nil while it is halted.
	runtime  *local.Process
	stream   io.ReadWriteCloser
	handover *os.File
}

// Create implements [driver.Driver].
func (d *Driver) Create(ctx context.Context, order driver.Order) (driver.Machine, error) {
	plot, err := d.ReserveBare(order, d.Footprint(order.Limits))
	if err != nil {
		return nil, err
	}
	m := &machine{Plot: plot, driver: d}
	if err = writeBundle(plot.Directory, plot.Root, order.Limits, d.User); err == nil {
		err = m.launch()
	}
	if err == nil {
		err = d.AddWorkspace(ctx, plot, order)
	}
	if err != nil {
		return nil, errors.Join(err, m.Remove())
	}
	return m, nil
}

func runscArgs() []string {
	return []string{
		runsclaunch.Name,
		// runsc puts its control socket in /tmp when this path is long.
		"--root=/proc/self/cwd/" + runsclaunch.StateDirectory,
		"--platform=systrap",
		"--network=none",
		// runsc's own namespace has no interface already.
		"--gofer-network-namespace=host",
		"--overlay2=none",
		"--ignore-cgroups",
		"--in-sandbox-cgroup=v2",
		"run",
		fmt.Sprintf("--pass-fd=%d:3", runsclaunch.FromNodeFD),
		fmt.Sprintf("--pass-fd=%d:4", runsclaunch.ToNodeFD),
		fmt.Sprintf("--exec-fd=%d", runsclaunch.GuestFD),
		"sandbox",
	}
}

func (m *machine) Boot(context.Context) (io.ReadWriteCloser, error) {
	if m.runtime == nil {
		if err := m.launch(); err != nil {
			return nil, err
		}
	}
	workspace, err := m.Workspace.Export()
	if err != nil {
		return nil, err
	}
	defer local.CloseAll(workspace, m.handover)
	if err := runsclaunch.SendWorkspace(m.handover, workspace); err != nil {
		return nil, errors.Join(driver.ErrDiedStarting, err)
	}
	return m.stream, nil
}

// launch starts runsc, which then waits for its workspace.
func (m *machine) launch() (err error) {
	// runsc sizes the sandbox's CPUs by the quota that it boots under, and gives
	// it two at least. A tighter quota would only slow the boot.
	if err := m.Group.LimitCPU(max(2, local.WholeCores(m.Limits)) * 1000); err != nil {
		return err
	}
	handover, theirHandover, handoverErr := runsclaunch.Handover()
	guest, guestErr := os.Open(m.driver.guest)
	fromNode, toGuest, inErr := os.Pipe()
	fromGuest, toNode, outErr := os.Pipe()
	defer local.CloseAll(theirHandover, guest, fromNode, toNode)
	defer func() {
		if m.runtime == nil {
			local.CloseAll(handover, toGuest, fromGuest)
		}
	}()
	if err := errors.Join(handoverErr, guestErr, inErr, outErr); err != nil {
		return err
	}

	// Each read is dear under gVisor, so let one take a whole window. Without root
	// this would come out of an allowance that all the user's pipes share.
	if m.driver.HostRoot {
		_, _ = unix.FcntlInt(fromNode.Fd(), unix.F_SETPIPE_SZ, streamPipeBytes) // The default is only slower.
	}

	const firstExtraFD = 3
	files := make([]*os.File, runsclaunch.GuestFD+1)
	files[runsclaunch.FromNodeFD], files[runsclaunch.ToNodeFD] = fromNode, toNode
	files[runsclaunch.HandoverFD], files[runsclaunch.GuestFD] = theirHandover, guest
	if m.runtime, err = m.Start(&exec.Cmd{
		Path: m.driver.runsc, Args: runscArgs(), Dir: m.Directory,
		Env: []string{"GVISOR_SIDECAR_BINARIES_DIR=" + m.driver.sidecars}, ExtraFiles: files[firstExtraFD:],
	}); err != nil {
		return err
	}
	m.stream, m.handover = guestwire.Duplex{Reader: fromGuest, Writer: toGuest, Closers: []io.Closer{fromGuest, toGuest}}, handover
	return m.Yield()
}

func (m *machine) Halt() (string, error) {
	if m.runtime == nil {
		return "", nil
	}
	log, err := m.runtime.Stop()
	if err == nil {
		m.stream.Close()
		m.handover.Close()
		m.runtime, m.stream, m.handover = nil, nil, nil
	}
	return log, err
}

func (m *machine) Remove() error {
	_, err := m.Halt()
	return errors.Join(err, m.Release())
}
