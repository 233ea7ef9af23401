package node

import (
	"context"
	"io"
	"io/fs"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/sandbox/fake"
	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// hostPath is in every error of the stub, and must be in none of the node's.
const hostPath = "/srv/glovebox-data"

var errHost = &fs.PathError{Op: "open", Path: hostPath + "/volume", Err: syscall.EIO}

// A program is what the mock guest does with a request, chosen by its argv[0].
type program func(*mockProcess)

// stubDriver makes machines whose guest is a goroutine.
type stubDriver struct {
	bootsOnce     bool
	reusesVolumes bool

	mu       sync.Mutex
	machines []*stubMachine
	programs map[string]program
	// hooks run in the named method of the driver, a machine or a volume, which
	// then fails if they do.
	hooks map[string]func(context.Context) error
}

func (d *stubDriver) hook(method string, hook func(context.Context) error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.hooks[method] = hook
}

// fail makes a method return err from now on. Nil repairs it.
func (d *stubDriver) fail(method string, err error) {
	d.hook(method, func(context.Context) error { return err })
}

func (d *stubDriver) call(ctx context.Context, method string) error {
	d.mu.Lock()
	hook := d.hooks[method]
	d.mu.Unlock()
	if hook == nil {
		return nil
	}
	return hook(ctx)
}

func (d *stubDriver) install(name string, p program) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.programs[name] = p
}

func (d *stubDriver) program(name string) program {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.programs[name]
}

func (d *stubDriver) created() []*stubMachine {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.machines
}

func (*stubDriver) Describe() sandbox.Description {
	return sandbox.Description{Mechanism: sandbox.GVisor}
}

func (*stubDriver) Footprint(limits sandbox.Limits) driver.Footprint {
	return driver.Footprint{MemoryBytes: int64(limits.MemoryBytes), Tasks: limits.PIDsMax, DiskBytes: int64(limits.WorkspaceBytes)}
}

func (d *stubDriver) Create(ctx context.Context, order driver.Order) (driver.Machine, error) {
	if err := d.call(ctx, "Create"); err != nil {
		return nil, err
	}
	m := &stubMachine{order: order, driver: d, files: fake.NewWorkspace()}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.machines = append(d.machines, m)
	return m, nil
}

func (d *stubDriver) DeleteVolume(string) error { return d.call(context.Background(), "DeleteVolume") }

type stubMachine struct {
	order  driver.Order
	files  *fake.Workspace
	driver *stubDriver

	mu    sync.Mutex
	state machineState
}

type machineState struct {
	boots     int
	guest     net.Conn
	throttled bool
	hurried   bool
	assigned  string
	removed   bool
	breaches  driver.Breaches
	exhausted []sandbox.DiskResource
	// undisturbed is what the last command's beginning said.
	undisturbed bool
}

func (m *stubMachine) update(change func(*machineState)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.state)
}

func (m *stubMachine) now() machineState {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state
}

func (m *stubMachine) exhaust(resources ...sandbox.DiskResource) {
	m.update(func(s *machineState) { s.exhausted = resources })
}

func (m *stubMachine) breach(by driver.Breaches) {
	m.update(func(s *machineState) {
		s.breaches.OOMKills += by.OOMKills
		s.breaches.RefusedForks += by.RefusedForks
	})
}

// crash ends the guest, without the node's asking.
func (m *stubMachine) crash() {
	if guest := m.now().guest; guest != nil {
		guest.Close()
	}
}

func (m *stubMachine) Boot(ctx context.Context) (io.ReadWriteCloser, error) {
	if err := m.driver.call(ctx, "Boot"); err != nil {
		return nil, err
	}
	node, guest := net.Pipe()
	m.update(func(s *machineState) { s.boots, s.guest = s.boots+1, guest })
	go m.serveGuest(ctx, guest)
	return node, nil
}

func (m *stubMachine) Hurry() error {
	m.update(func(s *machineState) { s.hurried = true })
	return m.driver.call(context.Background(), "Hurry")
}

func (m *stubMachine) Assign(ctx context.Context, sandboxID string) error {
	m.update(func(s *machineState) { s.assigned = sandboxID })
	return m.driver.call(ctx, "Assign")
}

func (m *stubMachine) Throttle(on bool) error {
	m.update(func(s *machineState) { s.throttled = on })
	return m.driver.call(context.Background(), "Throttle")
}

func (m *stubMachine) Breaches() (driver.Breaches, error) { return m.now().breaches, nil }

func (m *stubMachine) Halt() (string, error) {
	m.crash()
	m.update(func(s *machineState) { s.guest = nil })
	return "stopped in " + hostPath, m.driver.call(context.Background(), "Halt")
}

func (m *stubMachine) Reboots() bool { return !m.driver.bootsOnce }

func (m *stubMachine) Remove() error {
	err := m.driver.call(context.Background(), "Remove")
	m.update(func(s *machineState) { s.removed = err == nil })
	return err
}

func (m *stubMachine) Volume() driver.Volume { return stubVolume{m.files, m} }

type stubVolume struct {
	sandbox.Workspace
	machine *stubMachine
}

func (v stubVolume) BeginCommand(ctx context.Context, undisturbed bool) error {
	v.machine.update(func(s *machineState) { s.undisturbed = undisturbed })
	return v.machine.driver.call(ctx, "BeginCommand")
}

func (v stubVolume) EndCommand(ctx context.Context, _ int) ([]sandbox.FileChange, bool, error) {
	return nil, false, v.machine.driver.call(ctx, "EndCommand")
}

func (v stubVolume) Exhausted() ([]sandbox.DiskResource, error) {
	if err := v.machine.driver.call(context.Background(), "Exhausted"); err != nil {
		return nil, err
	}
	return v.machine.now().exhausted, nil
}

func (v stubVolume) Used(context.Context) (_, _ int64, _ error) { return 0, 0, nil }

func (v stubVolume) Polled() []sandbox.DiskResource { return nil }

func (v stubVolume) Reused() bool { return v.machine.driver.reusesVolumes }

func (v stubVolume) Verify() error { return v.machine.driver.call(context.Background(), "Verify") }

func (m *stubMachine) serveGuest(booting context.Context, conn net.Conn) {
	defer conn.Close()
	if m.driver.call(booting, "guest") != nil {
		return
	}
	session, err := guestwire.GuestSession(conn)
	if err != nil {
		panic(err)
	}
	defer session.Close()
	for {
		conn, err := session.AcceptStream()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			p := &mockProcess{machine: m, conn: conn, stream: guestwire.NewStream(conn), halted: session.CloseChan()}
			switch first, _ := p.stream.Receive(); {
			case first.Type == guestwire.FrameHello:
				p.send(guestwire.FrameHello, guestwire.Hello{Major: guestwire.Major})
			case first.Decode(guestwire.FrameRequest, &p.request) != nil:
			case p.request.Rehearsal:
				m.driver.program("true")(p)
			default:
				m.driver.program(p.request.Argv[0])(p)
			}
		}()
	}
}

// mockProcess is the mock guest's side of one request. It ignores a failure to
// send, which only means that the node has hung up.
type mockProcess struct {
	machine *stubMachine
	request guestwire.Request
	conn    io.Writer
	stream  *guestwire.Stream
	halted  <-chan struct{}
}

func (p *mockProcess) send(frameType guestwire.FrameType, message any) {
	_ = p.stream.Send(frameType, message)
}

func (p *mockProcess) accept() { p.send(guestwire.FrameAccepted, p.request.Identity) }

func (p *mockProcess) print(text string) bool {
	return p.stream.SendRaw(guestwire.FrameStdout, []byte(text)) == nil
}

func (p *mockProcess) exit(code uint8) {
	p.send(guestwire.FrameResult, guestwire.Result{Identity: p.request.Identity, ExitCode: code})
}

func (p *mockProcess) awaitKill() bool {
	return p.stream.Expect(guestwire.FrameKill, new(guestwire.Identity)) == nil
}

// honestPrograms are those that every test has.
func honestPrograms() map[string]program {
	return map[string]program{
		"true": func(p *mockProcess) { p.accept(); p.exit(0) },
		// nap lasts for several readings of the disk.
		"nap": func(p *mockProcess) { p.accept(); time.Sleep(4 * diskPollInterval); p.exit(0) },
		"sleep": func(p *mockProcess) {
			p.accept()
			if p.print("asleep") && p.awaitKill() {
				p.exit(137)
			}
		},
	}
}
