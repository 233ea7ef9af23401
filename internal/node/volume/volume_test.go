package volume

import (
	"math/rand/v2"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

// privateMounts returns the backend with root.
func privateMounts(t *testing.T) Backend {
	// The thread keeps its mounts to itself, and ends with the test.
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		t.Fatalf("this test needs root: %v", err)
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		t.Fatal(err)
	}
	onDisk, err := OnDisk(0)
	if err != nil {
		t.Fatal(err)
	}
	return onDisk
}

// TestTheQuotaIsExact mounts real volumes, at the ends of each range and between.
func TestTheQuotaIsExact(t *testing.T) {
	onDisk := privateMounts(t)
	quotas := []Quota{{1 << 20, 1}, {1 << 20, 1_000_000}, {256 << 30, 1}, {256 << 30, 1_000_000}, {4 << 30, 100_000}}
	random := rand.New(rand.NewPCG(1, 2))
	for range 25 {
		quotas = append(quotas, Quota{Bytes: 1<<20 + random.Int64N(1<<(20+random.IntN(15))), Inodes: 1 + random.Int64N(1<<random.IntN(20))})
	}
	for _, backend := range []Backend{onDisk, InMemory(0)} {
		for _, quota := range quotas {
			v, err := Create(t.Context(), backend, t.TempDir(), quota, 1000)
			if err != nil {
				t.Fatalf("%s, %+v: %v", backend, quota, err)
			}
			usage, err := statfs(v.mountPoint)
			if err != nil {
				t.Error(err)
			} else if off := int64(usage.Bavail)*usage.Bsize - quota.Bytes; off <= -fullSlackBytes || off >= blockBytes || int64(usage.Ffree) != quota.Inodes {
				t.Errorf("%s, %+v: the room is off by %d bytes, with %d inodes", backend, quota, off, usage.Ffree)
			}
			for range 2 {
				if err := v.Unmount(); err != nil {
					t.Fatal(err)
				}
			}
		}
	}
}
