package sandboxtest

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// everyMethod gives a path to each method of the port, and returns the errors.
func (t workspaceTest) everyMethod(ctx context.Context, path string) map[string]error {
	errs := map[string]error{}
	_, errs["Resolve"] = t.port.Resolve(ctx, path)
	_, errs["Stat"] = t.port.Stat(ctx, path)
	_, errs["Read"] = t.port.Read(ctx, path, new(strings.Builder), transferCap)
	_, errs["Write"] = t.port.Write(ctx, path, strings.NewReader("x"), sandbox.WriteOptions{MaxBytes: transferCap})
	_, errs["List"] = t.port.List(ctx, path, sandbox.ListOptions{})
	_, errs["Provenance"] = t.port.Provenance(ctx, path)
	errs["Mkdir"] = t.port.Mkdir(ctx, path)
	errs["Symlink"] = t.port.Symlink(ctx, path, "file")
	errs["Remove"] = t.port.Remove(ctx, path)
	errs["Rename from"] = t.port.Rename(ctx, path, "other")
	errs["Rename to"] = t.port.Rename(ctx, "file", path)
	return errs
}

func (t workspaceTest) refusals() {
	t.write("file", "kept")
	t.link("up", "..")
	t.link("absolute", "/elsewhere")
	t.link("loop", "loop")
	for _, path := range []string{
		"..", "../file", "a/../file", "./file", "a/./b", "a//b", "file/", "/", "/workspace/file", "a\x00b",
		strings.Repeat("x", sandbox.MaxComponentBytes+1), strings.Repeat("x/", sandbox.MaxPathBytes/2) + "x",
		"up/x", "absolute/x", "loop/x",
	} {
		for method, err := range t.everyMethod(t.Context(), path) {
			t.wantError(fmt.Sprintf("%s %q", method, path), err, sandbox.ErrWorkspaceEscape)
		}
	}
	for _, root := range []string{"", "."} {
		errs := t.everyMethod(t.Context(), root)
		for _, method := range []string{"Read", "Write", "Symlink", "Remove", "Rename from", "Rename to"} {
			t.wantError(fmt.Sprintf("%s %q", method, root), errs[method], sandbox.ErrWorkspaceEscape)
		}
		t.must(errors.Join(errs["Resolve"], errs["Stat"], errs["List"], errs["Mkdir"]))
	}
	t.wantError("reading through a link that leaves", t.tryRead("absolute"), sandbox.ErrWorkspaceEscape)
	t.wantError("writing through a link that leaves", t.tryWrite("absolute", "x"), sandbox.ErrWorkspaceEscape)

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for method, err := range t.everyMethod(cancelled, "new") {
		if !errors.Is(err, context.Canceled) {
			t.Errorf("%s with a cancelled context: got the error %v", method, err)
		}
	}
	t.wantTree("absolute@", "file", "loop@", "up@")
}

func (t workspaceTest) resolve() {
	t.write("a/b/file", "x")
	t.link("deep", "a/b")
	for _, path := range []string{"a", "a/b/file", "a/b/file/under", "no/such/file"} {
		t.wantResolved(path, "/workspace/"+path)
	}
	t.wantResolved("", "/workspace")
	t.wantResolved(".", "/workspace")
	t.wantResolved("deep/new", "/workspace/a/b/new")

	const escape = ""
	for i, link := range []struct{ target, want string }{
		{"b/file", "/workspace/a/b/file"},
		{"./b//file", "/workspace/a/b/file"},
		{"b/", "/workspace/a/b"},
		{"..", "/workspace"},
		{"missing", "/workspace/a/missing"},
		{"/workspace", "/workspace"},
		{"//workspace/./deep/file", "/workspace/a/b/file"},
		// The parent of where a link leads, not of the link.
		{"../deep/..", "/workspace/a"},
		{"/", escape},
		{"/workspace2/a", escape},
		{"/workspace/..", escape},
		{"../..", escape},
		{"../../workspace/a", escape},
		{"missing/../b", escape},
		{"b/file/..", escape},
		{"b/file/", escape},
	} {
		path := fmt.Sprintf("a/link%d", i)
		t.link(path, link.target)
		if link.want == escape {
			_, err := t.port.Resolve(t.Context(), path)
			t.wantError("resolving a link to "+link.target, err, sandbox.ErrWorkspaceEscape)
		} else {
			t.wantResolved(path, link.want)
		}
	}

	// Linux follows 40 links.
	t.link("here", ".")
	t.wantResolved(strings.Repeat("here/", 40)+"a", "/workspace/a")
	_, err := t.port.Resolve(t.Context(), strings.Repeat("here/", 41)+"a")
	t.wantError("resolving 41 links", err, sandbox.ErrWorkspaceEscape)
}

func (t workspaceTest) wantResolved(path, want string) {
	t.Helper()
	if got, err := t.port.Resolve(t.Context(), path); got != want || err != nil {
		t.Errorf("Resolve(%q) = %q, %v; want %q", path, got, err, want)
	}
}
