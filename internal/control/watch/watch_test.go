package watch

import (
	"maps"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestSince(t *testing.T) {
	file := func(name string, inode uint64, modified int64) File {
		return File{Name: name, Inode: inode, Size: 1, Modified: modified, Mode: 0o644}
	}
	directory := func(name string, modified int64) File {
		return File{Name: name, Directory: true, Inode: 9, Modified: modified}
	}
	executable := file("a", 1, 1)
	executable.Mode = 0o755
	for name, test := range map[string]struct {
		before, after []File
		want          []Event
	}{
		"nothing":                {[]File{file("a", 1, 1)}, []File{file("a", 1, 1)}, nil},
		"a new file":             {nil, []File{file("a", 1, 1)}, []Event{{"a", Created}, {"a", Written}}},
		"a new empty file":       {nil, []File{{Name: "a"}}, []Event{{"a", Created}}},
		"a write in place":       {[]File{file("a", 1, 1)}, []File{file("a", 1, 2)}, []Event{{"a", Written}}},
		"a replacement":          {[]File{file("a", 1, 1)}, []File{file("a", 2, 1)}, []Event{{"a", Written}}},
		"chmod":                  {[]File{file("a", 1, 1)}, []File{executable}, []Event{{"a", ModeChanged}}},
		"a rename":               {[]File{file("b", 1, 1)}, []File{file("a", 1, 1)}, []Event{{"b", Renamed}, {"a", Created}}},
		"an inode used again":    {[]File{file("b", 1, 1)}, []File{file("a", 1, 2)}, []Event{{"b", Removed}, {"a", Created}, {"a", Written}}},
		"a directory's own time": {[]File{directory("d", 1)}, []File{directory("d", 2)}, nil},
		"a tree goes":            {[]File{directory("d", 1), file("d/a", 1, 1)}, nil, []Event{{"d/a", Removed}, {"d", Removed}}},
		"a file turns to a tree": {[]File{file("d", 1, 1)}, []File{directory("d", 1)}, []Event{{"d", Removed}, {"d", Created}}},
	} {
		if got := NewSnapshot(test.after).Since(NewSnapshot(test.before)); !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
	if got, want := Snapshot(nil).Since(NewSnapshot([]File{file("a", 1, 1)})), []Event{{"a", Removed}, {Root, Removed}}; !slices.Equal(got, want) {
		t.Errorf("when the directory goes: got %v, want %v", got, want)
	}
}

func TestEventsLeadToTheNewNames(t *testing.T) {
	snapshots := rapid.Map(rapid.SliceOf(rapid.Custom(func(t *rapid.T) File {
		return File{Name: rapid.StringMatching(`[ab#](/[ab])?`).Draw(t, "name"), Directory: rapid.Bool().Draw(t, "directory"), Inode: rapid.Uint64Max(2).Draw(t, "inode")}
	})), NewSnapshot)
	namesOf := func(s Snapshot) map[string]bool {
		names := map[string]bool{}
		for _, file := range s {
			names[file.Name] = true
		}
		return names
	}
	rapid.Check(t, func(t *rapid.T) {
		before, after := snapshots.Draw(t, "before"), snapshots.Draw(t, "after")
		names := namesOf(before)
		for _, event := range after.Since(before) {
			if names[event.Name] == (event.Change == Created) {
				t.Fatalf("%v is impossible among %v", event, names)
			}
			if names[event.Name] = true; event.Change == Removed || event.Change == Renamed {
				delete(names, event.Name)
			}
		}
		if !maps.Equal(names, namesOf(after)) {
			t.Fatalf("the events lead to %v", names)
		}
	})
}

func TestTheStoredFormatStays(t *testing.T) {
	want, text := Snapshot{{Name: "\xff", Mode: 0o644, Size: 1, Inode: 2, Modified: 3}}, "gYZB//QZAaQBAgM="
	if got, err := Parse(text); err != nil || !reflect.DeepEqual(got, want) || want.Text() != text {
		t.Errorf("it is stored as %s, and read as %+v (%v)", want.Text(), got, err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(NewSnapshot([]File{{Name: "a"}}).Text())
	f.Fuzz(func(t *testing.T, text string) {
		if snapshot, err := Parse(text); err == nil {
			if again, err := Parse(snapshot.Text()); err != nil || len(again.Since(snapshot)) > 0 {
				t.Errorf("%+v came back as %+v (%v)", snapshot, again, err)
			}
		}
	})
}
