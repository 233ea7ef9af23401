package python_test

import (
	"encoding/json/jsontext"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// hidePackages leaves out whatever the machine has installed, such as IPython.
const hidePackages = "import sys\nsys.path = [entry for entry in sys.path if not entry.endswith('-packages')]\n"

func TestDisplays(t *testing.T) {
	const class = "class A:\n    def __repr__(self): return 'a'\n"
	type displays = []sandbox.Display
	for _, test := range []struct {
		name, code string
		want       displays
		stderr     string
	}{
		{name: "in order", code: "display(1, None)\n2", want: displays{{Text: "1"}, {Text: "None"}, {Main: true, Text: "2"}}},
		{
			name: "every method",
			code: class + `    def _repr_html_(self): return '<b>'
    def _repr_markdown_(self): return '*m*'
    def _repr_latex_(self): return '$l$'
    def _repr_svg_(self): return b'<svg/>'
    def _repr_javascript_(self): return 'f()'
    def _repr_png_(self): return b'\x89PNG', {'width': 1}
    def _repr_jpeg_(self): return 'anBl\nZw==\n'
    def _repr_pdf_(self): return bytearray(b'%PDF')
    def _repr_json_(self): return {'k': [1]}
A()`,
			want: displays{{
				Main: true, Text: "a", HTML: "<b>", Markdown: "*m*", LaTeX: "$l$", SVG: "<svg/>", JavaScript: "f()",
				PNG: []byte("\x89PNG"), JPEG: []byte("jpeg"), PDF: []byte("%PDF"), JSON: jsontext.Value(`{"k":[1]}`),
			}},
		},
		{
			name: "a bundle comes first",
			code: class + `    def _repr_mimebundle_(self, include, exclude): return {'text/plain': 'p', 'text/html': 'h', 'x/y': 1}, {}
    def _repr_html_(self): return 'unused'
    def _repr_latex_(self): return 'l'
A()`,
			want: displays{{Main: true, Text: "p", HTML: "h", LaTeX: "l"}},
		},
		{
			name: "a form that fails",
			code: class + `    def _repr_html_(self): raise OSError('no')
    def _repr_markdown_(self): return 1
    def _repr_latex_(self): raise NotImplementedError
    def _repr_svg_(self): return None
A()`,
			want: displays{{Main: true, Text: "a"}},
			stderr: "A is shown without its _repr_html_: OSError: no\n" +
				"A is shown without its _repr_markdown_: TypeError: markdown must be str, not int\n",
		},
		{name: "a class", code: class + "    def _repr_html_(self): return 'h'\nA", want: displays{{Main: true, Text: "<class '__main__.A'>"}}},
		{name: "every attribute", code: class + "    def __getattr__(self, name): return lambda: 'x'\nA()", want: displays{{Main: true, Text: "a"}}},
		{name: "a lone surrogate", code: class + "    def _repr_html_(self): return '\\ud800'\nA()", want: displays{{Main: true, Text: "a", HTML: `\ud800`}}},
		{name: "raw", code: "display({'text/html': 'h'}, raw=True)", want: displays{{HTML: "h"}}},
		{
			name: "without IPython",
			code: hidePackages + "from IPython.display import display, HTML, Image\nopen('p', 'wb').write(b'\\x89PNG')\ndisplay(HTML('h'))\nImage('p', width=1)",
			want: displays{
				{Text: "<IPython.core.display.HTML object>", HTML: "h"},
				{Main: true, Text: "<IPython.core.display.Image object>", PNG: []byte("\x89PNG")},
			},
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			got := start(t, nil).run(test.code)
			if diff := cmp.Diff(outcome{Displays: test.want, Stderr: test.stderr}, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestOnlyPlainJSONIsSent(t *testing.T) {
	in := start(t, nil)
	for code, want := range map[string]string{
		`{'a': [1, 2.5, None, True, ('é\n',)], 'b': {}}`: `{"a":[1,2.5,null,true,["é\n"]],"b":{}}`,
		`import collections; collections.Counter([7])`:   `{"7":1}`,
		`[]`:                          `[]`,
		`['\ud800']`:                  `["\\ud800"]`,
		`(1, 2)`:                      ``,
		`{1: 0, '1': 0}`:              ``,
		`{'\ud800': 0, '\\ud800': 0}`: ``,
		`{(1, 2): 0}`:                 ``,
		`[float('nan')]`:              ``,
		`[-float('inf')]`:             ``,
		`[10**400]`:                   ``,
		`[b'']`:                       ``,
		`['x' * 2**20]`:               ``,
		`x = []; x += [x, x]; x`:      ``,
		`eval('[' * 70 + ']' * 70)`:   ``,
	} {
		got := in.run(code)
		if got.Error != nil || got.Stderr != "" || got.value() == "" || string(got.Displays[0].JSON) != want {
			t.Errorf("%s gave %+.200v, want the JSON %q", code, got, want)
		}
	}
}

func TestHugeTextIsCut(t *testing.T) {
	got := start(t, nil).run("'é' * 10**6").value()
	// The marker's count leaves out the halves of characters at its edges.
	want := "'" + strings.Repeat("é", 96<<10-1) + "\n[... 1737858 bytes cut ...]\n" + strings.Repeat("é", 32<<10-1) + "'"
	if got != want {
		t.Errorf("got %d bytes, want %d; without the é: %q", len(got), len(want), strings.ReplaceAll(got, "é", ""))
	}
}

func TestThreadsDoNotTearMessages(t *testing.T) {
	got := start(t, nil).run(`from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(4) as pool:
    list(pool.map(display, ['x' * 200_000] * 40))`)
	if got.Error != nil || len(got.Displays) != 40 {
		t.Errorf("got %d displays, error %+v; want 40", len(got.Displays), got.Error)
	}
}

func TestIPython(t *testing.T) {
	in := start(t, map[string]string{"library.py": "try:\n    import IPython\nexcept ImportError:\n    IPython = None"})
	in.check(hidePackages+"import IPython.display", "")
	in.check("import library\nlibrary.IPython is None", "True")

	in.writeFile("IPython/__init__.py", "")
	in.writeFile("IPython/display.py", "installed = True\ndef display(value): print(value)")
	got := in.run("from IPython.display import display, installed\ndisplay(installed)")
	if diff := cmp.Diff(outcome{Displays: []sandbox.Display{{Text: "True"}}}, got); diff != "" {
		t.Errorf("once it is installed (-want +got):\n%s", diff)
	}
}
