package python_test

import (
	"strings"
	"testing"
)

func TestWorkingDirectoryDoesNotShadowTheStandardLibrary(t *testing.T) {
	files := map[string]string{"mine.py": "x = 1"}
	for name := range strings.FieldsSeq("__future__ _json ast asyncio binascii json re select subprocess textwrap token traceback types") {
		files[name+".py"] = "raise SystemExit('shadowed')"
	}
	for name, first := range map[string]string{"by default": "", "even when it is put first": "import sys\nsys.path.insert(0, '.')"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			in := start(t, files)
			in.check(first, "")
			in.check("import mine\nmine.x", "1")
			if got := in.run("x = 1/0").Error; got == nil || !strings.Contains(got.Traceback, "x = 1/0") {
				t.Errorf("error = %+v, want one that quotes its line", got)
			}
			in.check("display({'image/png': b'x'}, raw=True)", "")
			in.check("lines = !echo 1\nlines", "['1']")
			in.check("async def f(): return 1\nawait f()", "1")
		})
	}
}

func TestNewModulesAreFound(t *testing.T) {
	// Putting the directory's time back stands for a clock too coarse to tell two writes apart.
	const write = `import os, site, sys
def write(directory, name, text):
    os.makedirs(directory, exist_ok=True)
    before = os.stat(directory)
    with open(f'{directory}/{name}', 'w') as file:
        file.write(text)
    if directory != site.USER_SITE:
        os.utime(directory, ns=(before.st_atime_ns, before.st_mtime_ns))
def miss():
    try:
        import new
    except ImportError:
        return
    raise AssertionError
`
	runScripts(t, []script{
		{name: "in the working directory", cells: cells(write + "miss()\nwrite('.', 'new.py', 'x = 1')\nimport new\nnew.x"), value: "1"},
		{name: "in a package", cells: cells(write+"write('p', 'a.py', '')\nimport p.a\nwrite('p', 'b.py', 'x = 1')", "import p.b\np.b.x"), value: "1"},
		{name: "in a new directory", cells: cells(write+"sys.path.append('lib')\nmiss()\nwrite('lib', 'new.py', 'x = 1')", "import new\nnew.x"), value: "1"},
		{name: "in a new user site", cells: cells(write + "miss()\nwrite(site.USER_SITE, 'new.py', 'x = 1')\nimport new\nnew.x"), value: "1"},
		{name: "through a path file", cells: cells(write + "write('lib', 'new.py', 'x = 1')\nmiss()\nwrite(site.USER_SITE, 'new.pth', os.path.abspath('lib'))\nimport new\nnew.x"), value: "1"},
	})
}

func TestStartImportsLittle(t *testing.T) {
	// A site's own start-up files may import anything, so this compares with a bare interpreter.
	start(t, nil).check(`import os, sys
ours = set(sys.modules)
bare = os.popen(f'{sys.executable} -c "import sys; print(*sys.modules)"').read().split()
{name for name in ours.difference(bare, sys.builtin_module_names) if not name.startswith('glovebox_cells')} - {'__future__', '_json'}`, "set()")
}
