//go:build linux

package workspace

import (
	"context"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// BeginCommand notes the state of the files, for EndCommand to compare with.
func (w *Workspace) BeginCommand(ctx context.Context) (err error) {
	w.commandMu.Lock()
	defer w.commandMu.Unlock()
	w.before, err = w.snapshot(ctx)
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
	differences := compare(before, after)
	w.noteChanges(differences)
	for _, difference := range cut(differences, maxEntries) {
		changes = append(changes, difference.report())
	}
	return changes, len(differences) > maxEntries || before.incomplete || after.incomplete, nil
}

// A difference holds a file's new state or, if it was deleted, its last.
type difference struct {
	*fileState
	change sandbox.Change
}

// compare says nothing about a path that either snapshot did not cover.
func compare(before, after *snapshot) []difference {
	var differences []difference
	for old, now := before.files, after.files; len(old)+len(now) > 0; {
		switch {
		case len(now) == 0 || len(old) > 0 && old[0].path < now[0].path:
			if after.covers(old[0].path) {
				differences = append(differences, difference{&old[0], sandbox.Deleted})
			}
			old = old[1:]
		case len(old) == 0 || now[0].path < old[0].path:
			if before.covers(now[0].path) {
				differences = append(differences, difference{&now[0], sandbox.Created})
			}
			now = now[1:]
		default:
			if modified(&old[0], &now[0]) {
				differences = append(differences, difference{&now[0], sandbox.Modified})
			}
			old, now = old[1:], now[1:]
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
