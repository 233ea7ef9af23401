package fake

import (
	"path"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// A fileTree holds entries by resolved path. The root is ".".
type fileTree map[string]fileEntry

// A pathRule says how a method of the port reads its path.
type pathRule int

const (
	followLast pathRule = iota
	keepLast
	// allowRoot is followLast for a path that may name the root.
	allowRoot
)

func (t fileTree) resolve(name string, rule pathRule) (string, error) {
	split := sandbox.SplitPath
	if rule == allowRoot {
		split = sandbox.SplitDirectory
	}
	pending, err := split(name)
	if err != nil {
		return "", err
	}
	escape := sandbox.ErrWorkspaceEscape.Errorf("the path %.200q has a link that can't be followed within the workspace; name the file itself", name)
	resolved := "."
	for links := 0; len(pending) > 0; {
		component := pending[0]
		pending = pending[1:]
		next := path.Join(resolved, component)
		kind := t[resolved].kind
		if next == ".." || component == ".." && kind != sandbox.KindDirectory || next == resolved && kind == sandbox.KindFile {
			return "", escape
		}
		if t[next].kind != sandbox.KindSymlink || len(pending) == 0 && rule == keepLast {
			resolved = next
			continue
		}
		if links++; links > 40 {
			return "", escape
		}
		target := strings.Split(sandbox.ThroughHome(string(t[next].content)), "/")
		if target[0] == "" {
			first := slices.IndexFunc(target, func(c string) bool { return c != "" && c != "." })
			if first < 0 || "/"+target[first] != sandbox.WorkspaceRoot {
				return "", escape
			}
			resolved, target = ".", target[first+1:]
		}
		pending = append(target, pending...)
	}
	return resolved, nil
}

func (t fileTree) get(resolved string) (fileEntry, error) {
	entry, ok := t[resolved]
	if !ok {
		return entry, sandbox.ErrNotFound.Errorf("%.200q does not exist; list its directory to see what does", resolved)
	}
	return entry, nil
}

// under returns the sorted paths, relative to a directory, of all that it holds.
func (t fileTree) under(directory string) []string {
	prefix := strings.TrimPrefix(directory+"/", "./")
	var paths []string
	for name := range t {
		if relative, ok := strings.CutPrefix(name, prefix); ok && name != "." {
			paths = append(paths, relative)
		}
	}
	slices.Sort(paths)
	return paths
}

func (t fileTree) makeDirectories(resolved string) error {
	entry, ok := t[resolved]
	if !ok {
		return t.put(resolved, newEntry(sandbox.KindDirectory, nil))
	}
	if entry.kind != sandbox.KindDirectory {
		return wrongKind(resolved, entry.kind, sandbox.KindDirectory)
	}
	return nil
}

// put makes the parents, and replaces what rename(2) would.
func (t fileTree) put(resolved string, entry fileEntry) error {
	if old, ok := t[resolved]; ok {
		if (old.kind == sandbox.KindDirectory) != (entry.kind == sandbox.KindDirectory) || len(t.under(resolved)) > 0 {
			return sandbox.ErrConflict.Errorf("the %s %.200q is in the way; remove it, or choose another name", old.kind, resolved)
		}
	}
	if err := t.makeDirectories(path.Dir(resolved)); err != nil {
		return err
	}
	t[resolved] = entry
	return nil
}

func (t fileTree) remove(resolved string) error {
	if _, err := t.get(resolved); err != nil {
		return err
	}
	for _, relative := range t.under(resolved) {
		delete(t, path.Join(resolved, relative))
	}
	delete(t, resolved)
	return nil
}

func (t fileTree) move(source, destination string) error {
	entry, err := t.get(source)
	if err != nil || source == destination {
		return err
	}
	if strings.HasPrefix(destination, source+"/") {
		return sandbox.ErrConflict.Errorf("%.200q can't move into itself; choose a name outside it", source)
	}
	if err := t.put(destination, entry.moved()); err != nil {
		return err
	}
	for _, relative := range t.under(source) {
		t[path.Join(destination, relative)] = t[path.Join(source, relative)].moved()
	}
	return t.remove(source)
}

// moved drops the tool's word, which was for one path.
func (e fileEntry) moved() fileEntry {
	if e.writer == sandbox.ToolWritten {
		e.writer = sandbox.UnknownWriter
	}
	return e
}
