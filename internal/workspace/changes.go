//go:build linux

package workspace

import (
	"context"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// BeginCommand notes the state of the files, for EndCommand to compare with.
//
// Undisturbed says that no process has run in the sandbox since EndCommand was last
// called. Unless the port has changed something, that call's snapshot then still
// holds. Were it wrong, the command would be taken for the author of the changes.
func (w *Workspace) BeginCommand(ctx context.Context, undisturbed bool) (err error) {
	w.commandMu.Lock()
	defer w.commandMu.Unlock()
	last := w.after
	w.before, w.after = nil, nil
	if !undisturbed || last == nil || last.incomplete || last.unhashed || last.portChanges != w.portChanges.Load() {
		w.before, err = w.snapshot(ctx)
	} else if err = w.interrupted(ctx); err == nil {
		w.before = last
	}
	return portError("noting the files of", ".", err)
}

// EndCommand returns what changed since BeginCommand, whoever changed it, sorted
// by path. The list is truncated if it had over maxEntries, or if either walk
// of the workspace met a limit.
func (w *Workspace) EndCommand(ctx context.Context, maxEntries int) (changes []sandbox.FileChange, truncated bool, err error) {
	w.commandMu.Lock()
	defer w.commandMu.Unlock()
	before := w.before
	w.before = nil
	if before == nil || maxEntries < 1 {
		return nil, false, sandbox.ErrRejected.Errorf("listing changed files needs a command that has begun, and room for one entry")
	}
	// The command's files are committed even if they can't be listed.
	defer func() {
		if failure := w.commit(); failure != nil {
			changes, truncated, err = nil, false, portError("saving the files of", ".", failure)
		}
	}()
	after, err := w.snapshot(ctx)
	if err != nil {
		return nil, false, portError("comparing the files of", ".", err)
	}
	if after == w.latest {
		w.after = after
	}
	differences := compare(nil, side{folder: before.root}, side{folder: after.root})
	slices.SortFunc(differences, func(a, b difference) int { return strings.Compare(a.path, b.path) })
	w.noteChanges(differences)
	for _, difference := range cut(differences, maxEntries) {
		changes = append(changes, difference.report())
	}
	return changes, len(differences) > maxEntries || before.incomplete || after.incomplete, nil
}

// A difference holds a file's new state or, if it was deleted, its last.
type difference struct {
	placedFile
	change sandbox.Change
}

// A side is what one snapshot knows of a directory.
type side struct {
	// folder is nil if the snapshot found none.
	folder *folder
	// blind says that its silence about a path doesn't mean that the path was absent.
	blind bool
}

func (s *side) open() (files []fileState, folders []*folder) {
	if s.folder == nil {
		return nil, nil
	}
	s.blind = s.blind || s.folder.unread.Load()
	return s.folder.files, s.folder.folders
}

func (s side) child(name string) side { return side{s.folder.folder(name), s.blind} }

// compare appends the differences under a directory, in no order.
func compare(differences []difference, before, after side) []difference {
	note := func(in side, file *fileState, change sandbox.Change) {
		differences = append(differences, difference{placedFile{file, in.folder.pathOf(file.name)}, change})
	}
	old, oldFolders := before.open()
	now, folders := after.open()
	for len(old)+len(now) > 0 {
		switch {
		case len(old) > 0 && len(now) > 0 && old[0].name == now[0].name:
			if modified(&old[0], &now[0]) {
				note(after, &now[0], sandbox.Modified)
			}
			old, now = old[1:], now[1:]
		case len(now) == 0 || len(old) > 0 && old[0].name < now[0].name:
			if !after.blind {
				note(before, &old[0], sandbox.Deleted)
			}
			old = old[1:]
		default:
			if !before.blind {
				note(after, &now[0], sandbox.Created)
			}
			now = now[1:]
		}
	}
	for _, child := range folders {
		differences = compare(differences, before.child(child.name), side{child, after.blind})
	}
	for _, child := range oldFolders {
		if gone := after.child(child.name); gone.folder == nil {
			differences = compare(differences, side{child, before.blind}, gone)
		}
	}
	return differences
}

func modified(old, now *fileState) bool {
	switch {
	case old.kind != now.kind:
		return true
	case now.kind != sandbox.KindFile && now.kind != sandbox.KindSymlink:
		return false
	case old.hashed() && now.hashed():
		return old.digest != now.digest
	}
	return old.stamp != now.stamp
}

func (d difference) report() sandbox.FileChange {
	entry := sandbox.FileChange{Path: d.path, Change: d.change, Kind: d.kind}
	if d.change == sandbox.Deleted {
		return entry
	}
	entry.SizeBytes = d.stamp.Size
	if d.kind == sandbox.KindFile {
		if entry.Unhashed = !d.hashed(); d.hashed() {
			entry.SHA256 = d.digest.String()
		}
	}
	return entry
}

// cut keeps at most limit differences, in order. Noise gets only the room that
// the rest leaves.
func cut(differences []difference, limit int) []difference {
	roomForNoise := limit
	for _, d := range differences {
		if !isNoise(d.path) {
			roomForNoise--
		}
	}
	var kept []difference
	for _, d := range differences {
		if len(kept) == limit {
			break
		}
		if isNoise(d.path) {
			if roomForNoise--; roomForNoise < 0 {
				continue
			}
		}
		kept = append(kept, d)
	}
	return kept
}

// noiseDirectories are filled by tools, and seldom hold what a command was run for.
var noiseDirectories = []string{".git/", ".local/", ".venv/", "node_modules/", "__pycache__/"}

func isNoise(name string) bool {
	for component := range strings.SplitAfterSeq(name, "/") {
		if slices.Contains(noiseDirectories, component) {
			return true
		}
	}
	return false
}
