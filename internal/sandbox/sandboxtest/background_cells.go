package sandboxtest

import (
	"context"
	"crypto/rand"
	"encoding/json/v2"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

func cellCommand(code string, changes ...func(*sandbox.Command)) sandbox.Command {
	command := sandbox.Command{ID: rand.Text(), Cell: &sandbox.Cell{ContextID: sandbox.DefaultContext, Code: code}, MaximumOutputBytes: 1 << 20}
	for _, change := range changes {
		change(&command)
	}
	return command
}

// cellResult has the text of the last expression's value too.
type cellResult struct {
	sandbox.Result
	value string
}

func (t backgroundTest) cell(code string, changes ...func(*sandbox.Command)) (result cellResult) {
	t.Helper()
	var err error
	result.Result, err = t.node.Execute(t.Context(), t.handle, cellCommand(code, changes...), func(event sandbox.Event) {
		var display sandbox.Display
		if event.Stream == sandbox.Displayed && json.Unmarshal(event.Data, &display) == nil && display.Main {
			result.value = display.Text
		}
	})
	t.must(err)
	return result
}

// wantCell takes an exit code or a kill reason, and the value's text or else the error's name.
func (t backgroundTest) wantCell(result cellResult, end any, text string) sandbox.CellOutcome {
	t.Helper()
	var gotEnd any = result.KilledBy
	if result.ExitCode != nil {
		gotEnd = *result.ExitCode
	}
	got := result.value
	if result.Cell.Error != nil {
		got = result.Cell.Error.Name
	}
	if gotEnd != end || got != text {
		t.Errorf("got %v and %q, want %v and %q; the error is %+v, and stderr %.300q", gotEnd, got, end, text, result.Cell.Error, result.Stderr)
	}
	return *result.Cell
}

func (t backgroundTest) cellsKeepState() {
	first := t.cell("import os, sys\nx = 20\nprint('out')\nos.system('echo child >&2')\nx + 1")
	if t.wantCell(first, 0, "21"); string(first.Stdout) != "out\n" || string(first.Stderr) != "child\n" {
		t.Errorf("the streams are %q and %q", first.Stdout, first.Stderr)
	}
	failed := t.wantCell(t.cell("x += 1\nx / 0"), 1, "ZeroDivisionError")
	if failed.ExecutionCount != 2 || failed.Lost || failed.Fresh || !strings.Contains(failed.Error.Traceback, "x / 0") {
		t.Errorf("the failure is %+v, %+v", failed, failed.Error)
	}
	once := func(c *sandbox.Command) { c.ID, c.Environment = "once", map[string]string{"V": "v"} }
	for range 2 {
		t.wantCell(t.cell("x += 1\nx, os.environ['V']", once), 0, "(22, 'v')")
	}
	t.wantCell(t.cell("os.environ['V']"), 1, "KeyError")

	t.wantError("closing its input", t.node.WriteProcess(t.Context(), t.handle, t.alive()[0], sandbox.ProcessInput{Close: true}), sandbox.ErrConflict)

	// A file that comes from outside is there for the next cell.
	for _, content := range []string{"one", "two"} {
		_, err := t.node.Workspace(t.handle).Write(t.Context(), "f", strings.NewReader(content), sandbox.WriteOptions{MaxBytes: 10})
		t.must(err)
		t.wantCell(t.cell("open('f').read()"), 0, "'"+content+"'")
	}

	inOther := func(c *sandbox.Command) { c.Cell.ContextID = "other" }
	_, err := t.node.Execute(t.Context(), t.handle, cellCommand("1", inOther), nil)
	t.wantError("a cell in no context", err, sandbox.ErrNotFound)
	_, err = t.node.CreateContext(t.Context(), t.handle, sandbox.CellContext{ID: "other", WorkingDirectory: "/nope"})
	t.wantError("a context in no directory", err, sandbox.ErrNotFound)
	_, err = t.node.CreateContext(t.Context(), t.handle, sandbox.CellContext{ID: "other", WorkingDirectory: "/tmp"})
	t.must(err)

	// A busy context holds up neither another, nor a command.
	running, cancel := context.WithCancel(t.Context())
	wait := t.start(running, t.handle, cellCommand("import time\nprint('begun')\ntime.sleep(100)"))
	t.wantCell(t.cell("import os\ny = 1\nos.getcwd(), 'x' in dir()", inOther), 0, "('/tmp', False)")
	t.wantUsable(t.handle)
	cancel()
	cancelled, err := wait()
	t.must(err)
	t.wantCell(cellResult{Result: cancelled}, sandbox.KilledCancelled, "KeyboardInterrupt")
	t.wantCell(t.cell("x"), 0, "22")

	t.must(t.node.RestartContext(t.Context(), t.handle, "other"))
	if again := t.wantCell(t.cell("y", inOther), 1, "NameError"); again.ExecutionCount != 1 || again.Fresh {
		t.Errorf("after a restart: %+v", again)
	}
	t.must(t.node.DeleteContext(t.Context(), t.handle, "other"))
	t.wantError("deleting it again", t.node.DeleteContext(t.Context(), t.handle, "other"), sandbox.ErrNotFound)
	if all, err := t.node.Contexts(t.Context(), t.handle); err != nil || len(all) != 1 || len(t.alive()) != 1 || all[0].ProcessID != t.alive()[0] {
		t.Errorf("the contexts are %+v, %v, and the processes %v", all, err, t.alive())
	}
}

const swarm = `
import threading
done, threads = threading.Event(), []
threading.stack_size(1 << 18)
try:
    for _ in range(200):
        threads.append(threading.Thread(target=done.wait))
        threads[-1].start()
except RuntimeError:
    done.set()
    for thread in threads[:-1]: thread.join()`

func (t backgroundTest) cellsRecover() {
	soon := func(c *sandbox.Command) { c.Timeout = time.Second }
	for _, test := range []struct {
		code   string
		change func(*sandbox.Command)
		end    any
		name   string
		lost   bool
	}{
		{"while True: pass", soon, sandbox.KilledTimeout, "TimeoutError", false},
		{"import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\nwhile True: pass", soon, sandbox.KilledTimeout, "TimeoutError", true},
		{"while True: print('x' * 1000)", nil, sandbox.KilledOutputLimit, "OutputLimitError", false},
		{"class Huge: _repr_html_ = lambda _: 'x' * (3 << 20)\nHuge()", nil, sandbox.KilledOutputLimit, "OutputLimitError", false},
		{"import time\nheld = [(b'x' * (10 << 20), time.sleep(.01)) for _ in range(60)]\ntime.sleep(100)", nil, sandbox.KilledMemory, "MemoryError", true},
		// It has given them all back by its end.
		{swarm, nil, sandbox.KilledPIDs, "ProcessLimitError", true},
		{"raise SystemExit(4)", nil, 1, "SystemExit", false},
		{"import os\nos._exit(4)", nil, 4, "InterpreterDied", true},
		{"import os\nos.kill(os.getpid(), 9)", nil, 137, "InterpreterDied", true},
	} {
		t.wantCell(t.cell("kept = True"), 0, "")
		if test.change == nil {
			test.change = func(*sandbox.Command) {}
		}
		outcome := t.wantCell(t.cell(test.code, test.change), test.end, test.name)
		next := t.cell("'kept' in dir()")
		if outcome.Lost != test.lost || next.Cell.Fresh != test.lost || next.value != map[bool]string{false: "True", true: "False"}[test.lost] {
			t.Errorf("%q: the cell is %+v, and the next %+v with %q", test.code, outcome, next.Cell, next.value)
		}
	}
}
