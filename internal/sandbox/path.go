package sandbox

import "strings"

// Limits on a workspace path, which are Linux's own.
const (
	MaxPathBytes      = 4096
	MaxComponentBytes = 255
)

// SplitPath returns the components of a workspace path. It refuses, with
// [ErrWorkspaceEscape], every path that is not already in its simplest form: a
// normalized path could name a different file from the one that was checked.
func SplitPath(path string) ([]string, error) {
	refuse := func(why string) ([]string, error) {
		return nil, ErrWorkspaceEscape.Errorf("the path %.200q %s", path, why)
	}
	switch {
	case path == "":
		return refuse("is empty; name a file in the workspace")
	case len(path) > MaxPathBytes:
		return refuse("is longer than 4096 bytes")
	case strings.ContainsRune(path, 0):
		return refuse("holds a NUL byte")
	case path[0] == '/':
		return refuse("is absolute; give it relative to the workspace")
	case path[len(path)-1] == '/':
		return refuse("ends in a slash; leave the slash out")
	}
	components := strings.Split(path, "/")
	for _, component := range components {
		switch {
		case component == "" || component == "." || component == "..":
			return refuse(`has an empty, "." or ".." part; write it in its simplest form, like a/b.txt`)
		case len(component) > MaxComponentBytes:
			return refuse("has a part longer than 255 bytes")
		}
	}
	return components, nil
}

// SplitDirectory is [SplitPath] for a path that may name the root, as "." or "".
func SplitDirectory(path string) ([]string, error) {
	if path == "" || path == "." {
		return nil, nil
	}
	return SplitPath(path)
}

// ThroughHome follows /home/user, which is a link to the workspace in every sandbox,
// if a path begins with that.
func ThroughHome(path string) string {
	if rest, ok := strings.CutPrefix(path, "/home/user"); ok && (rest == "" || rest[0] == '/') {
		return WorkspaceRoot + rest
	}
	return path
}
