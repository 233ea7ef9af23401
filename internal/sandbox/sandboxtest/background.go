package sandboxtest

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// TestBackground checks the contracts of [sandbox.Processes] and [sandbox.Contexts],
// and of cells. It needs a node that runs things.
func TestBackground(t *testing.T, newFixture func(t *testing.T) EnvironmentFixture) {
	for _, test := range []struct {
		name string
		run  func(backgroundTest)
	}{
		{"StreamsAndEnds", backgroundTest.streamsAndEnds},
		{"BadProcessesAreRefused", backgroundTest.badProcessesAreRefused},
		{"BesideCommands", backgroundTest.besideCommands},
		{"ChildrenLinger", backgroundTest.childrenLinger},
		{"UnreadOutput", backgroundTest.unreadOutput},
		{"Terminal", backgroundTest.terminal},
		{"FileTool", backgroundTest.fileTool},
		{"GrantsAreExclusive", backgroundTest.grantsAreExclusive},
		{"LimitsAreShared", backgroundTest.limitsAreShared},
		{"Usage", backgroundTest.usage},
		{"CellsKeepState", backgroundTest.cellsKeepState},
		{"CellsRecover", backgroundTest.cellsRecover},
	} {
		t.Run(test.name, func(t *testing.T) {
			e := environmentTest{T: t, fixture: newFixture(t)}
			test.run(backgroundTest{environmentTest: e, node: e.fixture.Node, handle: e.provision(func(spec *sandbox.Spec) {
				spec.Limits.MemoryBytes, spec.Limits.TemporaryBytes, spec.Limits.PIDsMax = 256<<20, 32<<20, 64
			})})
		})
	}
}

// backgroundTest is one test and its sandbox.
type backgroundTest struct {
	environmentTest
	node   sandbox.Node
	handle sandbox.Handle
}

func script(source string, changes ...func(*sandbox.Process)) sandbox.Process {
	process := sandbox.Process{ID: rand.Text(), Argv: []string{"sh", "-c", source}}
	for _, change := range changes {
		change(&process)
	}
	return process
}

func withStdin(p *sandbox.Process) { p.Stdin = true }

// followed is a process, and its output so far.
type followed struct {
	backgroundTest
	sandbox.ProcessInfo
	offset         int64
	stdout, stderr []byte
}

func (t backgroundTest) spawn(process sandbox.Process) *followed {
	t.Helper()
	info, err := t.node.LaunchProcess(t.Context(), t.handle, process)
	t.must(err)
	return &followed{backgroundTest: t, ProcessInfo: info}
}

func (f *followed) readOn() sandbox.ProcessOutput {
	f.Helper()
	read := sandbox.ProcessRead{Offset: f.offset, MaxBytes: 1 << 20, Wait: sandbox.MaxProcessWait, Reader: "test"}
	output, err := f.node.ReadProcess(f.Context(), f.handle, f.ID, read)
	f.must(err)
	if output.Skipped > 0 || output.Next == f.offset && output.Info.End == nil {
		f.Fatalf("after %.300q and %.300q, a read skipped %d bytes and moved on by %d", f.stdout, f.stderr, output.Skipped, output.Next-f.offset)
	}
	for _, chunk := range output.Chunks {
		if chunk.Stream == sandbox.Stdout {
			f.stdout = append(f.stdout, chunk.Data...)
		} else {
			f.stderr = append(f.stderr, chunk.Data...)
		}
	}
	f.ProcessInfo, f.offset = output.Info, output.Next
	return output
}

// expect reads until the text has come, and forgets the output up to its end.
func (f *followed) expect(text string) *followed {
	f.Helper()
	for complete := false; ; complete = f.readOn().Complete() {
		if _, rest, found := bytes.Cut(f.stdout, []byte(text)); found {
			f.stdout = rest
			return f
		} else if complete {
			f.Fatalf("it ended (%s) with %q and %q, and no %q", describeEnd(f.End), f.stdout, f.stderr, text)
		}
	}
}

func describeEnd(end *sandbox.ProcessEnd) string {
	if end.ExitCode == nil {
		return string(end.KilledBy)
	}
	return fmt.Sprint(*end.ExitCode, end.KilledBy)
}

// wantEnd takes an exit code or a kill reason.
func (f *followed) wantEnd(want any) *followed {
	f.Helper()
	for !f.readOn().Complete() {
	}
	if got := strings.TrimSpace(describeEnd(f.End)); got != fmt.Sprint(want) {
		f.Errorf("%q ended with %s, want %v; it wrote %.300q and %.300q", f.Argv, got, want, f.stdout, f.stderr)
	}
	return f
}

func (f *followed) write(text string) error {
	return f.node.WriteProcess(f.Context(), f.handle, f.ID, sandbox.ProcessInput{Data: []byte(text)})
}

func (f *followed) signal(signal sandbox.Signal) *followed {
	f.Helper()
	f.must(f.node.SignalProcess(f.Context(), f.handle, f.ID, signal))
	return f
}

// wantEcho shows that a cat still runs.
func (f *followed) wantEcho() {
	f.Helper()
	f.must(f.write("still here\n"))
	f.expect("still here\n")
}

func (t backgroundTest) run(source string) sandbox.Result {
	t.Helper()
	return t.execute(t.handle, sandbox.Command{ID: rand.Text(), Argv: []string{"sh", "-c", source}, MaximumOutputBytes: 1 << 20})
}

// eventually repeats a check of what happens soon, and on no event that a caller can wait for.
func (t backgroundTest) eventually(what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (t backgroundTest) alive() (ids []string) {
	t.Helper()
	all, err := t.node.Processes(t.Context(), t.handle)
	t.must(err)
	for _, info := range all {
		if info.Alive() {
			ids = append(ids, info.ID)
		}
	}
	return ids
}
