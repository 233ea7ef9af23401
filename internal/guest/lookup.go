package guest

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

var errNotOnPath = errors.New("not on the PATH")

// scratchDirectories are the writable directories that live in memory.
var scratchDirectories = []string{"/tmp", "/dev/shm"}

// commandControlled are the directories whose content a command decides. In
// /proc, links such as self/cwd lead a command elsewhere than they do the guest.
var commandControlled = append([]string{"/workspace", "/proc"}, scratchDirectories...)

// maxLinks is Linux's limit on the links in one path.
const maxLinks = 40

// findProgram looks a bare name up on the environment's PATH. It never picks a
// file that lies in an untrusted directory, or that a link in one leads to.
func findProgram(name string, environment, untrusted []string) (string, error) {
	if filepath.IsAbs(name) {
		return name, nil
	}
	var notExecutable string
	for _, directory := range filepath.SplitList(variable(environment, "PATH")) {
		candidate := filepath.Join(directory, name)
		if !filepath.IsAbs(candidate) {
			continue
		}
		info, err := os.Stat(candidate)
		if err != nil || !info.Mode().IsRegular() || passesThrough(candidate, untrusted) {
			continue
		}
		if info.Mode()&0o111 != 0 {
			return candidate, nil
		}
		notExecutable = candidate
	}
	if notExecutable != "" {
		// Let execve refuse it, so that the caller learns why.
		return notExecutable, nil
	}
	return "", errNotOnPath
}

// passesThrough reports whether resolving an absolute path enters one of the
// directories at any step. Where the path ends is not enough: a link in the
// workspace could choose any program of the image.
func passesThrough(path string, directories []string) bool {
	at, links := "/", 0
	for path != "" {
		var name string
		name, path, _ = strings.Cut(path, "/")
		next := filepath.Join(at, name)
		if slices.Contains(directories, next) {
			return true
		}
		target, err := os.Readlink(next)
		if errors.Is(err, syscall.EINVAL) {
			at = next
			continue
		}
		if links++; err != nil || links > maxLinks {
			return true
		}
		if filepath.IsAbs(target) {
			at = "/"
		}
		path = target + "/" + path
	}
	return false
}
