package pod

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

const maxAccountFileBytes = 1 << 20

// coverEtc mounts the files that other drivers write into the image. The root is
// read-only, so one that the image lacks stays missing.
func coverEtc() error {
	for i, file := range guestwire.EtcFiles(readAccounts("/etc/passwd"), readAccounts("/etc/group")) {
		target, source := "/"+file.Path, fmt.Sprintf("%s/etc-%d", guestwire.GuestDirectory, i)
		if !isPlainFile(target) {
			continue
		}
		if err := errors.Join(os.WriteFile(source, []byte(file.Text), 0o644), unix.Mount(source, target, "", unix.MS_BIND, "")); err != nil { //nolint:gosec // Commands read them.
			return err
		}
	}
	return nil
}

// isPlainFile is false for a link, by which the image could choose what root reads or covers.
func isPlainFile(path string) bool {
	real, err := filepath.EvalSymlinks(path)
	if err != nil || real != path {
		return false
	}
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Size() <= maxAccountFileBytes
}

func readAccounts(path string) string {
	if !isPlainFile(path) {
		return ""
	}
	text, _ := os.ReadFile(path) // Then there are only our own.
	return string(text)
}
