//go:build linux

package quotafs

import (
	"bytes"
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func (f *fixture) wantUnmounted() {
	f.Helper()
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	if f.must(err); bytes.Contains(mounts, []byte(f.mountPoint+" ")) {
		f.Error("the mount is still there")
	}
}

func TestServeEndsDespiteOpenFiles(t *testing.T) {
	f := newFixture(t, small)
	file := f.open("f")
	f.must(file.Truncate(5))
	mapped, err := unix.Mmap(fd(file), 0, 5, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	f.must(err)
	copy(mapped, "saved")
	f.stop()
	f.wantUnmounted()
	f.must(unix.Munmap(mapped))
	_, err = file.WriteString("late")
	f.wantError("writing", err, unix.ENOTCONN)
	if got, err := os.ReadFile(f.behind("f")); string(got) != "saved" {
		t.Errorf("the backing file has %q (%v)", got, err)
	}
}

func TestServeEndsWithItsMountAndSparesTheOneBeneath(t *testing.T) {
	f := newUnmounted(t, onDisk, small)
	f.must(unix.Mount("tmpfs", f.mountPoint, "tmpfs", 0, ""))
	f.start()
	f.must(unix.Unmount(f.mountPoint, 0), f.server.Wait())
	f.server = nil
	f.must(unix.Unmount(f.mountPoint, 0))
}

func TestReadyCanBindTheWorkspaceAndCanFail(t *testing.T) {
	f := newUnmounted(t, onDisk, small)
	target, refusal := t.TempDir(), errors.New("not ready")
	err := Serve(t.Context(), Config{Backing: f.backing, MountPoint: f.mountPoint, Quota: small, Ready: func() error {
		if err := unix.Mount(f.path("."), target, "", unix.MS_BIND, ""); err != nil {
			return err
		}
		return refusal
	}})
	if !errors.Is(err, refusal) {
		t.Errorf("got %v", err)
	}
	f.wantUnmounted()
	f.must(unix.Unmount(target, 0))
}

func TestServeRefusesABadConfig(t *testing.T) {
	f := newUnmounted(t, onDisk, small)
	for name, config := range map[string]Config{
		"no bytes":       {Backing: f.backing, MountPoint: f.mountPoint, Quota: Quota{Inodes: 1}},
		"no inodes":      {Backing: f.backing, MountPoint: f.mountPoint, Quota: Quota{Bytes: 1}},
		"no backing":     {Backing: f.behind("absent"), MountPoint: f.mountPoint, Quota: small},
		"no mount point": {Backing: f.backing, MountPoint: f.path("absent"), Quota: small},
	} {
		config.Ready = func() error {
			t.Errorf("%s: it was mounted", name)
			return errors.ErrUnsupported
		}
		if Serve(t.Context(), config) == nil {
			t.Errorf("%s: no error", name)
		}
	}
}
