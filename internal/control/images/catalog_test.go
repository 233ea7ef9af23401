//go:build linux

package images_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/control/images"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/registry"
	"github.com/glovebox-sh/glovebox/test/rig/sealed"
)

func TestResolve(t *testing.T) {
	w := newWorld(t)
	entry := w.add("tools", "1")
	w.add("tools:2", "2")
	digest := string(entry.Digest)
	for _, ref := range []string{"tools", "tools:latest", "library/tools", digest, digest[:12], digest[7:], digest[7:15], "other@" + digest} {
		if got, err := w.Resolve(ref); err != nil || got != entry {
			t.Errorf("Resolve(%q) = %v, %v; want %v", ref, got, err, entry)
		}
	}
	if got, err := w.Resolve("host"); err != nil || got.Digest != sandbox.HostImage {
		t.Errorf("Resolve(host) = %v, %v", got, err)
	}
	_, err := w.Resolve("registry.example.com/tools")
	wantError(t, err, sandbox.ErrNotFound, "`glovebox image pull registry.example.com/tools`")
	_, err = w.Resolve("sha256:" + strings.Repeat("0", 64))
	wantError(t, err, sandbox.ErrNotFound, "glovebox image pull")
	for _, ref := range []string{"", "Tools", "a b", "a\x1b[2J", "https://registry.example.com/tools", strings.Repeat("a/", 300) + "z"} {
		_, err := w.Resolve(ref)
		wantError(t, err, sandbox.ErrRejected, "not an image name")
	}
}

func (w *world) writeIndex(content string) {
	must(w.t, os.WriteFile(filepath.Join(w.dir, "index.json"), []byte(content), 0o600))
}

func TestAmbiguousPrefix(t *testing.T) {
	w := newWorld(t)
	w.writeIndex(fmt.Sprintf(`{"version":1,"entries":[{"digest":"sha256:%064d"},{"digest":"sha256:%064d"}]}`, 1, 2))
	_, err := w.Resolve("00000000")
	wantError(t, err, sandbox.ErrRejected, "give more of the digest")
}

func TestUnusableIndexIsNeverOverwritten(t *testing.T) {
	for content, want := range map[string]string{
		`{"version":2,"entries":{}}`: "newer Glovebox",
		`{"version":1,"entr`:         "is damaged",
		`{}`:                         "is damaged",
		`{"version":1,"entries":[{"digest":"sha256:../.."}]}`: "is damaged",
	} {
		w := newWorld(t)
		w.writeIndex(content)
		_, err := w.importFrom(writeFile(t, "root.tar", rootOf(t, "1")), "")
		wantError(t, err, sandbox.ErrRejected, want)
		_, err = w.List()
		wantError(t, err, sandbox.ErrRejected, want)
	}
}

func TestCatalogHasALimit(t *testing.T) {
	w := newWorld(t)
	entry := fmt.Sprintf(`{"digest":"sha256:%064d"}`, 1)
	w.writeIndex(`{"version":1,"entries":[` + strings.Repeat(entry+",", 9_999) + entry + `]}`)
	_, err := w.importFrom(writeFile(t, "root.tar", rootOf(t, "1")), "")
	wantError(t, err, sandbox.ErrTooLarge, "10000 entries")
}

func TestListAsJSON(t *testing.T) {
	w := newWorld(t)
	asJSON := func() string {
		entries, err := w.List()
		must(t, err)
		data, err := json.Marshal(entries)
		must(t, err)
		return string(data)
	}
	if got := asJSON(); got != "[]" {
		t.Errorf("an empty list is %s", got)
	}
	e := w.add("tools", "1")
	want := fmt.Sprintf(`[{"name":"tools","digest":%q,"size_bytes":%d,"created_at":"2`, e.Digest, e.SizeBytes)
	if got := asJSON(); !strings.HasPrefix(got, want) || e.SizeBytes < 2048 {
		t.Errorf("got %s, want %s…", got, want)
	}
}

func TestMovedNameLeavesItsImage(t *testing.T) {
	w := newWorld(t)
	old := w.add("tools", "1")
	if again := w.add("tools:latest", "1"); again != old {
		t.Errorf("the same file gave %v, and then %v", old, again)
	}
	w.add("tools", "2")
	w.wantNames("", "tools")
	w.wantID("tools", "2")
	w.wantID(string(old.Digest), "1")
	w.add("old", "1")
	w.wantNames("old", "tools")
}

func TestRemove(t *testing.T) {
	w := newWorld(t)
	w.add("a", "1")
	w.add("b", "1")
	entry := w.add("c", "1")
	user, err := w.node.Acquire(entry.Digest)
	must(t, err)

	must(t, w.remove("a"))
	wantError(t, w.remove("a"), sandbox.ErrNotFound, "no image a")
	wantError(t, w.remove(string(entry.Digest)), sandbox.ErrConflict, "a sandbox is using")
	wantError(t, w.remove("host"), sandbox.ErrRejected, "built in")
	w.wantNames("b", "c")
	w.wantID("b", "1")

	must(t, user.Close())
	must(t, w.remove(string(entry.Digest)))
	w.wantEmpty()
}

// hookedNode calls after once the node has installed an image.
type hookedNode struct {
	sandbox.Images
	after func() error
}

func (n hookedNode) InstallImage(ctx context.Context, digest sandbox.Digest, blobs io.Reader) (sandbox.Image, error) {
	image, err := n.Images.InstallImage(ctx, digest, blobs)
	return image, errors.Join(err, n.after())
}

func TestInstallOnAnotherNode(t *testing.T) {
	w := newWorld(t)
	entry := w.add("tools", "1")
	w.node = newWorld(t).node
	var installs atomic.Int32
	node := hookedNode{w.node, func() error { installs.Add(1); return nil }}

	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			if image, err := w.Install(t.Context(), node, entry.Digest, nil); err != nil || image.Digest != entry.Digest {
				t.Errorf("got %v, %v", image, err)
			}
		})
	}
	callers.Wait()
	w.wantID("tools", "1")
	if installs.Load() != 1 {
		t.Errorf("the image was sent %d times", installs.Load())
	}
	_, err := w.Install(t.Context(), node, sandbox.Digest(fmt.Sprintf("sha256:%064d", 1)), nil)
	wantError(t, err, sandbox.ErrNotFound, "glovebox image pull")
}

func TestOnlyChangesWaitForTheLock(t *testing.T) {
	w := newWorld(t)
	entry := w.add("tools", "1")
	lock := flock.New(filepath.Join(w.dir, "catalog.lock"))
	must(t, lock.Lock())
	defer lock.Close()

	w.wantID("tools", "1")
	for _, digest := range []sandbox.Digest{entry.Digest, sandbox.HostImage} {
		_, err := w.Install(t.Context(), w.node, digest, nil)
		must(t, err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
	defer cancel()
	if err := w.Remove(ctx, w.node, "tools"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v; want to wait until the deadline", err)
	}
}

func TestDamagedBlobsAreNamedAndReplaced(t *testing.T) {
	pushed := registry.Start(t).Push(t, "tools:1", imageOf(t, "1"))
	for name, damage := range map[string]func(path string) error{
		"lost": os.Remove,
		"cut":  func(path string) error { return os.Truncate(path, 9) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			entry, err := w.pull(pushed.Ref)
			must(t, err)
			must(t, damage(filepath.Join(w.dir, "images", pushed.Digest[7:], digestOf(t, layerOf(t, "1")).Hex)))
			fresh := newWorld(t).node
			_, err = w.Install(t.Context(), fresh, entry.Digest, nil)
			wantError(t, err, sandbox.ErrRejected, "fetch or build it again")

			_, err = w.pull(pushed.Ref)
			must(t, err)
			_, err = w.Install(t.Context(), fresh, entry.Digest, nil)
			must(t, err)
		})
	}
}

func TestFailureAfterInstallIsUndone(t *testing.T) {
	w := newWorld(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	node := hookedNode{w.node, func() error { cancel(); return ctx.Err() }}
	if _, err := w.Import(ctx, node, writeFile(t, "root.tar", rootOf(t, "1")), "", nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want a cancellation", err)
	}
	w.wantEmpty()
}

func TestWhatADeadProcessLeftIsReclaimed(t *testing.T) {
	w := newWorld(t)
	for _, dir := range []string{"staging/123/blob", "images/abc/blob"} {
		must(t, os.MkdirAll(filepath.Join(w.dir, dir), 0o700))
	}
	w.add("tools", "1")
	must(t, w.remove("tools"))
	w.wantEmpty()
}

// A flock belongs to an open file, so goroutines contend just as processes do.
func TestConcurrentChangesAreAllKept(t *testing.T) {
	w := newWorld(t)
	shared := writeFile(t, "root.tar", rootOf(t, "shared"))
	var names []string
	var workers sync.WaitGroup
	for i := range 6 {
		name := fmt.Sprint("image", i)
		own := writeFile(t, "root.tar", rootOf(t, name))
		names = append(names, name)
		workers.Go(func() {
			catalog, err := images.Open(w.dir)
			if err == nil {
				_, first := catalog.Import(t.Context(), w.node, shared, name+":shared", nil)
				_, second := catalog.Import(t.Context(), w.node, own, name, nil)
				err = errors.Join(first, second, catalog.Remove(t.Context(), w.node, name+":shared"))
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	workers.Wait()
	w.wantNames(names...)
	for _, name := range names {
		w.wantID(name, name)
		must(t, w.remove(name))
	}
	w.wantEmpty()
}

func TestFullDisk(t *testing.T) {
	sealed.Run(t, func(t *testing.T, _ *sealed.Network) {
		dir := t.TempDir()
		must(t, unix.Mount("tmpfs", dir, "tmpfs", 0, "size=4k"))
		defer func() { must(t, unix.Unmount(dir, 0)) }()
		w := newWorldIn(t, dir)
		_, err := w.pull(registry.Start(t).Push(t, "tools:1", imageOf(t, "1")).Ref)
		wantError(t, err, sandbox.ErrUnavailable, "data directory is full")
		w.wantEmpty()

		// A page more each time, so that every write has its turn to fail.
		path := writeFile(t, "root.tar", rootOf(t, "1"))
		for pages := 1; ; pages++ {
			must(t, unix.Mount("", dir, "", unix.MS_REMOUNT, fmt.Sprint("nr_blocks=", pages)))
			if _, err = w.importFrom(path, ""); err == nil || pages == 10 {
				break
			}
			wantError(t, err, sandbox.ErrUnavailable, "data directory is full")
			w.wantEmpty()
		}
		w.wantID("root", "1")
	})
}
