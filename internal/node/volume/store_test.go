package volume

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

const testID = "a..b:c@d"

var small = Quota{Bytes: 32 << 20, Inodes: 200}

type fixture struct {
	*testing.T
	*Store
	mounts string
}

func newFixture(t *testing.T, backend Backend) fixture {
	f := fixture{T: t, mounts: t.TempDir()}
	var err error
	f.Store, err = OpenStore(backend, t.TempDir())
	f.must(err)
	return f
}

func onEachBackend(t *testing.T, test func(fixture)) {
	t.Run("image", func(t *testing.T) { test(newFixture(t, privateMounts(t))) })
	t.Run("directory", func(t *testing.T) {
		privateMounts(t)
		test(newFixture(t, InMemory(0)))
	})
}

func (f fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f fixture) try(ctx context.Context, quota Quota) (*Volume, error) {
	v, err := f.Mount(ctx, testID, f.mounts, quota, 1000)
	if err == nil {
		f.Cleanup(func() { f.must(v.Unmount()) })
	}
	return v, err
}

func (f fixture) mount(quota Quota) *Volume {
	f.Helper()
	v, err := f.try(f.Context(), quota)
	f.must(err)
	return v
}

func (f fixture) put(v *Volume, name, content string) {
	f.Helper()
	_, err := v.Write(f.Context(), name, strings.NewReader(content), sandbox.WriteOptions{MaxBytes: 1 << 30, ByTool: true})
	f.must(err)
}

func (f fixture) names(v *Volume) string {
	f.Helper()
	var names []string
	f.must(filepath.WalkDir(v.workspacePath(), func(path string, _ os.DirEntry, err error) error {
		names = append(names, strings.TrimPrefix(path, v.workspacePath()+"/"))
		return err
	}))
	return strings.Join(names[1:], " ")
}

func (f fixture) stored() string {
	path, err := f.path(testID)
	f.must(err)
	return path
}

func (f fixture) wantRoom(v *Volume, room Quota) {
	f.Helper()
	usage, err := statfs(v.mountPoint)
	f.must(err)
	if off := freeBytes(usage) - room.Bytes; off <= -fullSlackBytes || off >= blockBytes || int64(usage.Ffree) != room.Inodes {
		f.Errorf("under %+v the room is off by %d bytes and %d inodes", v.quota, off, int64(usage.Ffree)-room.Inodes)
	}
}

func TestAVolumeLastsUntilItIsDeleted(t *testing.T) {
	onEachBackend(t, func(f fixture) {
		v := f.mount(small)
		if v.Reused() || f.names(v) != "" {
			f.Errorf("a new volume: reused %t, with %q", v.Reused(), f.names(v))
		}
		f.put(v, "tool", "text")
		f.must(os.WriteFile(filepath.Join(v.workspacePath(), "command"), nil, 0o600))
		f.must(os.Chown(filepath.Join(v.workspacePath(), "command"), 1000, 1000))
		staged := filepath.Join(stateDirectory, "staged-x")
		f.must(os.WriteFile(filepath.Join(v.mountPoint, staged), nil, 0o600))
		f.must(v.Unmount())

		v = f.mount(small)
		if !v.Reused() || f.names(v) != "command tool" {
			f.Errorf("reopened: reused %t, with %q", v.Reused(), f.names(v))
		}
		if _, err := os.Stat(filepath.Join(v.mountPoint, staged)); err == nil {
			f.Error("an unfinished write is still there")
		}
		for name, want := range map[string]sandbox.Provenance{"tool": sandbox.ToolWritten, "command": sandbox.SandboxWritten} {
			if got, err := v.Provenance(f.Context(), name); got != want || err != nil {
				f.Errorf("the writer of %s is %s, %v; want %s", name, got, err, want)
			}
		}
		f.must(v.BeginCommand(f.Context(), false))
		if changes, _, err := v.EndCommand(f.Context(), 10); len(changes) > 0 || err != nil {
			f.Errorf("the first command changed %v, %v", changes, err)
		}
		f.must(v.Unmount())

		f.must(errors.Join(f.Delete(testID), f.Delete(testID)))
		if left, _ := os.ReadDir(f.directory); len(left) > 0 {
			f.Errorf("deleting left %v", left)
		}
		if v = f.mount(small); v.Reused() || f.names(v) != "" {
			f.Errorf("after deleting: reused %t, with %q", v.Reused(), f.names(v))
		}
	})
}

func TestBadIDsAreRefused(t *testing.T) {
	f := newFixture(t, InMemory(0))
	for _, id := range []string{"", "../x", "a\x00", strings.Repeat("a", 129)} {
		_, err := f.Mount(t.Context(), id, f.mounts, small, 1000)
		if !errors.Is(err, sandbox.ErrRejected) || !errors.Is(f.Delete(id), sandbox.ErrRejected) {
			t.Errorf("%q: %v", id, err)
		}
	}
}

func TestAHalfMadeVolumeIsSwept(t *testing.T) {
	onEachBackend(t, func(f fixture) {
		f.must(f.mount(small).Unmount())
		f.must(f.backend.makeKept(f.scratch(), small))
		_, err := OpenStore(f.backend, f.directory)
		f.must(err)
		if left, _ := filepath.Glob(f.directory + "/*"); !slices.Equal(left, []string{f.stored()}) {
			f.Errorf("the store holds %q", left)
		}
	})
}

func TestAnImageIsNeverMountedTwice(t *testing.T) {
	f := newFixture(t, privateMounts(t))
	v := f.mount(small)
	// As after a node's death, only the kernel still has the image.
	lingering, err := v.Export()
	f.must(err)
	defer lingering.Close()
	f.must(v.Unmount())
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := f.try(ctx, small); !errors.Is(err, sandbox.ErrUnavailable) {
		t.Fatalf("a second mount: %v", err)
	}
	time.AfterFunc(20*time.Millisecond, func() { lingering.Close() })
	f.mount(small)
}

// A copy of a mounted image has only what was sent to the device, as a disk has
// when the power fails.
func TestWhatHasReturnedSurvivesACrash(t *testing.T) {
	f := newFixture(t, privateMounts(t))
	v, ctx := f.mount(small), t.Context()
	for _, step := range []struct {
		change func() error
		want   string
	}{
		{func() error { return nil }, ""},
		{func() error { f.put(v, "a", "text"); return nil }, "a"},
		{func() error { return v.Mkdir(ctx, "d") }, "a d"},
		{func() error { return v.Symlink(ctx, "l", "a") }, "a d l"},
		{func() error { return v.Rename(ctx, "l", "d/l") }, "a d d/l"},
		{func() error { return v.Remove(ctx, "d") }, "a"},
		{func() error {
			// A command that leaves nothing to hash.
			f.must(errors.Join(v.BeginCommand(ctx, false), os.Mkdir(v.workspacePath()+"/made", 0o700)))
			_, _, err := v.EndCommand(ctx, 10)
			return err
		}, "a made"},
	} {
		f.must(step.change())
		after := newFixture(t, f.backend)
		f.must(exec.Command("cp", "--sparse=always", f.stored(), after.stored()).Run())
		recovered := after.mount(small)
		if got := after.names(recovered); got != step.want {
			t.Errorf("a crash leaves %q, want %q", got, step.want)
		}
		if writer, err := recovered.Provenance(ctx, "a"); step.want != "" && writer != sandbox.ToolWritten {
			t.Errorf("with %q, a crash changed the content or its writer: %s, %v", step.want, writer, err)
		}
		f.must(recovered.Unmount())
	}
}

func TestTheQuotaFollowsTheClass(t *testing.T) {
	f := newFixture(t, privateMounts(t))
	v := f.mount(small)
	f.wantRoom(v, small)
	held := Quota{Bytes: 2 << 20, Inodes: 2}
	f.put(v, "a", strings.Repeat("a", 1<<20))
	f.put(v, "b", strings.Repeat("b", 1<<20))
	f.must(v.Unmount())

	quotas := []Quota{small, held, {64 << 20, 100}, {4 << 30, 200}, {8 << 20, 20_000}}
	random := rand.New(rand.NewPCG(3, 4))
	for range 6 {
		quotas = append(quotas, Quota{Bytes: held.Bytes + random.Int64N(1<<(20+random.IntN(15))), Inodes: held.Inodes + random.Int64N(20_000)})
	}
	for _, quota := range quotas {
		v := f.mount(quota)
		f.wantRoom(v, Quota{Bytes: quota.Bytes - held.Bytes, Inodes: quota.Inodes - held.Inodes})
		f.must(v.Unmount())
	}
	for _, quota := range []Quota{{held.Bytes - blockBytes, 200}, {32 << 20, 1}, {8 << 40, 200}} {
		if _, err := f.try(t.Context(), quota); !errors.Is(err, sandbox.ErrRejected) {
			t.Fatalf("%+v: %v", quota, err)
		}
	}
	v = f.mount(small)
	f.wantRoom(v, Quota{Bytes: small.Bytes - held.Bytes, Inodes: small.Inodes - held.Inodes})
	var content bytes.Buffer
	if _, err := v.Read(t.Context(), "b", &content, 1<<20); err != nil || content.String() != strings.Repeat("b", 1<<20) {
		t.Errorf("the file has changed: %v", err)
	}
	f.must(v.Unmount())

	image, err := os.Open(f.stored())
	f.must(err)
	defer image.Close()
	f.must(lock(t.Context(), image))
	if output, err := exec.Command("/sbin/e2fsck", "-fn", f.stored()).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

func TestANewQuotaIsExact(t *testing.T) {
	f := newFixture(t, privateMounts(t))
	for _, quota := range []Quota{{1 << 20, 1}, {1 << 20, 1_000_000}, {256 << 30, 1}, {4 << 30, 100_000}} {
		v := f.mount(quota)
		f.wantRoom(v, quota)
		f.must(errors.Join(v.Unmount(), f.Delete(testID)))
	}
}

func TestAFullVolumeReopensAndGivesSpaceBack(t *testing.T) {
	f := newFixture(t, privateMounts(t))
	onHost := func() int64 {
		var stat unix.Stat_t
		f.must(unix.Stat(f.stored(), &stat))
		return stat.Blocks * 512
	}
	v := f.mount(small)
	if err := os.WriteFile(v.workspacePath()+"/big", make([]byte, small.Bytes+1<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
		t.Fatalf("writing past the quota: %v", err)
	}
	f.must(v.Unmount())
	v = f.mount(small)
	if exhausted, err := v.Exhausted(); !slices.Equal(exhausted, []sandbox.DiskResource{sandbox.DiskBytes}) {
		t.Errorf("exhausted: %v, %v", exhausted, err)
	}
	full := onHost()
	f.must(v.Remove(t.Context(), "big"))
	// The kernel discards in the background.
	for deadline := time.Now().Add(30 * time.Second); onHost() > full-small.Bytes/2; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the image went from %d to %d bytes", full, onHost())
		}
	}
}

func TestAnUnknownFormatIsRefused(t *testing.T) {
	f := newFixture(t, privateMounts(t))
	v := f.mount(small)
	f.must(os.WriteFile(filepath.Join(v.mountPoint, labelName), fmt.Appendf(nil, "%-32s", "glovebox-disk-2\n"), 0o600))
	f.must(v.Unmount())
	if _, err := f.try(t.Context(), small); !errors.Is(err, sandbox.ErrRejected) {
		t.Errorf("a later format: %v", err)
	}
	f.backend = InMemory(0)
	if _, err := f.try(t.Context(), small); !errors.Is(err, sandbox.ErrRejected) {
		t.Errorf("an image, without root: %v", err)
	}
}

func TestADirectoryIsMetered(t *testing.T) {
	privateMounts(t)
	f := newFixture(t, InMemory(0))
	v := f.mount(Quota{Bytes: 1 << 20, Inodes: 2})
	command := func(name string, size int, want ...sandbox.DiskResource) {
		t.Helper()
		f.must(v.BeginCommand(t.Context(), false))
		f.must(os.WriteFile(filepath.Join(v.workspacePath(), name), bytes.Repeat([]byte("x"), size), 0o600))
		v.backing.(*directory).staleAt = time.Time{} // A busy machine makes any walk slow.
		if got, err := v.Exhausted(); !slices.Equal(got, want) || err != nil {
			t.Errorf("%d bytes in %s exhaust %v, %v; want %v", size, name, got, err, want)
		}
	}
	command("a", 1<<19)
	command("b", 2<<20, sandbox.DiskBytes)
	command("b", 1<<20)
	command("c", 1<<16, sandbox.DiskBytes, sandbox.DiskInodes)
	if _, err := v.Write(t.Context(), "d", strings.NewReader("x"), sandbox.WriteOptions{MaxBytes: 1}); !errors.Is(err, sandbox.ErrWorkspaceFull) {
		t.Errorf("a write to a full workspace: %v", err)
	}
}

func TestAFileThatNoWalkSeesStillMeetsTheFloor(t *testing.T) {
	privateMounts(t)
	disk := t.TempDir()
	f := newFixture(t, InDirectory(100<<20))
	f.must(syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=128m"))
	defer func() { f.must(syscall.Unmount(disk, syscall.MNT_DETACH)) }()
	v, err := Create(t.Context(), f.backend, disk, small, 1000)
	f.must(err)
	defer func() { f.must(v.Unmount()) }()
	f.must(v.BeginCommand(t.Context(), false))
	hidden, err := os.Create(filepath.Join(v.workspacePath(), "hidden"))
	f.must(err)
	defer hidden.Close()
	f.must(errors.Join(os.Remove(hidden.Name()), syscall.Fallocate(int(hidden.Fd()), 0, 0, 80<<20)))
	if got, err := v.Exhausted(); !slices.Equal(got, []sandbox.DiskResource{sandbox.DiskHost}) || err != nil {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAnInterruptedChangeOfQuotaIsMadeGood(t *testing.T) {
	f := newFixture(t, privateMounts(t))
	f.must(f.mount(small).Unmount())
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	// One stops among the ballast's inodes, and one while the image grows.
	for _, quota := range []Quota{{Bytes: 8 << 20, Inodes: 10}, {Bytes: 4 << 30, Inodes: 200}} {
		if _, err := f.try(cancelled, quota); !errors.Is(err, context.Canceled) {
			t.Fatalf("%+v: %v", quota, err)
		}
		v := f.mount(small)
		f.wantRoom(v, small)
		f.must(v.Unmount())
	}
}

func TestReopeningHandsOverWhatAKillLeftHalfMade(t *testing.T) {
	onEachBackend(t, func(f fixture) {
		v, outside := f.mount(small), filepath.Join(f.TempDir(), "outside")
		in := func(name string) string { return filepath.Join(v.workspacePath(), name) }
		f.must(errors.Join(
			os.WriteFile(outside, nil, 0o644), os.Symlink(outside, in("link")), os.Mkdir(in("folder"), 0o755),
			os.WriteFile(in("folder/empty"), nil, 0o644), unix.Mkfifo(in("fifo"), 0o644), os.WriteFile(in("full"), []byte("x"), 0o644),
			os.WriteFile(in("linked"), nil, 0o644), os.Link(in("linked"), in("twin")), v.Unmount()))

		v = f.mount(small)
		for path, want := range map[string]uint32{
			in("link"): 1000, in("folder"): 1000, in("folder/empty"): 1000, in("fifo"): 1000, in("full"): 0, in("linked"): 0, outside: 0,
		} {
			var stat unix.Stat_t
			if f.must(unix.Lstat(path, &stat)); stat.Uid != want || stat.Gid != want {
				f.Errorf("%s belongs to %d:%d, want %d", filepath.Base(path), stat.Uid, stat.Gid, want)
			}
		}
	})
}
