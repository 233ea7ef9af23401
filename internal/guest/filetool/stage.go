package filetool

import (
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// stagedPrefix begins the name of a write under way. gVisor has no O_TMPFILE.
const stagedPrefix = ".glovebox-staged-"

// stage has create make something under a hidden name, and then gives it the real one,
// with its parents. Until then it lies in the nearest that exists, so a failure leaves nothing.
func stage(name, id string, create func(staged string) error) error {
	staged := nearestParent(name) + "/" + stagedPrefix + id
	err := create(staged)
	if err == nil {
		err = rename(staged, name)
	}
	if err != nil {
		_ = removeTree(staged) // The first error says more.
	}
	return err
}

func discard(name, id string) error {
	followed, _ := followLinks(name)
	for _, place := range []string{name, followed} {
		for len(place) > 1 {
			place = parentOf(place)
			staged := place + "/" + stagedPrefix + id
			if _, err := os.Lstat(staged); err == nil {
				return removeTree(staged)
			}
		}
	}
	return nil
}

func rename(from, to string) error {
	if err := os.MkdirAll(parentOf(to), 0o755); err != nil {
		return err
	}
	return unix.Rename(from, to)
}

func parentOf(name string) string { return name[:max(1, strings.LastIndexByte(name, '/'))] }

func nearestParent(name string) string {
	for {
		name = parentOf(name)
		if _, err := os.Stat(name); len(name) == 1 || !errors.Is(err, unix.ENOENT) {
			return name
		}
	}
}
