//go:build linux

package quotafs

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/sandbox/sandboxtest"
	"github.com/glovebox-sh/glovebox/internal/workspace"
)

func (f *fixture) openWorkspace() *workspace.Workspace {
	root, noRoot := os.Open(f.path("."))
	state, noState := os.Open(f.path("../state"))
	f.must(noRoot, noState)
	w, err := workspace.Open(workspace.Config{Root: root, State: state, UID: user, GID: user, HashBudget: f.quota.Bytes})
	f.must(err)
	f.Cleanup(func() { f.must(w.Close()) })
	return w
}

func (f *fixture) changesDuring(w *workspace.Workspace, run func()) []sandbox.FileChange {
	f.Helper()
	f.must(w.BeginCommand(f.Context(), false))
	run()
	changes, _, err := w.EndCommand(f.Context(), 10)
	f.must(err)
	return changes
}

func TestWorkspaceContract(t *testing.T) {
	sandboxtest.TestWorkspace(t, func(t *testing.T) sandboxtest.WorkspaceFixture {
		f := newFixture(t, roomy)
		w := f.openWorkspace()
		return sandboxtest.WorkspaceFixture{Workspace: w, WriteAsCommand: func(path string, content []byte) {
			f.changesDuring(w, func() { f.shell(`printf %s "$2" > "$1"`, path, string(content)) })
		}}
	})
}

func TestWorkspaceOnAFullVolume(t *testing.T) {
	f := newFixture(t, Quota{Bytes: small.Bytes, Inodes: 1})
	f.shell(`yes > f || :`)
	f.wantUsed(smallBlocks, 1)
	w := f.openWorkspace()
	upload := func() error {
		_, err := w.Write(t.Context(), "g", strings.NewReader("x"), sandbox.WriteOptions{MaxBytes: 10})
		return err
	}
	if upload() == nil {
		t.Error("an upload fitted")
	}
	if changes := f.changesDuring(w, func() { f.shell(`rm f`) }); len(changes) != 1 {
		t.Errorf("the changes are %+v", changes)
	}
	f.must(upload())
}

func TestWorkspaceSeesWritesThroughALiveMapping(t *testing.T) {
	f := newFixture(t, roomy)
	w := f.openWorkspace()
	f.must(f.write("f", 1))
	file := f.open("f")
	mapped, err := unix.Mmap(fd(file), 0, blockBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	f.must(err, file.Close())
	defer func() { f.must(unix.Munmap(mapped)) }()
	for round := range 5 {
		// Only a file older than the snapshot has its digest kept.
		f.awaitTick(f.stat("f").Ctim)
		if changes := f.changesDuring(w, func() { mapped[0]++ }); len(changes) != 1 || changes[0].Change != sandbox.Modified {
			t.Errorf("round %d: the changes are %+v", round, changes)
		}
	}
}

// Only data that has been synced has a place on ext4's disk, and so survives in a copy of it.
func TestSyncsReachTheDisk(t *testing.T) {
	f := newUnmounted(t, onExt4, roomy)
	f.start()
	onTheDisk := func(name string) string {
		read := command("/", `/sbin/debugfs -R "cat workspace/$2" "$1" 2> /dev/null`, f.backing+".image", name)
		return f.run(read)
	}
	first, second := f.open("first"), f.open("second")
	f.must(second.Truncate(6), unix.Syncfs(fd(f.openBehind())))
	_, err := first.WriteString("synced")
	f.must(err, first.Sync())
	if got := onTheDisk("first"); got != "synced" {
		t.Errorf("after an fsync of the file, the disk has %q", got)
	}

	mapped, err := unix.Mmap(fd(second), 0, 6, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	f.must(err)
	defer func() { f.must(unix.Munmap(mapped)) }()
	copy(mapped, "mapped")
	state, err := os.Open(f.path("../state"))
	f.must(err, state.Sync(), state.Close())
	if got := onTheDisk("second"); got != "mapped" {
		t.Errorf("after an fsync of state, the disk has %q", got)
	}
}

func (f *fixture) openBehind() *os.File {
	directory, err := os.Open(f.backing)
	f.must(err)
	f.Cleanup(func() { directory.Close() })
	return directory
}
