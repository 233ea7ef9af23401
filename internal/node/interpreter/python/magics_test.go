package python_test

import (
	"regexp"
	"strings"
	"testing"
)

func TestMagics(t *testing.T) {
	// It has pip's name, and comes before any real one on the path.
	const fakePip = "import os\nos.mkdir('lib')\nprint('import sys; print(sys.argv[1:])', file=open('lib/pip.py', 'w'), flush=True)\n%env PYTHONPATH=lib"
	runScripts(t, []script{
		{name: "command", cells: cells("print(1, end='')\n!echo \"it's (\"; echo 3 >&2; false\nprint(4)"), stdout: "1it's (\n4\n", stderr: "3\n"},
		{name: "in a function", cells: cells("def f(n):\n    !echo {n + 1} $n\nf(1)"), stdout: "2 1\n"},
		{name: "the shell's braces", cells: cells("KEPT = 1\n!echo a b | awk '{print}' | awk '{print $2}'; echo ${KEPT} $LC_ALL"), stdout: "b\noriginal C\n"},
		{name: "continued", cells: cells("!echo a \\\n  b"), stdout: "a b\n"},
		{name: "captured", cells: cells("a, b = !echo 1; echo 2\nb"), value: "'2'"},
		{name: "not in a string", cells: cells("!true\n'''\n!a \\'''\n%b\n''' + '\\\n!c' # '''\n!echo after\n"), stdout: "after\n"},
		{name: "a string is unchanged", cells: cells("!true\n\"\"\"\n!a\n%b\"\"\""), value: `'\n!a\n%b'`},
		{name: "not an operator", cells: cells("!true\ncd = 4\nx = 7 \\\n%cd\n(x\n%cd\n!= 3)"), value: "False"},
		{name: "pip", cells: cells(fakePip, "%pip install 'a>1' b"), stdout: "['install', 'a>1', 'b']\n"},
		{name: "matplotlib", cells: cells("%matplotlib inline\nimport sys\n'matplotlib' in sys.modules"), value: "False"},
		{name: "cd", cells: cells("%cd /usr", "where = %pwd\n!pwd\nwhere"), value: "'/usr'", stdout: "/usr\n"},
		{name: "env", cells: cells("%env A=b c\n%env D e\n!echo $A $D\n%env A"), value: "'b c'", stdout: "env: A=b c\nenv: D=e\nb c e\n"},
		{name: "bash", cells: cells("\n%%bash\nfor x in {1..2}; do\n  echo $x\ndone"), stdout: "1\n2\n"},
		{name: "writefile", cells: cells("%%writefile 'a b'\n!one", "%%writefile -a 'a b'\n  two\n", "open('a b').read()"), value: `'!one\n  two\n'`},
	})
}

func TestTime(t *testing.T) {
	report := regexp.MustCompile(`^CPU times: total: [\d.]+ m?s\nWall time: [\d.]+ m?s\n$`)
	in := start(t, nil)
	for code, want := range map[string]string{
		"%time 1 + 1":                                "2",
		"%time x = 3\nx":                             "3",
		"%%time\n!true\ny = 2\ny * 2":                "4",
		"%%time\nasync def f(): return 5\nawait f()": "5",
	} {
		if got := in.run(code); got.value() != want || !report.MatchString(got.Stdout) {
			t.Errorf("%s\ngave %+v, want %s and the times", code, got, want)
		}
	}
}

func TestMagicsThatFail(t *testing.T) {
	in := start(t, nil)
	for _, want := range []struct{ code, name, value string }{
		{"print('ran')\n%timeit 1", "UsageError", "the magic %timeit is not supported; these are: !command, %cd,"},
		{"%%html\n<b>", "UsageError", "the magic %%html is not supported"},
		{"x = 1\n%%bash\nls", "UsageError", "%%bash must be the first line of its cell"},
		{"%matplotlib qt", "UsageError", "%matplotlib qt is not supported"},
		{"%env MISSING", "UsageError", "the environment has no MISSING"},
		{"%cd missing", "FileNotFoundError", "[Errno 2] No such file or directory: 'missing'"},
		{"%%bash\nexit 3", "CalledProcessError", "Command '%%bash' returned non-zero exit status 3."},
		{"!echo ran\n1 +", "SyntaxError", "invalid syntax"},
	} {
		got := in.run(want.code)
		if got.Error == nil || got.Error.Name != want.name || !strings.HasPrefix(got.Error.Value, want.value) || got.Stdout != "" {
			t.Errorf("%s\nprinted %q and raised %+v, want %s: %s", want.code, got.Stdout, got.Error, want.name, want.value)
		}
	}
}
