package fake

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// ApplyCommand does what a command might: `rm -rf` each of deletes, then write
// each of writes, with its parents. It returns the changes, as a node would
// report them. A path that no command could use is a mistake in the test's
// script, and panics.
func (w *Workspace) ApplyCommand(writes map[string][]byte, deletes []string) []sandbox.FileChange {
	w.mu.Lock()
	defer w.mu.Unlock()
	before := maps.Clone(w.files)
	if err := w.files.apply(writes, deletes); err != nil {
		panic(fmt.Sprintf("fake: a scripted command can't change its files: %v", err))
	}
	return w.files.changesSince(before)
}

func (t fileTree) apply(writes map[string][]byte, deletes []string) error {
	for _, name := range deletes {
		resolved, err := t.resolve(name, keepLast)
		if err != nil {
			return err
		}
		_ = t.remove(resolved) // It need not exist.
	}
	for _, name := range slices.Sorted(maps.Keys(writes)) {
		resolved, err := t.resolve(name, followLast)
		if err != nil {
			return err
		}
		entry := newEntry(sandbox.KindFile, writes[name])
		entry.writer = sandbox.SandboxWritten
		if old, ok := t[resolved]; ok {
			entry.mode, entry.inode = old.mode, old.inode
		}
		if err := t.put(resolved, entry); err != nil {
			return err
		}
	}
	return nil
}

func (t fileTree) changesSince(before fileTree) []sandbox.FileChange {
	var changes []sandbox.FileChange
	for name, old := range before {
		if old.reportable() && !t[name].reportable() {
			changes = append(changes, sandbox.FileChange{Path: name, Change: sandbox.Deleted, Kind: old.kind})
		}
	}
	for name, now := range t {
		old := before[name]
		if !now.reportable() || old.kind == now.kind && bytes.Equal(old.content, now.content) {
			continue
		}
		written := now.transfer(name)
		change := sandbox.FileChange{Path: name, Change: sandbox.Created, Kind: now.kind, SizeBytes: written.SizeBytes, SHA256: written.SHA256}
		if old.reportable() {
			change.Change = sandbox.Modified
		}
		changes = append(changes, change)
	}
	slices.SortFunc(changes, func(a, b sandbox.FileChange) int { return strings.Compare(a.Path, b.Path) })
	return changes
}

func (e fileEntry) reportable() bool {
	return e.kind == sandbox.KindFile || e.kind == sandbox.KindSymlink
}
