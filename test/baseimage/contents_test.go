//go:build linux

// Package baseimage tests the image base on gVisor, and the command that builds it.
package baseimage

import (
	"archive/zip"
	"bytes"
	"image/png"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/glovebox-sh/glovebox/test/rig/product"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantOutput runs a script as E2B's SDKs do, in a login shell, and wants nothing on stderr.
func wantOutput(t *testing.T, install *product.Installation, script, want string, flags ...string) {
	t.Helper()
	args := append([]string{"run", "--image=base", "--timeout=3m"}, flags...)
	got := install.Glovebox(t, append(args, "--", "/bin/bash", "-l", "-c", "set -eo pipefail; "+script)...)
	if got != (product.Outcome{Stdout: want}) {
		t.Errorf("got %+v\nwant the output %q", got, want)
	}
}

func withBase(t *testing.T) *product.Installation {
	t.Helper()
	install := product.Install(t)
	install.AddBase(t)
	return install
}

func TestEachPromisedProgramWorks(t *testing.T) {
	install := withBase(t)
	for name, test := range map[string]struct{ script, want string }{
		"a silent login shell": {`true`, ""},
		"python":               {`python -c 'import sys; print(sys.version_info[0])'; python3 -c 'import ctypes, lzma, sqlite3, ssl'`, "3\n"},
		"node":                 {`node -p 'process.versions.node.split(".")[0] + " " + new Intl.NumberFormat("de").format(1.5)'`, "24 1,5\n"},
		"npm": {
			`mkdir /tmp/p; echo '{"name": "p", "version": "1.0.0", "bin": "p.js"}' > /tmp/p/package.json
			printf '#!/usr/bin/env node\nconsole.log("ran")' > /tmp/p/p.js
			npm install --offline --global /tmp/p > /dev/null; .local/bin/p; ls -A`, "ran\n.local\n",
		},
		"git": {
			`git init -q -b main a; cd a; echo x > f; git add f; git -c user.name=t -c user.email=t@example.com commit -qm first
			git clone -q . ../b; git -C ../b log --format=%s`, "first\n",
		},
		"curl":   {`echo page > f; curl -fsS file:///workspace/f; curl --version | grep -ow https`, "page\nhttps\n"},
		"procps": {`ps -o comm= -p $$; true`, "bash\n"},
		"CA certificates": {
			`test -s /etc/ssl/certs/ca-certificates.crt; test -s /opt/node/ssl/cert.pem
			python -c 'import ssl; print(len(ssl.create_default_context().get_ca_certs()) > 50)'`, "True\n",
		},
		"C and make": {`printf '#include <stdio.h>\nint main(void) { puts("C"); }' > a.c; make -s a CFLAGS=-flto; ./a`, "C\n"},
		"C++":        {`printf '#include <iostream>\nint main() { std::cout << "C++"; }' > a.cc; g++ a.cc; ./a.out`, "C++"},
		"Python's headers": {
			`echo '#include <Python.h>
			static PyModuleDef module = {PyModuleDef_HEAD_INIT, "native", "built"};
			PyMODINIT_FUNC PyInit_native(void) { return PyModule_Create(&module); }' > native.c
			cc -shared -fPIC $(python3-config --includes) native.c -o native.so; python -c 'import native; print(native.__doc__)'`, "built\n",
		},
		"nothing of the builder's": {`find /etc /recipe -name 'sources.list*' -o -name before.sh 2> /dev/null || echo none`, "none\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wantOutput(t, install, test.script, test.want)
		})
	}
}

func TestPandasDrawsAChart(t *testing.T) {
	install := withBase(t)
	install.WriteFile(t, "chart.py", `
import matplotlib.pyplot as plt, pandas as pd
sales = pd.DataFrame({"shop": list("aab"), "sold": [1, 2, 4]}).groupby("shop").sum()
print(sales.sold.tolist(), pd.Timestamp(0, tz="Europe/Paris").hour)
sales.plot.bar(title="Sales")
for kind in "pdf", "png", "svg":
    plt.savefig("chart." + kind)
`)
	// The font list is still a link if matplotlib took it, and Python would try to
	// write any bytecode that was missing or stale.
	wantOutput(t, install, `python -v chart.py 2> /tmp/log; ls -A
		find /tmp/.cache/matplotlib -type f; grep -e 'could not create' -e Warning /tmp/log || true`,
		"[3, 4] 1\nchart.pdf\nchart.png\nchart.py\nchart.svg\n", "--in=chart.py", "--out=out")
	data, err := os.ReadFile(filepath.Join(install.WorkDir, "out", "chart.png"))
	must(t, err)
	if chart, err := png.Decode(bytes.NewReader(data)); err != nil || chart.Bounds().Dx() != 640 {
		t.Errorf("the chart is not a PNG of the default width: %v", err)
	}

	wantOutput(t, install, `mkdir -p .config/matplotlib; echo 'figure.dpi: 33' > .config/matplotlib/matplotlibrc
		python -c 'import matplotlib; print(matplotlib.rcParams["figure.dpi"])'`, "33.0\n")
}

func TestPipInstallsIntoTheWorkspace(t *testing.T) {
	var wheel bytes.Buffer
	archive := zip.NewWriter(&wheel)
	must(t, archive.AddFS(fstest.MapFS{
		"probe.py":                     {Data: []byte("print(__file__.partition('/lib/')[0])")},
		"probe-1.0.dist-info/METADATA": {Data: []byte("Metadata-Version: 2.1\nName: probe\nVersion: 1.0\n")},
		"probe-1.0.dist-info/WHEEL":    {Data: []byte("Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")},
		"probe-1.0.dist-info/RECORD":   {},
	}))
	must(t, archive.Close())
	install := withBase(t)
	in := "--in=" + install.WriteFile(t, "probe-1.0-py3-none-any.whl", wheel.String())

	wantOutput(t, install, `pip install probe-*.whl > /dev/null; rm probe-*.whl; python -c 'import probe'; ls -A; pip check`,
		"/workspace/.local\n.local\nNo broken requirements found.\n", in)
	wantOutput(t, install, `mkdir -p .local/bin; ln -s /bin/echo .local/bin/installed; installed found`, "found\n")
	wantOutput(t, install, `python -m venv v; . v/bin/activate; pip install probe-*.whl > /dev/null; python -c 'import probe'`, "/workspace/v\n", in)
}
