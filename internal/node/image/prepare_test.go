//go:build linux

package image

import (
	"archive/tar"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// readInside has the kernel resolve a name as it would for a sandbox.
func readInside(tb testing.TB, root, name string) string {
	tb.Helper()
	dir, err := os.Open(root)
	must(tb, err)
	defer dir.Close()
	var fd int
	// The kernel says EAGAIN if anything on the machine was renamed meanwhile.
	for err = unix.EAGAIN; isOneOf(err, unix.EAGAIN, unix.EINTR); {
		fd, err = unix.Openat2(int(dir.Fd()), name, &unix.OpenHow{Flags: unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT})
	}
	if err != nil {
		tb.Fatalf("opening %s: %v", name, err)
	}
	file := os.NewFile(uintptr(fd), name)
	defer file.Close()
	content, err := io.ReadAll(file)
	must(tb, err)
	return string(content)
}

func wantPrepared(tb testing.TB, root string) {
	tb.Helper()
	for name, start := range map[string]string{
		"/etc/passwd":   "root:x:0:0:root:/workspace:/bin/sh\nsandbox:x:1000:1000:sandbox:/workspace:/bin/sh\n",
		"/etc/group":    "root:x:0:\nsandbox:x:1000:\n",
		"/etc/hosts":    "127.0.0.1\tlocalhost\n",
		"/etc/hostname": "sandbox\n",
	} {
		if got := readInside(tb, root, name); !strings.HasPrefix(got, start) {
			tb.Errorf("%s is %q; want it to start with %q", name, got, start)
		}
	}
	if got := readInside(tb, root, "/etc/resolv.conf"); got != "" {
		tb.Errorf("/etc/resolv.conf is %q", got)
	}
	for _, name := range []string{".", "workspace", "dev", "proc", "sys"} {
		wantMode(tb, root, name, fs.ModeDir|0o755)
	}
	wantMode(tb, root, "tmp", fs.ModeDir|fs.ModeSticky|0o777)

	marker := filepath.Join(root, "workspace", "marker")
	must(tb, os.WriteFile(marker, []byte("in the workspace"), 0o644))
	if got := readInside(tb, root, "/home/user/marker"); got != "in the workspace" {
		tb.Errorf("/home/user/marker is %q", got)
	}
	must(tb, os.Remove(marker))
}

func TestAnyImageIsPrepared(t *testing.T) {
	closed := func(h *tar.Header) { h.Mode = 0 }
	for name, layer := range map[string][]item{
		"empty":                          {},
		"closed directories":             {dir(".").with(closed), dir("etc").with(closed), file("etc/passwd", "").with(closed)},
		"files for directories":          {file("etc", ""), file("tmp", ""), file("workspace", "")},
		"directories for files":          {dir("etc/passwd/x"), dir("etc/hosts")},
		"etc is elsewhere":               {dir("usr/etc"), symlink("etc", "/usr/etc")},
		"etc is under a mount point":     {dir("tmp/etc"), symlink("etc", "tmp/etc")},
		"etc is a loop":                  {symlink("etc", "etc")},
		"etc leads through a fixture":    {dir("d/hosts"), symlink("etc", "d/hosts/..")},
		"etc leads through a file":       {file("d/f", ""), symlink("etc", "d/f/..")},
		"home is a file":                 {file("home", "")},
		"home is a loop":                 {symlink("home", "home")},
		"home is the root":               {symlink("home", "/")},
		"home climbs out":                {symlink("home", "../../../..")},
		"home is under a mount point":    {dir("tmp/home"), symlink("home", "tmp/home")},
		"home is in a fixture":           {dir("etc/hosts"), symlink("home", "etc/hosts")},
		"etc is the user's home":         {dir("home/user"), symlink("etc", "home/user")},
		"the user's home is taken":       {file("home/user/marker", "the image's")},
		"the user's home is a link":      {dir("etc"), symlink("home/user", "/etc")},
		"resolv.conf is a dangling link": {symlink("etc/resolv.conf", "/run/resolv.conf")},
	} {
		t.Run(name, func(t *testing.T) { wantPrepared(t, unpack(t, tarOf(layer...))) })
	}
}

func TestOtherHomesStay(t *testing.T) {
	root := unpack(t, tarOf(file("var/home/ada/notes", "kept"), symlink("home", "/var/home")))
	wantPrepared(t, root)
	if got := readInside(t, root, "/home/ada/notes"); got != "kept" {
		t.Errorf("/home/ada/notes is %q", got)
	}
}

func TestAccountsAreMerged(t *testing.T) {
	const daemon = "daemon:x:1:1::/usr/sbin:/bin/false\n"
	users := "root:x:0:0::/root:/bin/bash\n" + daemon + "node:x:1000:1000::/home/node:/bin/sh\n" +
		"toor:x:00:0::/:\nsandbox:x:5:5::/:\n+::::::\njunk"
	root := unpack(t, tarOf(
		file("usr/share/passwd", users), symlink("etc/passwd", "/usr/share/passwd"),
		file("etc/group", "wheel:x:0:\nnode:x:1000:\nstaff:x:50:daemon"),
		file("workspace/left-over", ""),
	))
	wantTree(t, root, listing{
		"usr": "/", "usr/share": "/", "usr/share/passwd": users,
		"etc/passwd": "root:x:0:0:root:/workspace:/bin/sh\nsandbox:x:1000:1000:sandbox:/workspace:/bin/sh\n" + daemon,
		"etc/group":  "root:x:0:\nsandbox:x:1000:\nstaff:x:50:daemon\n",
	})
}

func TestOversizedAccountsAreRejected(t *testing.T) {
	s := newStore(t)
	_, err := imageOf(tarOf(file("etc/group", strings.Repeat("x", maxAccountFileBytes+1)))).install(t, s)
	wantError(t, s, err, sandbox.ErrRejected, "/etc/group is over 1MiB")
	wantEmpty(t, s)
}
