//go:build linux

package testimage_test

import (
	"os/exec"
	"syscall"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/testimage"
)

func TestImageHasWhatTestsUse(t *testing.T) {
	runInside(t, testimage.Tarball(t), map[string]string{
		"tools":            `for tool in awk bash cat find grep mkfs.ext4 mount ps sed setpriv unshare; do command -v $tool || exit; done`,
		"standard library": `python3 -c 'import ctypes, json, multiprocessing, sqlite3, ssl, urllib.request'`,
		// The root is read-only in a sandbox, so Python can't cache it there.
		"compiled bytecode": `python3 -B -c 'import json, os; assert os.path.exists(json.__cached__)'`,
		"nothing of ours":   `test ! -e /etc/resolv.conf && test ! -e /etc/hostname && test ! -e /etc/apt/sources.list`,
	})
}

// runInside unpacks an image, and runs there scripts that must each succeed.
func runInside(t *testing.T, tarball string, scripts map[string]string) {
	t.Helper()
	root := t.TempDir()
	if output, err := exec.Command("tar", "-xf", tarball, "-C", root).CombinedOutput(); err != nil {
		t.Fatalf("unpack: %v\n%s", err, output)
	}
	for name, script := range scripts {
		cmd := exec.Command("/bin/sh", "-c", script)
		cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: root}
		cmd.Dir = "/"
		cmd.Env = []string{"PATH=/usr/local/bin:/usr/bin:/usr/sbin", "PYTHONDONTWRITEBYTECODE=1"}
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", name, err, output)
		}
	}
}

// TestBaseIsBuilt is how `make test-setup` builds it. test/baseimage tests what it holds.
func TestBaseIsBuilt(t *testing.T) {
	if output, err := exec.Command("tar", "-tf", testimage.Base(t), "./usr/local/bin/node").CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}
