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
	"github.com/glovebox-sh/glovebox/internal/node/driver/gvisor/launch"
	"github.com/glovebox-sh/glovebox/internal/node/driver/local"
	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

const streamPipeBytes = 512 << 10

// machine implements [driver.Machine]. Its plot's directory is the bundle.
type machine struct {
	*local.Plot
	driver *Driver
	// These are nil while it is halted.
	runtime *local.Process
	stream  io.Closer
}

// Create implements [driver.Driver].
func (d *Driver) Create(ctx context.Context, order driver.Order) (driver.Machine, error) {
	plot, err := d.Reserve(ctx, order, d.Footprint(order.Limits))
	if err != nil {
		return nil, err
	}
	if err := writeBundle(plot.Directory, plot.Root, order.Limits, d.User); err != nil {
		return nil, errors.Join(err, plot.Release())
	}
	return &machine{Plot: plot, driver: d}, nil
}

func runscArgs() []string {
	return []string{
		launch.Name,
		// runsc puts its control socket in /tmp when this path is long.
		"--root=/proc/self/cwd/" + launch.StateDirectory,
		"--platform=systrap",
		"--network=none",
		// runsc's own namespace has no interface already.
		"--gofer-network-namespace=host",
		"--overlay2=none",
		"--ignore-cgroups",
		"--in-sandbox-cgroup=v2",
		"run",
		fmt.Sprintf("--pass-fd=%d:3", launch.FromNodeFD),
		fmt.Sprintf("--pass-fd=%d:4", launch.ToNodeFD),
		fmt.Sprintf("--exec-fd=%d", launch.GuestFD),
		"sandbox",
	}
}

func (m *machine) Boot(context.Context) (_ io.ReadWriteCloser, err error) {
	// runsc sizes the sandbox's CPUs by the quota that it boots under, and gives
	// it two at least. A tighter quota would only slow the boot.
	if err := m.Group.LimitCPU(max(2, local.WholeCores(m.Limits)) * 1000); err != nil {
		return nil, err
	}
	workspace, workspaceErr := m.Workspace.Export()
	guest, guestErr := os.Open(m.driver.guest)
	fromNode, toGuest, inErr := os.Pipe()
	fromGuest, toNode, outErr := os.Pipe()
	defer local.CloseAll(workspace, guest, fromNode, toNode)
	defer func() {
		if err != nil {
			local.CloseAll(toGuest, fromGuest)
		}
	}()
	if err := errors.Join(workspaceErr, guestErr, inErr, outErr); err != nil {
		return nil, err
	}

	// Each read is dear under gVisor, so let one take a whole window. Without root
	// this would come out of an allowance that all the user's pipes share.
	if m.driver.HostRoot {
		_, _ = unix.FcntlInt(fromNode.Fd(), unix.F_SETPIPE_SZ, streamPipeBytes) // The default is only slower.
	}

	const firstExtraFD = 3
	files := make([]*os.File, launch.GuestFD+1)
	files[launch.FromNodeFD], files[launch.ToNodeFD] = fromNode, toNode
	files[launch.WorkspaceFD], files[launch.GuestFD] = workspace, guest
	if m.runtime, err = m.Start(&exec.Cmd{
		Path: m.driver.runsc, Args: runscArgs(), Dir: m.Directory,
		Env: []string{"GVISOR_SIDECAR_BINARIES_DIR=" + m.driver.sidecars}, ExtraFiles: files[firstExtraFD:],
	}); err != nil {
		return nil, err
	}
	stream := guestwire.Duplex{Reader: fromGuest, Writer: toGuest, Closers: []io.Closer{fromGuest, toGuest}}
	m.stream = stream
	return stream, m.Yield()
}

func (m *machine) Halt() (string, error) {
	if m.runtime == nil {
		return "", nil
	}
	log, err := m.runtime.Stop()
	if err == nil {
		m.stream.Close()
		m.runtime, m.stream = nil, nil
	}
	return log, err
}

func (m *machine) Remove() error {
	_, err := m.Halt()
	return errors.Join(err, m.Release())
}
