package image

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// placesOfBash returns where a command would look for it.
func placesOfBash(environment []string) (places []string) {
	search := strings.TrimPrefix(hostPathVariable, "PATH=")
	for _, variable := range environment {
		if own, ok := strings.CutPrefix(variable, "PATH="); ok {
			search = own
		}
	}
	for directory := range strings.SplitSeq(search, ":") {
		if path.IsAbs(directory) {
			places = append(places, path.Join(directory, "bash"))
		}
	}
	return places
}

// hasBash reports whether a command in an image would find bash on its PATH.
func hasBash(root string, environment []string) bool {
	top, err := unix.Open(root, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(top)
	return slices.ContainsFunc(placesOfBash(environment), func(place string) bool { return isProgram(top, place) })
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
