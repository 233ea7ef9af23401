package guest

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

var errNotOnPath = errors.New("not on the PATH")

// scratchDirectories are the writable directories that live in memory.
var scratchDirectories = []string{"/tmp", "/dev/shm"}

// findProgram looks a bare name up on the environment's PATH. It never picks a
// file that an earlier command could have written, even through a link.
func findProgram(name string, environment []string) (string, error) {
	if filepath.IsAbs(name) {
		return name, nil
	}
	var path, notExecutable string
	for _, variable := range environment {
		if value, ok := strings.CutPrefix(variable, "PATH="); ok {
			path = value
		}
	}
	for _, directory := range filepath.SplitList(path) {
		candidate := filepath.Join(directory, name)
		if !filepath.IsAbs(candidate) {
			continue
		}
		info, err := os.Stat(candidate)
		if err != nil || !info.Mode().IsRegular() || isWritableLocation(candidate) {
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

func isWritableLocation(path string) bool {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return true
	}
	return slices.ContainsFunc(append([]string{"/workspace"}, scratchDirectories...), func(directory string) bool {
		return strings.HasPrefix(path, directory+"/") || strings.HasPrefix(resolved, directory+"/")
	})
}
