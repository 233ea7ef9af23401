//go:build linux

package quotafs

import (
	"os"
	"path/filepath"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

// newOutside returns a directory beside the volume with one file, f, and checks
// when the test ends that neither has changed.
func (f *fixture) newOutside() string {
	outside := f.TempDir()
	f.must(os.WriteFile(filepath.Join(outside, "f"), []byte("canary"), 0o600))
	describe := func() string {
		list := command(outside, `find . -printf '%p %M %U %s %T@ %C@\n'`)
		list.SysProcAttr = nil
		return f.run(list)
	}
	before := describe()
	f.Cleanup(func() {
		if after := describe(); after != before {
			f.Errorf("outside the volume,\n%sbecame\n%s", before, after)
		}
	})
	return outside
}

func TestSwappedLinksAreNeverFollowed(t *testing.T) {
	f := newFixture(t, roomy)
	f.must(os.Mkdir(f.path("a"), 0o755), os.Symlink(f.newOutside(), f.path("b")))
	directory, err := unix.Open(f.path("a"), unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	f.must(err)
	defer unix.Close(directory)
	f.must(unix.Lchown(f.path("b"), user, user), unix.Lutimes(f.path("b"), make([]unix.Timeval, 2)))

	var swapping sync.WaitGroup
	defer swapping.Wait()
	swapping.Go(func() {
		for range 1000 {
			if err := unix.Renameat2(unix.AT_FDCWD, f.path("a"), unix.AT_FDCWD, f.path("b"), unix.RENAME_EXCHANGE); err != nil {
				t.Error(err)
			}
		}
	})
	for range 300 {
		file, err := unix.Openat(directory, "f", unix.O_RDWR|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o644)
		f.must(err)
		_, err = unix.Write(file, []byte("x"))
		f.must(err, unix.Fchown(file, user, user), unix.Close(file), unix.Unlinkat(directory, "f", 0))
	}
}

// Only a writer that goes around the mount could do this.
func TestNamesThatChangeBehindTheMountAreRefused(t *testing.T) {
	f := newUnmounted(t, onDisk, roomy)
	outside := f.newOutside()
	f.run(command(f.behind("."), `echo 1 > linked; echo 2 > replaced; echo 3 > other`))
	f.start()
	f.stat("linked")
	f.stat("replaced")
	f.run(command(f.behind("."), `ln -sf "$1/f" linked; mv other replaced`, outside))
	for _, name := range []string{"linked", "replaced"} {
		if os.Chmod(f.path(name), 0o777) == nil || f.write(name, 1) == nil {
			t.Errorf("%s could be changed", name)
		}
	}
}

func TestNoDevicesAndNoSetID(t *testing.T) {
	f := newFixture(t, roomy)
	for _, kind := range []uint32{unix.S_IFCHR, unix.S_IFBLK} {
		f.wantError("mknod", unix.Mknod(f.path("n"), kind|0o600, int(unix.Mkdev(1, 3))), unix.EPERM)
	}
	var mount unix.Statfs_t
	f.must(unix.Statfs(f.mountPoint, &mount))
	if want := int64(unix.ST_NOSUID | unix.ST_NODEV); mount.Flags&want != want {
		t.Errorf("the mount's flags are %#x", mount.Flags)
	}
	f.shell(`! ls ../state`)
}

func TestTreesDeeperThanAPathCanName(t *testing.T) {
	f := newFixture(t, roomy)
	const descend = `python3 -c 'import os
for _ in range(300): os.makedirs("d" * 100, exist_ok=True); os.chdir("d" * 100)
print("x", file=open("f", "a")); print(open("f").read(), end="")'`
	f.shell(descend)
	f.stop()
	f.start()
	f.wantUsed(301, 301)
	if got := f.shell(descend + "; rm -r d*"); got != "x\nx\n" {
		t.Errorf("got %q", got)
	}
	f.wantUsed(0, 0)
}
