package fake_test

import (
	"slices"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/sandbox/fake"
	"github.com/glovebox-sh/glovebox/internal/sandbox/sandboxtest"
)

func TestWorkspaceContract(t *testing.T) {
	sandboxtest.TestWorkspace(t, func(*testing.T) sandboxtest.WorkspaceFixture {
		w := fake.NewWorkspace()
		return sandboxtest.WorkspaceFixture{
			Workspace:      w,
			WriteAsCommand: func(path string, content []byte) { w.ApplyCommand(map[string][]byte{path: content}, nil) },
		}
	})
}

func TestApplyCommandReportsChanges(t *testing.T) {
	const emptySHA256 = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
	w := fake.NewWorkspace()
	w.ApplyCommand(map[string][]byte{"same": []byte("x"), "emptied": []byte("x"), "d/gone": []byte("x")}, nil)
	got := w.ApplyCommand(map[string][]byte{"same": []byte("x"), "emptied": nil, "a/new": nil}, []string{"d", "never"})
	want := []sandbox.FileChange{
		{Path: "a/new", Change: sandbox.Created, Kind: sandbox.KindFile, SHA256: emptySHA256},
		{Path: "d/gone", Change: sandbox.Deleted, Kind: sandbox.KindFile},
		{Path: "emptied", Change: sandbox.Modified, Kind: sandbox.KindFile, SHA256: emptySHA256},
	}
	if !slices.Equal(got, want) {
		t.Errorf("changes = %+v, want %+v", got, want)
	}
}
