// Package python holds the program that runs cells inside a sandbox. It needs
// CPython 3.8 or later, and only the standard library.
//
// Start [Argv] with pipes on descriptors 0 to 3, and write [Bootstrap] to its stdin.
// Requests may follow at once, one to a line, and the program exits when they end:
//
//	{"id": "…", "code": "…", "count": 3, "env": {"NAME": "value"}}
//
// Descriptors 1 and 2 carry what cells write. They are flushed before each message
// on descriptor 3, where a request is answered by these lines:
//
//	{"type": "began", "id": "…"}
//	{"type": "display", "id": "…", "display": {…}}
//	{"type": "ended", "id": "…", "error": {…}}
//
// There may be any number of displays, each a sandbox.Display. The error is a
// sandbox.CellError, and is absent unless the cell raised. SIGINT interrupts a cell
// that has begun, and is ignored between cells. Before the first, it may be fatal.
//
// Cells share the program's process and can forge any message, so trust none.
package python

import (
	"embed"
	"fmt"
	"io/fs"
	"path"
	"strings"
)

var (
	//go:embed loader.py
	loader string
	//go:embed glovebox_cells/*.py
	modules embed.FS
)

// Argv starts the interpreter, where program is "python3" or "python".
func Argv(program string) []string {
	// Without -u, what C code prints would wait in its own buffer.
	return []string{program, "-uc", "import sys;exec(sys.stdin.buffer.readline())", "cells"}
}

// Bootstrap returns what the interpreter must read first: one line of Python that carries its source.
func Bootstrap() []byte {
	// Go quotes UTF-8 with escapes that mean the same in Python.
	line := fmt.Appendf(nil, `exec(compile(%+q,"<glovebox_cells loader>","exec"));start({`, loader)
	// Embedded files can't fail to be listed or read.
	files, _ := fs.Glob(modules, "*/*.py")
	for _, file := range files {
		source, _ := modules.ReadFile(file)
		line = fmt.Appendf(line, "%q:%+q,", strings.TrimSuffix(path.Base(file), ".py"), source)
	}
	return append(line, "})\n"...)
}
