package e2b

import (
	"cmp"
	"path"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// home is where E2B's programs expect their files. In a sandbox it leads to the workspace.
const home = "/home/user"

// place is a path that a caller gave.
type place struct {
	// absolute is clean, and is how the caller knows it: under [home], unless it wrote otherwise.
	absolute string
	// relative is its path in the workspace, "." for the root, and empty if it is outside.
	relative string
}

// locate reads a path as E2B does: "~" and relative paths start at [home], and dots are resolved as text.
func locate(given string) (place, error) {
	switch {
	case len(given) > sandbox.MaxPathBytes || strings.ContainsRune(given, 0):
		return place{}, fault.Field("path", "%.200q is over %d bytes, or holds a NUL byte; give a file's path", given, sandbox.MaxPathBytes)
	case given == "~" || strings.HasPrefix(given, "~/"):
		given = home + given[1:]
	case !path.IsAbs(given):
		given = home + "/" + given
	}
	p := place{absolute: path.Clean(given)}
	for _, root := range []string{home, sandbox.WorkspaceRoot} {
		if p.absolute == root {
			p.relative = "."
		} else if rest, inside := strings.CutPrefix(p.absolute, root+"/"); inside {
			p.relative = rest
		}
	}
	return p, nil
}

func (p place) inWorkspace() bool { return p.relative != "" }

// forControl is the path as control takes it: relative in the workspace, and otherwise absolute.
func (p place) forControl() string { return cmp.Or(p.relative, p.absolute) }

// underHome writes an absolute path of the sandbox's as E2B's programs know it.
func underHome(absolute string) string {
	if rest, inside := strings.CutPrefix(absolute+"/", sandbox.WorkspaceRoot+"/"); inside {
		return path.Join(home, rest)
	}
	return absolute
}
