package python_test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A script is cells that run in turn. All must end well, and the last has the value and the output.
type script struct {
	name                  string
	cells                 []string
	value, stdout, stderr string
}

func cells(code ...string) []string { return code }

func runScripts(t *testing.T, scripts []script) {
	t.Helper()
	for _, want := range scripts {
		t.Run(want.name, func(t *testing.T) {
			t.Parallel()
			in := start(t, nil)
			var got outcome
			for _, code := range want.cells {
				if got = in.run(code); got.Error != nil {
					t.Fatalf("%s\nraised %s", code, got.Error.Traceback)
				}
			}
			if got.value() != want.value || got.Stdout != want.stdout || got.Stderr != want.stderr {
				t.Errorf("value, stdout, stderr = %.300q, %q, %q; want %q, %q, %q",
					got.value(), got.Stdout, got.Stderr, want.value, want.stdout, want.stderr)
			}
		})
	}
}

func TestValues(t *testing.T) {
	runScripts(t, []script{
		{name: "expression", cells: cells("1+1"), value: "2"},
		{name: "only the last", cells: cells("1\n'two'\n# done\n"), value: "'two'"},
		{name: "state", cells: cells("x = 20", "x += 1", "x * 2"), value: "42"},
		{name: "empty", cells: cells("")},
		{name: "None", cells: cells("None")},
		{name: "false", cells: cells("0"), value: "0"},
		{name: "within a statement", cells: cells("if True:\n    1")},
		{name: "semicolon", cells: cells("('é',\n 'é') ; # quiet")},
		{name: "semicolon elsewhere", cells: cells("x = 1; ';' # ;"), value: "';'"},
		{name: "underscore", cells: cells("6", "None", "7;", "_ * 7"), value: "42"},
		{name: "BOM and CRLF", cells: cells("\ufeffx = '''a\r\nb'''\r\nx\r\n"), value: `'a\nb'`},
		{name: "indented", cells: cells("\n    x = 1\n    x + 1\n  "), value: "2"},
		{name: "large", cells: cells("len('" + strings.Repeat("é", 1<<20) + "')"), value: "1048576"},
		{name: "future import", cells: cells("from __future__ import annotations", "def f(x: missing): pass\nf.__annotations__"), value: "{'x': 'missing'}"},
		{name: "no future import of ours", cells: cells("def f(x: int): pass\nf.__annotations__"), value: "{'x': <class 'int'>}"},
	})
}

func TestMainIsARealModule(t *testing.T) {
	const point = "import dataclasses\n@dataclasses.dataclass\nclass Point:\n    x: int"
	runScripts(t, []script{
		{name: "clean", cells: cells("__name__, [n for n in dir() if n[0] != '_']"), value: "('__main__', [])"},
		{name: "arguments", cells: cells("import argparse\nargparse.ArgumentParser().parse_args()"), value: "Namespace()"},
		{name: "pickle", cells: cells(point, "import pickle\npickle.loads(pickle.dumps(Point(1)))"), value: "Point(x=1)"},
		{name: "pool", cells: cells("def square(x): return x * x", "import multiprocessing\nwith multiprocessing.Pool(2) as pool:\n    squares = pool.map(square, [1, 2, 3])\nsquares"), value: "[1, 4, 9]"},
		{name: "start method", cells: cells("import multiprocessing as m\nm.set_start_method('spawn')\nm.get_start_method()"), value: "'spawn'"},
		{name: "function's source", cells: cells("x = 1\ndef f():\n    return 1", "import inspect\nprint(inspect.getsource(f), end='')"), stdout: "def f():\n    return 1\n"},
		{name: "class's source", cells: cells("class A: pass", "class A:\n    x = 1", "import inspect\nprint(inspect.getsource(A), end='')"), stdout: "class A:\n    x = 1\n"},
		{name: "replaced class's source", cells: cells("class A:\n    def f(self): pass\nold = A", "class A: pass", "import inspect\nprint(inspect.getsource(old), end='')"), stdout: "class A:\n    def f(self): pass\n"},
		{name: "cleared", cells: cells("globals().clear()", "display(1)\nlen('ab')"), value: "2"},
	})
}

func TestStreams(t *testing.T) {
	runScripts(t, []script{
		{name: "unfinished lines", cells: cells("import sys\nprint('out', end='')\nprint('err', end='', file=sys.stderr)"), stdout: "out", stderr: "err"},
		{name: "odd characters", cells: cells(`print('é😀\ud800\0')`), stdout: "é😀\\ud800\x00\n"},
		{name: "in order with a child", cells: cells("import os\nprint(1)\nos.system('echo 2')\nprint(3)"), stdout: "1\n2\n3\n"},
		{name: "C", cells: cells("import ctypes\nctypes.CDLL(None).printf(b'from C');"), stdout: "from C"},
		{name: "empty stdin", cells: cells("import os, sys\nos.system('cat'), sys.stdin.read()"), value: "(0, '')"},
		{name: "redirection lasts", cells: cells("import io, sys\nsys.stdout = io.StringIO()", "print(1)\nsys.stdout.getvalue()"), value: `'1\n'`},
		{name: "rewrapped", cells: cells("import io, sys\nsys.stdout = io.TextIOWrapper(sys.stdout.detach())", "print(1)"), stdout: "1\n"},
		{name: "closed", cells: cells("import sys\nsys.stdout.close()", "print(1)"), stdout: "1\n"},
		{name: "not a stream", cells: cells("import sys\nsys.stdout = 1\ndel sys.stderr", "2"), value: "2"},
	})
}

func TestOutputIsFlushedBeforeADisplay(t *testing.T) {
	in := start(t, nil)
	in.begin("import time\nprint('before', end='')\ndisplay(1)\ntime.sleep(1000)", nil)
	in.expect("display")
	if got := in.unread(in.stdout); got != "before" {
		t.Errorf("stdout = %q, want before", got)
	}
}

func TestAwait(t *testing.T) {
	runScripts(t, []script{
		{name: "value", cells: cells("import asyncio\nawait asyncio.sleep(0, 5)"), value: "5"},
		{name: "statement", cells: cells("import asyncio\nx = await asyncio.sleep(0, 5)", "x"), value: "5"},
		{name: "statements before it have the loop", cells: cells("import asyncio\ntask = asyncio.create_task(asyncio.sleep(0, 5))\nawait task"), value: "5"},
		{name: "one loop, around asyncio.run", cells: cells(
			"import asyncio\nqueue = asyncio.Queue()\ntask = asyncio.create_task(queue.get())\nawait asyncio.sleep(0)",
			"x = asyncio.run(asyncio.sleep(0, 5))",
			"queue.put_nowait(x)\nawait task"), value: "5"},
		{name: "closed loop", cells: cells("import asyncio\nawait asyncio.sleep(0)", "asyncio.get_event_loop().close()", "await asyncio.sleep(0, 5)"), value: "5"},
		{name: "a coroutine is only a value", cells: cells("async def f(): print('ran')\nc = f()\nc", "c.close()\ntype(_).__name__"), value: "'coroutine'"},
	})
}

func TestForkedChildren(t *testing.T) {
	const wait = "\nos.WEXITSTATUS(os.waitpid(child, 0)[1]) if child else 'child'"
	runScripts(t, []script{
		{name: "falls off the end", cells: cells("import os\nchild = os.fork()" + wait), value: "0"},
		{name: "in a cell that awaits", cells: cells("import asyncio, os\nawait asyncio.sleep(0)\nchild = os.fork()"+wait, "await asyncio.sleep(0.01, _)"), value: "0"},
		{name: "exits", cells: cells("import os, sys\nchild = os.fork() or sys.exit(7)" + wait), value: "7"},
		{name: "displays", cells: cells("import os\nchild = os.fork() or display([1])" + wait), value: "0", stdout: "[1]\n"},
		{
			name: "raises", cells: cells("import os\nchild = os.fork()\nif not child:\n    raise KeyError" + wait), value: "1",
			stderr: "Traceback (most recent call last):\n  File \"<cell 1>\", line 4, in <module>\n    raise KeyError\nKeyError\n",
		},
	})
}

func TestChildrenGetNeitherPipe(t *testing.T) {
	const list = "import os\ndef show(pid): os.system(f'readlink /proc/{pid}/fd/*')\n"
	for _, test := range []struct {
		name, code string
		holds      bool
	}{
		{"the interpreter", "show(os.getpid())", true},
		{"a program", "show('$$')", false},
		{"a fork", "os.wait() if os.fork() else show(os.getpid())", false},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			in := start(t, nil)
			open := in.run(list + test.code).Stdout
			for _, pipe := range in.pipes {
				if !strings.HasPrefix(open, "/dev/null\n") || strings.Contains(open, pipe) != test.holds {
					t.Errorf("it has these open, and ours are %v:\n%s", in.pipes, open)
				}
			}
		})
	}
}

func TestEnvironmentLastsForTheCell(t *testing.T) {
	const read = "import os\nos.popen('echo $KEPT,$NEW').read().strip()"
	in := start(t, nil)
	env := map[string]string{"KEPT": "changed", "NEW": "new"}
	in.begin(read, env)
	if got := in.finish().value(); got != "'changed,new'" {
		t.Errorf("within the cell: %s", got)
	}
	in.check(read, "'original,'")

	env["NOT=A NAME"] = "x"
	in.begin("", env)
	if got := in.finish().Error; got == nil || got.Name != "ValueError" {
		t.Errorf("error = %+v, want a ValueError", got)
	}
	in.check(read, "'original,'")
}

func TestExitsAtTheEndOfInput(t *testing.T) {
	for name, code := range map[string]string{
		"flushing an open file": "file = open('left', 'w')\nfile.write('open');",
		"despite a thread":      "import threading, time\nthreading.Thread(target=time.sleep, args=[1000]).start()\nprint('open', end='', file=open('left', 'w'), flush=True)",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			in := start(t, nil)
			in.check(code, "")
			must(t, in.requests.Close())
			if rest, err := io.ReadAll(in.messages); err != nil || len(rest) > 0 {
				t.Fatalf("after the last cell: %q, %v", rest, err)
			}
			must(t, in.process.Wait())
			if got, err := os.ReadFile(filepath.Join(in.home, "left")); string(got) != "open" {
				t.Errorf("the file holds %q: %v", got, err)
			}
		})
	}
}
