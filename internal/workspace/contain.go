//go:build linux

package workspace

import (
	"context"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Limits on resolving one path.
const (
	// maxLinks is Linux's own limit.
	maxLinks = 40
	// maxSteps counts the components of the path and of its links' targets.
	maxSteps = 4096
)

// lastLink says what resolve does with a link that is a path's last component.
type lastLink bool

const (
	followLast lastLink = true
	keepLast   lastLink = false
)

// Resolve implements [sandbox.Workspace].
func (w *Workspace) Resolve(ctx context.Context, name string) (string, error) {
	resolved, err := w.resolveDirectory(ctx, name)
	if err != nil {
		return "", portError("resolving", name, err)
	}
	return path.Join(sandbox.WorkspaceRoot, resolved), nil
}

// resolveDirectory is resolve for a name that may mean the root.
func (w *Workspace) resolveDirectory(ctx context.Context, name string) (string, error) {
	if name == "" || name == "." {
		return ".", w.interrupted(ctx)
	}
	return w.resolve(ctx, name, followLast)
}

// resolve contains every path that a caller gives. It follows links as the
// sandbox would, and returns a path from the root that had none. What the path
// names need not exist.
func (w *Workspace) resolve(ctx context.Context, name string, last lastLink) (string, error) {
	pending, err := sandbox.SplitPath(name)
	if err != nil {
		return "", err
	}
	refuse := func(why string) (string, error) {
		return "", sandbox.ErrWorkspaceEscape.Errorf("the path %.200q %s; name the file itself, within %s", name, why, sandbox.WorkspaceRoot)
	}
	resolved, kind := ".", sandbox.KindDirectory
	for steps, links := 0, 0; len(pending) > 0; steps++ {
		if err := w.interrupted(ctx); err != nil {
			return "", err
		}
		component := pending[0]
		pending = pending[1:]
		next := path.Join(resolved, component)
		// As in Linux, "x/.." needs a directory. So does "x/.", once x exists.
		needsDirectory := component == ".." || next == resolved && kind != absent
		switch {
		case steps == maxSteps || len(next) > sandbox.MaxPathBytes || len(component) > sandbox.MaxComponentBytes:
			return refuse("is too long once its links are followed")
		case next == "..":
			return refuse("has a link that leads outside the workspace")
		case needsDirectory && kind != sandbox.KindDirectory:
			return refuse("has a link that leads through something other than a directory")
		case len(pending) == 0 && last == keepLast:
			return next, nil
		}
		found, target, err := w.inspect(next)
		if err != nil {
			return "", err
		}
		if found != sandbox.KindSymlink {
			resolved, kind = next, found
			continue
		}
		if links++; links > maxLinks {
			return refuse("has a loop of links, or more than 40")
		}
		components, fromRoot, inside := splitTarget(target)
		if !inside {
			return refuse("has a link that leads outside the workspace")
		}
		if fromRoot {
			resolved = "."
		}
		pending = append(components, pending...)
	}
	return resolved, nil
}

// splitTarget returns the components of a link's target. An absolute target is
// inside only if it begins with the root, as the sandbox sees that.
func splitTarget(target string) (components []string, fromRoot, inside bool) {
	components = strings.Split(sandbox.ThroughHome(target), "/")
	if !path.IsAbs(target) {
		return components, false, true
	}
	first := slices.IndexFunc(components, func(c string) bool { return c != "" && c != "." })
	if first < 0 || "/"+components[first] != sandbox.WorkspaceRoot {
		return nil, true, false
	}
	return components[first+1:], true, true
}

// absent is the kind of a name that nothing has.
const absent sandbox.Kind = "absent"

// inspect returns the kind of file at a resolved path, and a link's target.
func (w *Workspace) inspect(resolved string) (kind sandbox.Kind, target string, err error) {
	file, stat, err := w.openStat(resolved, unix.O_PATH)
	if isAbsent(err) {
		return absent, "", nil
	} else if err != nil {
		return "", "", err
	}
	defer file.Close()
	if kind = kindOf(stat); kind != sandbox.KindSymlink {
		return kind, "", nil
	}
	buffer := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(fd(file), "", buffer)
	if err != nil {
		return "", "", err
	}
	return kind, string(buffer[:n]), nil
}

// Flags for openBeneath. With O_NONBLOCK, neither a FIFO nor a lease can hold
// the node up.
const (
	nameDirectory = unix.O_PATH | unix.O_DIRECTORY
	readDirectory = unix.O_RDONLY | unix.O_DIRECTORY
	readFile      = unix.O_RDONLY | unix.O_NONBLOCK | unix.O_NOCTTY
)

// openBeneath is the only way in which this package opens a file. It follows no
// link, crosses no mount and stays beneath the directory.
func openBeneath(directory *os.File, name string, flags int) (*os.File, error) {
	if len(name) >= unix.PathMax {
		// The kernel's limit counts a final NUL, and the port's does not.
		parent, err := openBeneath(directory, path.Dir(name), nameDirectory)
		if err != nil {
			return nil, err
		}
		defer parent.Close()
		directory, name = parent, path.Base(name)
	}
	how := unix.OpenHow{
		Flags:   uint64(flags | unix.O_NOFOLLOW | unix.O_CLOEXEC),
		Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV,
	}
	if flags&unix.O_CREAT != 0 {
		how.Mode = 0o600
	}
	raw, err := directory.SyscallConn()
	if err != nil {
		return nil, err
	}
	// Control keeps a concurrent Close from giving the number to another file.
	var opened int
	if closed := raw.Control(func(at uintptr) {
		for err = unix.EINTR; err == unix.EINTR; { //nolint:errorlint // A bare errno.
			opened, err = unix.Openat2(int(at), name, &how)
		}
	}); closed != nil {
		return nil, errClosed
	}
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(opened), name), nil
}

// fd returns the descriptor of a file that the caller opened and will close.
func fd(file *os.File) int { return int(file.Fd()) }
