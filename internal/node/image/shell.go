package image

import (
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// hasBash reports whether a command in an image would find bash on its PATH.
func hasBash(root string, environment []string) bool {
	search := strings.TrimPrefix(hostPathVariable, "PATH=")
	for _, variable := range environment {
		if own, ok := strings.CutPrefix(variable, "PATH="); ok {
			search = own
		}
	}
	top, err := unix.Open(root, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(top)
	for directory := range strings.SplitSeq(search, ":") {
		if path.IsAbs(directory) && isProgram(top, path.Join(directory, "bash")) {
			return true
		}
	}
	return false
}

// isProgram follows the image's links as a sandbox would, and never out of it.
func isProgram(top int, name string) bool {
	file, err := unix.Openat2(top, name, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS})
	if err != nil {
		return false
	}
	defer unix.Close(file)
	var stat unix.Stat_t
	return unix.Fstat(file, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG && stat.Mode&0o111 != 0
}
