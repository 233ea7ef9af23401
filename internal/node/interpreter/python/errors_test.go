package python_test

import (
	"regexp"
	"strings"
	"testing"
)

// Versions of Python differ in what they underline.
var underlining = regexp.MustCompile(`(?m)^ +[~^]+\n`)

func TestErrorsKeepTheState(t *testing.T) {
	const hostile = "class E(Exception):\n    def __str__(self): raise SystemExit\nraise E"
	for _, want := range []struct{ code, name, value string }{
		{"1/0", "ZeroDivisionError", "division by zero"},
		{"import sys\nsys.exit(3)", "SystemExit", "3"},
		{"exit()", "SystemExit", "None"},
		{"input()", "EOFError", "EOF when reading a line"},
		{"raise GeneratorExit", "GeneratorExit", ""},
		{"raise StopIteration", "StopIteration", ""},
		{"bytearray(1 << 60)", "MemoryError", ""},
		{"def f(): f()\nf()", "RecursionError", "maximum recursion depth exceeded"},
		{"kept = 0\n1 +", "SyntaxError", "invalid syntax (<cell 2>, line 2)"},
		{"kept = 0\n(yield)", "SyntaxError", "'yield' outside function (<cell 2>, line 2)"},
		{hostile, "E", "<exception str() failed>"},
		{"class A:\n    def __repr__(self): raise OSError('no repr')\nA()", "OSError", "no repr"},
		{`raise ValueError('\udc80')`, "ValueError", `\udc80`},
		{"import asyncio\nawait asyncio.sleep(0)\nraise SystemExit(1)", "SystemExit", "1"},
		{"import asyncio\nasyncio.current_task().cancel()\nawait asyncio.sleep(1000)", "CancelledError", ""},
		{"import builtins\nerror = KeyError(1)\nvars(builtins).clear()\nraise error", "KeyError", "1"},
		{"import sys\nsys.modules['traceback'] = None\n1/0", "ZeroDivisionError", "division by zero"},
	} {
		t.Run(want.name, func(t *testing.T) {
			t.Parallel()
			in := start(t, nil)
			in.check("kept = 42", "")
			got := in.run(want.code).Error
			if got == nil || got.Name != want.name || got.Value != want.value || !strings.Contains(got.Traceback, want.name) {
				t.Errorf("%s\nraised %+v, want %s: %s", want.code, got, want.name, want.value)
			}
			in.check("kept", "42")
		})
	}
}

func TestTracebacks(t *testing.T) {
	const header = "Traceback (most recent call last):\n"
	for _, test := range []struct{ name, before, code, want string }{
		{"across cells", "def f():\n    raise KeyError(1)", "x = 1\nf()", header + `  File "<cell 2>", line 2, in <module>
    f()
  File "<cell 1>", line 2, in f
    raise KeyError(1)
KeyError: 1
`},
		{"after the cache is cleared", "import linecache", "linecache.clearcache()\nraise KeyError", header + `  File "<cell 2>", line 2, in <module>
    raise KeyError
KeyError
`},
		{"awaiting", "async def f(): raise KeyError", "await f()", header + `  File "<cell 2>", line 1, in <module>
    await f()
  File "<cell 1>", line 1, in f
    async def f(): raise KeyError
KeyError
`},
		{"chained through display", "class A:\n    def __repr__(self): raise KeyError", "try:\n    display(A())\nexcept KeyError as e:\n    raise OSError from e", header + `  File "<cell 2>", line 2, in <module>
    display(A())
  File "<cell 1>", line 2, in __repr__
    def __repr__(self): raise KeyError
KeyError

The above exception was the direct cause of the following exception:

` + header + `  File "<cell 2>", line 4, in <module>
    raise OSError from e
OSError
`},
		{"from the parser", "", "x = 1\nx +", "  File \"<cell 2>\", line 2\n    x +\nSyntaxError: invalid syntax\n"},
		{"from the compiler", "", "x = 1\nreturn x", "  File \"<cell 2>\", line 2\n    return x\nSyntaxError: 'return' outside function\n"},
		{"after a magic", "", "!true \\\n  more\nraise KeyError", header + "  File \"<cell 2>\", line 3, in <module>\n    raise KeyError\nKeyError\n"},
		{"in a timed cell", "", "%%time\nx = 1\nraise KeyError", header + `  File "<cell 2>", line 1, in <module>
    %%time
  File "<cell 2>", line 3, in <module>
    raise KeyError
KeyError
`},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			in := start(t, nil)
			in.check(test.before, "")
			got := in.run(test.code).Error
			if got == nil {
				t.Fatal("it raised nothing")
			}
			if underlining.ReplaceAllString(got.Traceback, "") != test.want {
				t.Errorf("got:\n%s\nwant:\n%s", got.Traceback, test.want)
			}
		})
	}
}

func TestHugeErrorIsCut(t *testing.T) {
	got := start(t, nil).run("raise OSError('é' * 10**6 + 'end')").Error
	if got == nil {
		t.Fatal("it raised nothing")
	}
	for _, text := range []string{got.Value, got.Traceback} {
		if len(text) > 65<<10 || !strings.Contains(text, " bytes cut ...]") || !strings.Contains(text, "éend") {
			t.Errorf("got %d bytes: %.100s", len(text), text)
		}
	}
}
