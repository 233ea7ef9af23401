package node

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A fixture is a node on a stub driver. A test that boots a guest can't run
// under synctest, because yamux shares its timers between all sessions.
type fixture struct {
	*testing.T
	*stubDriver
	node *Node
	log  logBuffer
}

// newFixture also checks that shutting down removes every machine.
func newFixture(t *testing.T, adjust ...func(*Config)) *fixture {
	f := &fixture{T: t, stubDriver: &stubDriver{programs: honestPrograms(), hooks: map[string]func(context.Context) error{}}}
	config := Config{
		Drivers:  []driver.Driver{f.stubDriver},
		Ceilings: sandbox.HardCeilings(),
		Capacity: sandbox.Capacity{Sandboxes: 100, MemoryOvercommit: 1, TaskOvercommit: 1, DiskOvercommit: 1, FreeDiskBytes: 1 << 30},
		Host: Host{
			Size:     driver.Footprint{MemoryBytes: 1 << 40, Tasks: 1 << 20, DiskBytes: 1 << 40},
			FreeDisk: func() (int64, error) { return 1 << 40, nil },
		},
		Log: slog.New(slog.NewTextHandler(&f.log, nil)),
	}
	for _, adjust := range adjust {
		adjust(&config)
	}
	f.node = New(config)
	t.Cleanup(func() {
		f.fail("Remove", nil)
		f.must(f.node.Shutdown(context.Background()))
		for i, m := range f.created() {
			if state := m.now(); !state.removed || state.guest != nil {
				t.Errorf("machine %d was left as %+v", i, state)
			}
		}
	})
	return f
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(line)
}

func (b *logBuffer) count(text string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Count(b.text.String(), text)
}

func newSpec() sandbox.Spec {
	return sandbox.Spec{
		EnvironmentID: rand.Text(), TenantID: "tenant", RunID: "run",
		ImageDigest: sandbox.Digest("sha256:" + strings.Repeat("a", 64)),
		OnQuota:     sandbox.QuotaKill, Filter: sandbox.DefaultFilter(),
		Limits: sandbox.Limits{
			CPUMillicores: 1000, MemoryBytes: 64 << 20, PIDsMax: 32, WorkspaceBytes: 16 << 20, InodesMax: 100, TemporaryBytes: 1 << 20,
			WallClockSeconds: 60, FilesChangedMax: 10, StartBudgetSeconds: 60, LifetimeSeconds: 3600,
		},
	}
}

const outputCap = 100_000

func newCommand(program string) sandbox.Command {
	return sandbox.Command{ID: rand.Text(), Argv: []string{program}, MaximumOutputBytes: outputCap}
}

// box is a sandbox that a fixture has started.
type box struct {
	*fixture
	handle  sandbox.Handle
	machine *stubMachine
}

func (f *fixture) provision(spec sandbox.Spec) box {
	f.Helper()
	handle, err := f.node.Provision(f.Context(), spec)
	f.must(err)
	for _, m := range slices.Backward(f.created()) {
		if m.order.SandboxID == spec.EnvironmentID || m.now().assigned == spec.EnvironmentID {
			return box{f, handle, m}
		}
	}
	f.Fatal("the sandbox has no machine")
	return box{}
}

func newBox(t *testing.T) box { return newFixture(t).provision(newSpec()) }

// reply is what Execute returned.
type reply struct {
	sandbox.Result
	err error
}

func (b box) execute(ctx context.Context, command sandbox.Command, sink sandbox.Sink) reply {
	result, err := b.node.Execute(ctx, b.handle, command, sink)
	return reply{result, err}
}

func (b box) run(program string) reply { return b.execute(b.Context(), newCommand(program), nil) }

// runAs runs a program that has no name.
func (b box) runAs(p program) reply {
	b.install("test", p)
	return b.run("test")
}

// start returns once the command has written something.
func (b box) start(ctx context.Context, command sandbox.Command) <-chan reply {
	replies, wrote := make(chan reply, 1), make(chan struct{})
	announce := sync.OnceFunc(func() { close(wrote) })
	go func() {
		defer announce()
		replies <- b.execute(ctx, command, func(sandbox.Event) { announce() })
	}()
	<-wrote
	return replies
}

// enqueue returns once the command is waiting behind another.
func (b box) enqueue(ctx context.Context, command sandbox.Command) <-chan reply {
	s, err := b.node.find(b.handle)
	b.must(err)
	replies := make(chan reply, 1)
	go func() { replies <- b.execute(ctx, command, nil) }()
	b.eventually("the command is queued", func() bool {
		s.commands.mu.Lock()
		defer s.commands.mu.Unlock()
		return s.commands.known[command.ID] != nil
	})
	return replies
}

func (b box) destroy() error { return b.node.Destroy(b.Context(), b.handle) }

// destroyAndRemove also waits for the removal, which no caller of Destroy does.
func (b box) destroyAndRemove() error { return b.node.Reap(b.Context(), b.handle.EnvironmentID) }

// wantEnded checks that the sandbox is gone, and is removed without being asked.
func (b box) wantEnded() {
	b.Helper()
	b.eventually("the machine is removed", func() bool { return b.machine.now().removed })
	b.wantError(b.run("true").err, sandbox.ErrGone)
	b.wantError(b.node.Workspace(b.handle).Mkdir(b.Context(), "a"), sandbox.ErrGone)
}

// wantUsable checks that a command runs, and whether it is told of a reboot.
func (b box) wantUsable(reset bool) {
	b.Helper()
	got := b.run("true")
	b.wantExit(got, 0)
	if got.ProcessesReset != reset {
		b.Errorf("ProcessesReset is %t, want %t", got.ProcessesReset, reset)
	}
	if !b.machine.now().throttled {
		b.Error("the machine runs without its CPU quota")
	}
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// wantError also checks that the error may cross the port.
func (f *fixture) wantError(err error, want sandbox.Code) {
	f.Helper()
	if !errors.Is(err, want) || strings.Contains(err.Error(), hostPath) {
		f.Fatalf("got the error %v, want %s and no host path", err, want)
	}
}

func (f *fixture) wantAlert(err error) {
	f.Helper()
	f.wantError(err, sandbox.ErrEscapeSuspected)
	if f.log.count("alert="+string(sandbox.ErrEscapeSuspected)) == 0 {
		f.Error("the log has no alert")
	}
}

func (f *fixture) wantExit(got reply, code int) {
	f.Helper()
	if got.err != nil || got.KilledBy != "" || got.ExitCode == nil || *got.ExitCode != code {
		f.Fatalf("got %+v, want the exit code %d", got, code)
	}
}

func (f *fixture) wantKilled(got reply, reason sandbox.KillReason) {
	f.Helper()
	if got.err != nil || got.KilledBy != reason || got.ExitCode != nil || got.TimedOut != (reason == sandbox.KilledTimeout) {
		f.Fatalf("got killed_by %q, timed_out %t, exit code %v and error %v; want %s", got.KilledBy, got.TimedOut, got.ExitCode, got.err, reason)
	}
}

func (f *fixture) eventually(what string, holds func() bool) {
	f.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			f.Fatalf("gave up waiting until %s", what)
		}
	}
}

// hang is a hook that returns only when its context ends.
func hang(ctx context.Context) error {
	<-ctx.Done()
	return errors.Join(ctx.Err(), errHost)
}
