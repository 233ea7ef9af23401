//go:build linux

package sealed

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// replaceHostFiles gives the sealed namespaces their own /proc and their own
// idea of how names resolve. It keeps the replacements in scratch.
func replaceHostFiles(scratch string) error {
	// A new mount namespace still propagates its mounts to the one it came from.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("make mounts private: %w", err)
	}
	if err := unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("mount /proc: %w", err)
	}
	// Resolvers take a search domain from a host name that has a dot.
	if err := unix.Sethostname([]byte("sealed")); err != nil {
		return fmt.Errorf("set the host name: %w", err)
	}

	for _, file := range []struct {
		path, content string
		optional      bool
	}{
		{path: "/etc/resolv.conf", content: "nameserver " + gatewayAddress + "\n"},
		{path: "/etc/hosts", content: "127.0.0.1 localhost sealed\n", optional: true},
		// The C library would ask systemd-resolved or nscd, which are outside,
		// over Unix sockets, which a network namespace does not stop.
		{path: "/etc/nsswitch.conf", content: "passwd: files\ngroup: files\nhosts: files dns\n", optional: true},
		{path: "/var/run/nscd/socket", optional: true},
	} {
		replacement := filepath.Join(scratch, filepath.Base(file.path))
		if err := os.WriteFile(replacement, []byte(file.content), 0o644); err != nil {
			return err
		}
		err := unix.Mount(replacement, file.path, "", unix.MS_BIND, "")
		if file.optional && errors.Is(err, unix.ENOENT) {
			continue
		}
		if err != nil {
			return fmt.Errorf("replace %s: %w", file.path, err)
		}
	}
	return nil
}
