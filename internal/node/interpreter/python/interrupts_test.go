package python_test

import (
	"strings"
	"syscall"
	"testing"
)

func (in *interpreter) finishInterrupted() outcome {
	in.t.Helper()
	got := in.finish()
	if got.Error == nil || got.Error.Name != "KeyboardInterrupt" || strings.Contains(got.Error.Traceback, "glovebox_cells") {
		in.t.Fatalf("error = %+v, want a KeyboardInterrupt with none of our frames", got.Error)
	}
	return got
}

// Each cell displays something once it has reached the place to be interrupted at.
func TestInterrupt(t *testing.T) {
	for _, test := range []struct{ name, before, code string }{
		{"a loop", "", "display(0)\nwhile True: pass"},
		{"a sleep", "", "display(0)\nwhile True: time.sleep(0.1)"},
		{"a command", "", "display(0)\nwhile True:\n    !sleep 0.1"},
		{"a repr", "", "class A:\n    def __repr__(self):\n        display(0)\n        while True: pass\nA()"},
		{"a rich form", "", "class A:\n    def _repr_html_(self):\n        display(0)\n        while True: pass\nA()"},
		{"a loop that awaits", "", "display(0)\nwhile True: await asyncio.sleep(0)"},
		{"an idle event loop", "", "display(0)\nwhile True: await asyncio.sleep(0.1)"},
		{"asyncio.run", "", "async def f():\n    display(0)\n    while True: pass\nasyncio.run(f())"},
		{"an ignored signal", "signal.signal(signal.SIGINT, signal.SIG_IGN);", "display(0)\nwhile True: pass"},
		{"a fatal signal", "signal.signal(signal.SIGINT, signal.SIG_DFL);", "display(0)\nwhile True: pass"},
		{"a handler set by C", "import ctypes\nctypes.CDLL(None).signal(2, ctypes.c_void_p(1));", "display(0)\nwhile True: pass"},
		{"no stdout", "sys.stdout = None", "display(0)\nwhile True: pass"},
		{"no builtins", "import builtins\nshow = display\nvars(builtins).clear()", "show(0)\nwhile True: pass"},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			in := start(t, nil)
			in.check("import asyncio, signal, sys, time\nkept = 42\n"+test.before, "")
			for range 2 {
				in.interrupt()
				in.check("kept", "42")
				in.begin(test.code, nil)
				in.expect("display")
				in.interrupt()
				in.finishInterrupted()
			}
			in.check("kept", "42")
		})
	}
}

func TestInterruptAsSoonAsBegun(t *testing.T) {
	in := start(t, nil)
	for range 100 {
		in.begin("while True: pass", nil)
		in.interrupt()
		in.finishInterrupted()
	}
}

func TestInterruptCancelsWhatIsAwaited(t *testing.T) {
	in := start(t, nil)
	in.begin(`import asyncio
def elsewhere():
    display(0)
    while True: pass
asyncio.get_running_loop().call_soon(elsewhere)
try:
    await asyncio.sleep(1000)
finally:
    print('cleaned up')`, nil)
	in.expect("display")
	in.interrupt()
	if got := in.finishInterrupted(); got.Stdout != "cleaned up\n" || !strings.Contains(got.Error.Traceback, "await asyncio.sleep(1000)") {
		t.Errorf("stdout = %q, traceback:\n%s", got.Stdout, got.Error.Traceback)
	}
	in.check("await asyncio.sleep(0.01, len(asyncio.all_tasks()))", "1")
}

func TestInterruptWhileAsyncioIsFirstImported(t *testing.T) {
	in := start(t, nil)
	in.check(`import os, signal, sys
class Interrupter:
    def find_spec(self, name, *_):
        if name == 'asyncio.unix_events':
            sys.meta_path.remove(self)
            os.kill(os.getpid(), signal.SIGINT)
sys.meta_path.insert(0, Interrupter())
async def one(): return 1`, "")
	in.begin("await one()", nil)
	in.finishInterrupted()
	in.check("await one()", "1")
}

func TestInterruptWhileDescribingAnError(t *testing.T) {
	in := start(t, nil)
	in.begin("class E(Exception):\n    def __str__(self):\n        display(0)\n        while True: pass\nraise E", nil)
	in.expect("display")
	in.interrupt()
	if got := in.finish().Error; got == nil || got.Name != "E" {
		t.Errorf("error = %+v, want E", got)
	}
}

func TestInterruptDoesNotTearAMessage(t *testing.T) {
	for name, handler := range map[string]string{
		"ours":       "",
		"the cell's": "signal.signal(signal.SIGINT, signal.default_int_handler)",
		"displaying": "signal.signal(signal.SIGINT, lambda *_: (display(1), signal.default_int_handler(*_)))",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			in := start(t, nil)
			in.begin("import signal\n"+handler+"\ndisplay({'text/html': 'x' * 2**21}, raw=True)", nil)
			// The message is larger than the pipe, so its write has begun and can't have ended.
			_, err := in.messages.Peek(1)
			must(t, err)
			in.interrupt()
			if got := in.finishInterrupted().Displays; len(got) == 0 || len(got[0].HTML) != 1<<21 {
				t.Errorf("got %d displays, and want the first whole", len(got))
			}
		})
	}
}

func TestSurvivesInterruptsAtAnyInstant(t *testing.T) {
	in := start(t, nil)
	in.check("import asyncio\nkept = await asyncio.sleep(0, 42)", "")
	done, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case <-done:
				return
			default:
				_ = syscall.Kill(in.process.Process.Pid, syscall.SIGINT)
				_ = syscall.Nanosleep(&syscall.Timespec{Nsec: 20_000}, nil)
			}
		}
	}()
	func() {
		defer func() { close(done); <-stopped }()
		for range 500 {
			for _, code := range cells("display([1])\n2", "await asyncio.sleep(0)") {
				if got := in.run(code).Error; got != nil && got.Name != "KeyboardInterrupt" {
					t.Fatalf("error = %+v", got)
				}
			}
		}
	}()
	in.check("await asyncio.sleep(0, kept)", "42")
}

func TestSurvivesAHandlerThatRaisesBetweenCells(t *testing.T) {
	in := start(t, nil)
	in.check("import signal\ndef late(*_):\n    display(0)\n    raise TimeoutError\nsignal.signal(signal.SIGALRM, late);", "")
	must(t, in.process.Process.Signal(syscall.SIGALRM))
	// The signal may be handled only as this cell begins, and so be its error.
	if got := in.run("").Error; got != nil && got.Name != "TimeoutError" {
		t.Errorf("error = %+v", got)
	}
	in.check("late.__name__", "'late'")
}
