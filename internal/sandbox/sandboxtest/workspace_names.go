package sandboxtest

import (
	"strings"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

func (t workspaceTest) listing() {
	t.wantTree()
	for _, path := range []string{"a0", "a/b/c", "a.txt", "B", ".hidden"} {
		t.write(path, "x")
	}
	t.link("link", "a")
	t.link("out", "/")

	all := []string{".hidden", "B", "a/", "a.txt", "a/b/", "a/b/c", "a0", "link@", "out@"}
	t.wantTree(all...)
	t.wantListing("", sandbox.ListOptions{Recursive: true, MaxEntries: len(all)}, false, all...)
	t.wantListing("", sandbox.ListOptions{Recursive: true, MaxEntries: 5}, true, all[:5]...)
	t.wantListing("", sandbox.ListOptions{}, false, ".hidden", "B", "a/", "a.txt", "a0", "link@", "out@")
	t.wantListing("a", sandbox.ListOptions{}, false, "a/b/")
	t.wantListing("link", sandbox.ListOptions{Recursive: true}, false, "link/b/", "link/b/c")
	t.wantListing("", sandbox.ListOptions{Recursive: true, Depth: 2}, false, ".hidden", "B", "a/", "a.txt", "a/b/", "a0", "link@", "out@")
	t.wantListing("link", sandbox.ListOptions{Recursive: true, Depth: 1}, false, "link/b/")
	t.descriptions()

	for path, want := range map[string]sandbox.Code{"a0": sandbox.ErrConflict, "missing": sandbox.ErrNotFound, "out": sandbox.ErrWorkspaceEscape} {
		_, err := t.port.List(t.Context(), path, sandbox.ListOptions{})
		t.wantError("listing "+path, err, want)
	}
}

// descriptions checks what single entries of listing's tree say.
func (t workspaceTest) descriptions() {
	itself := func(path string) sandbox.FileInfo {
		t.Helper()
		listing, err := t.port.List(t.Context(), path, sandbox.ListOptions{Itself: true, Links: true})
		if err != nil || len(listing.Entries) != 1 || listing.Entries[0].Path != path || listing.Entries[0].Foreign && path != "." {
			t.Fatalf("the entry of %q is %+v (%v)", path, listing, err)
		}
		return listing.Entries[0]
	}
	if root := itself("."); root.Kind != sandbox.KindDirectory {
		t.Errorf("the root is %+v", root)
	}
	if link := itself("link"); link.Kind != sandbox.KindSymlink || link.Target != "a" || link.TargetKind != sandbox.KindDirectory {
		t.Errorf("the link to a directory is %+v", link)
	}
	if link := itself("out"); link.Target != "/" || link.TargetKind != "" {
		t.Errorf("the link that leads outside is %+v", link)
	}
	for target, want := range map[string]sandbox.Kind{"/home/user/a0": sandbox.KindFile, "/home/user/../a0": "", "/home/usera0": ""} {
		t.link("home", target)
		if link := itself("home"); link.TargetKind != want {
			t.Errorf("the link to %s leads to %q, want %q", target, link.TargetKind, want)
		}
		t.must(t.port.Remove(t.Context(), "home"))
	}
	_, err := t.port.List(t.Context(), "out/etc", sandbox.ListOptions{Itself: true})
	t.wantError("describing what lies past a link that leads outside", err, sandbox.ErrWorkspaceEscape)

	for _, step := range []struct {
		options sandbox.WriteOptions
		want    uint32
	}{{sandbox.WriteOptions{Executable: true}, 0o755}, {sandbox.WriteOptions{KeepMode: true}, 0o755}, {sandbox.WriteOptions{}, 0o644}} {
		step.options.MaxBytes = 1
		_, err := t.port.Write(t.Context(), "B", strings.NewReader("x"), step.options)
		if got := itself("B").Mode; err != nil || got != step.want {
			t.Errorf("after a write with %+v the mode is %o (%v), want %o", step.options, got, err, step.want)
		}
	}
	before := itself("B").Inode
	t.must(t.port.Rename(t.Context(), "B", "C"))
	if after := itself("C").Inode; after != before || after == itself("a0").Inode {
		t.Errorf("a renamed file's inode went from %d to %d, and another file's is %d", before, after, itself("a0").Inode)
	}
}

func (t workspaceTest) mkdirAndSymlink() {
	ctx := t.Context()
	t.must(t.port.Mkdir(ctx, "a/b"))
	t.must(t.port.Mkdir(ctx, "a/b"))
	t.writeAsCommand("a/b/file", nil)
	t.link("c/link", "../a")
	t.must(t.port.Mkdir(ctx, "c/link/d"))
	for _, path := range []string{"a/b/file", "a/b/file/x"} {
		t.wantError("making the directory "+path, t.port.Mkdir(ctx, path), sandbox.ErrConflict)
	}
	for _, path := range []string{"a", "a/b/file", "a/b/file/x", "c/link"} {
		t.wantError("making the link "+path, t.port.Symlink(ctx, path, "x"), sandbox.ErrConflict)
	}
	for _, target := range []string{"", "a\x00", strings.Repeat("x", sandbox.MaxPathBytes)} {
		t.wantError("linking to an impossible target", t.port.Symlink(ctx, "e/link", target), sandbox.ErrRejected)
	}
	t.wantTree("a/", "a/b/", "a/b/file", "a/d/", "c/", "c/link@")
}

func (t workspaceTest) remove() {
	for _, path := range []string{"file", "kept/file", "kept/gone", "tree/a/b/file"} {
		t.write(path, "x")
	}
	t.link("link", "kept")
	t.link("out", "/")
	t.link("tree/link", "../kept")
	for _, path := range []string{"file", "link/gone", "link", "out", "tree"} {
		t.must(t.port.Remove(t.Context(), path))
		t.wantError("removing "+path+" again", t.port.Remove(t.Context(), path), sandbox.ErrNotFound)
	}
	t.wantTree("kept/", "kept/file")
}

func (t workspaceTest) rename() {
	ctx := t.Context()
	t.write("one", "1")
	t.write("two", "2")
	t.link("link", "/")
	t.must(t.port.Rename(ctx, "one", "two"))
	t.must(t.port.Rename(ctx, "two", "a/b/file"))
	t.must(t.port.Rename(ctx, "link", "a/link"))
	t.must(t.port.Rename(ctx, "a", "c"))
	t.wantContent("c/b/file", "1")

	t.write("d/file", "x")
	t.wantError("moving what is missing", t.port.Rename(ctx, "one", "new/one"), sandbox.ErrNotFound)
	for _, move := range [][2]string{{"c", "c/new/c"}, {"c", "d"}, {"c", "d/file"}, {"d/file", "c"}, {"c", "d/file/c"}} {
		t.wantError("moving "+move[0]+" to "+move[1], t.port.Rename(ctx, move[0], move[1]), sandbox.ErrConflict)
	}
	t.wantTree("c/", "c/b/", "c/b/file", "c/link@", "d/", "d/file")
}
