package microvm

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/node/driver/local"
	"github.com/glovebox-sh/glovebox/internal/node/driver/microvm/jail"
	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// machine implements [driver.Machine].
type machine struct {
	*local.Plot
	driver *Driver
	// These are nil while it is halted.
	processes []*local.Process
	stream    *os.File
}

// Create implements [driver.Driver].
func (d *Driver) Create(ctx context.Context, order driver.Order) (driver.Machine, error) {
	plot, err := d.Reserve(ctx, order, d.Footprint(order.Limits))
	if err != nil {
		return nil, err
	}
	return &machine{Plot: plot, driver: d}, nil
}

func (m *machine) Boot(ctx context.Context) (io.ReadWriteCloser, error) {
	// The exact quota would only slow the boot.
	if err := m.Group.LimitCPU(cores(m.Limits) * 1000); err != nil {
		return nil, err
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	m.stream = os.NewFile(uintptr(ends[0]), "guest")
	image, imageErr := m.shareImage()
	workspace, workspaceErr := m.shareWorkspace()
	if err := m.startQEMU(os.NewFile(uintptr(ends[1]), "node"), image, workspace, errors.Join(imageErr, workspaceErr)); err != nil {
		return nil, err
	}
	if err := m.Yield(); err != nil {
		return nil, err
	}
	return m.stream, m.meetInit(ctx)
}

// start runs one of the machine's processes, unless getting its files has failed.
// It closes them either way.
func (m *machine) start(j *jail.Jail, filesErr error, argv []string, files ...*os.File) error {
	cmd, err := j.Command(argv, files...)
	defer local.CloseAll(cmd.ExtraFiles...)
	if err := cmp.Or(filesErr, err); err != nil {
		return err
	}
	process, err := m.Start(cmd)
	if err != nil {
		return err
	}
	m.processes = append(m.processes, process)
	// A guest that has lost a virtiofsd would hang, and must count as dead.
	go func(stream io.Closer) {
		<-process.Ended()
		stream.Close()
	}(m.stream)
	return nil
}

// meetInit waits for the kernel to boot, and tells its init the rest.
func (m *machine) meetInit(ctx context.Context) error {
	if !m.driver.emulated {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, kvmPatience, errNoBootUnderKVM)
		defer cancel()
	}
	stream := m.stream
	defer context.AfterFunc(ctx, func() { stream.Close() })()
	frames := guestwire.NewStream(stream)
	if err := frames.Expect(guestwire.FrameHello, new(guestwire.Hello)); err != nil {
		return errors.Join(cmp.Or(context.Cause(ctx), driver.ErrDiedStarting), err)
	}
	boot := guestwire.Boot{User: m.driver.User, Scratch: driver.ScratchOptions(m.Limits), OpenFiles: guestwire.MaxOpenFiles, CachedFiles: m.driver.cachedFiles}
	boot.Time = time.Now().UnixNano()
	return frames.Send(guestwire.FrameBoot, boot)
}

func (m *machine) Halt() (string, error) {
	// All at once, or each would complain of the others' going.
	for _, process := range m.processes {
		process.Kill()
	}
	var logs []string
	for len(m.processes) > 0 {
		log, err := m.processes[0].Stop()
		if err != nil {
			return strings.Join(logs, "\n"), err
		}
		if m.processes = m.processes[1:]; log != "" {
			logs = append(logs, log)
		}
	}
	m.stream.Close()
	m.stream = nil
	return strings.Join(logs, "\n"), nil
}

func (m *machine) Remove() error {
	_, err := m.Halt()
	return errors.Join(err, m.Release())
}
