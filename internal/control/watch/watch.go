// Package watch tells what has changed in a directory from two snapshots of it.
// Neither kernel could tell by itself: the sandbox's doesn't see the node's writes to
// the workspace, and the host's sees nothing else.
package watch

import (
	"encoding/base64"
	"slices"
	"strings"

	"github.com/fxamacker/cbor/v2"
)

// Limits on a snapshot.
const (
	MaxEntries = 50_000
	// MaxBytes counts each entry as its name and entryBytes.
	MaxBytes   = 8 << 20
	entryBytes = 64
)

// Root is the name of the watched directory itself.
const Root = "."

// File is the state of one name. The database stores it, so its fields are part of that format.
type File struct {
	_         struct{} `cbor:",toarray"`
	Name      string
	Directory bool
	Mode      uint32
	Size      int64
	Inode     uint64
	// Modified is in nanoseconds since 1970.
	Modified int64
}

// Snapshot is a directory's files, in byte order of their names. One that exists has [Root].
type Snapshot []File

// NewSnapshot returns that of a directory which has these files.
func NewSnapshot(files []File) Snapshot {
	files = append(files, File{Name: Root, Directory: true})
	slices.SortFunc(files, func(a, b File) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(files, func(a, b File) bool { return a.Name == b.Name })
}

// Bytes is about how much memory it takes.
func (s Snapshot) Bytes() (size int64) {
	for _, file := range s {
		size += int64(len(file.Name)) + entryBytes
	}
	return size
}

// Change is what happened to a name.
type Change int

// The changes. As with inotify, a renamed file is Renamed under its old name, and Created under its new one.
const (
	Created Change = iota + 1
	Written
	Removed
	Renamed
	ModeChanged
)

// Event is a change of a name, which is relative to the watched directory.
type Event struct {
	Name   string
	Change Change
}

// identity is what a rename keeps. The inode alone would not do: a new file may get a deleted one's.
type identity struct {
	inode          uint64
	size, modified int64
}

func (f File) identity() identity { return identity{f.Inode, f.Size, f.Modified} }

// Since returns events that lead from an earlier snapshot to this one: first what
// went, a directory after its content, and then the rest, a directory before.
func (s Snapshot) Since(earlier Snapshot) []Event {
	gone, arrived, changed := s.compare(earlier)
	isNew := identities(arrived)
	wasThere := identities(gone)
	var events []Event
	for _, file := range slices.Backward(gone) {
		if isNew[file.identity()] && file.Name != Root {
			events = append(events, Event{file.Name, Renamed})
		} else {
			events = append(events, Event{file.Name, Removed})
		}
	}
	for _, file := range arrived {
		events = append(events, Event{file.Name, Created})
		if !file.Directory && file.Size > 0 && !wasThere[file.identity()] {
			events = append(events, Event{file.Name, Written})
		}
	}
	return append(events, changed...)
}

func (s Snapshot) compare(earlier Snapshot) (gone, arrived []File, changed []Event) {
	for len(s) > 0 || len(earlier) > 0 {
		switch {
		case len(s) == 0 || len(earlier) > 0 && earlier[0].Name < s[0].Name:
			gone, earlier = append(gone, earlier[0]), earlier[1:]
			continue
		case len(earlier) == 0 || s[0].Name < earlier[0].Name:
			arrived, s = append(arrived, s[0]), s[1:]
			continue
		}
		before, now := earlier[0], s[0]
		earlier, s = earlier[1:], s[1:]
		if before.Directory != now.Directory {
			gone, arrived = append(gone, before), append(arrived, now)
			continue
		}
		// That includes a file renamed over it, which is how editors and the Workspace port write.
		if !now.Directory && before.identity() != now.identity() {
			changed = append(changed, Event{now.Name, Written})
		}
		if before.Mode != now.Mode {
			changed = append(changed, Event{now.Name, ModeChanged})
		}
	}
	return gone, arrived, changed
}

func identities(files []File) map[identity]bool {
	set := make(map[identity]bool, len(files))
	for _, file := range files {
		set[file.identity()] = true
	}
	return set
}

// Names need not be UTF-8, so they are stored as bytes.
var (
	encoding, _ = cbor.EncOptions{String: cbor.StringToByteString}.EncMode()
	decoding, _ = cbor.DecOptions{ByteStringToString: cbor.ByteStringToStringAllowed}.DecMode()
)

// Text returns the snapshot as the database keeps it.
func (s Snapshot) Text() string {
	data, _ := encoding.Marshal(s) // Each field has an encoding.
	return base64.StdEncoding.EncodeToString(data)
}

// Parse reverses [Snapshot.Text].
func Parse(text string) (s Snapshot, _ error) {
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return nil, err
	}
	err = decoding.Unmarshal(data, &s)
	return s, err
}
