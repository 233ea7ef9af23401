package sandboxtest

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// WorkspaceFixture is a new, empty workspace.
type WorkspaceFixture struct {
	Workspace sandbox.Workspace
	// WriteAsCommand runs a command that creates or overwrites a file, whose
	// directory exists. It fails the test if it can't.
	WriteAsCommand func(path string, content []byte)
}

// TestWorkspace checks the contract of [sandbox.Workspace]. It asks for nine
// fixtures, one at a time, and writes under 2 MiB to each.
func TestWorkspace(t *testing.T, newFixture func(t *testing.T) WorkspaceFixture) {
	for _, test := range []struct {
		name string
		run  func(workspaceTest)
	}{
		{"Refusals", workspaceTest.refusals},
		{"Resolve", workspaceTest.resolve},
		{"Transfers", workspaceTest.transfers},
		{"FailedTransfers", workspaceTest.failedTransfers},
		{"List", workspaceTest.listing},
		{"MkdirAndSymlink", workspaceTest.mkdirAndSymlink},
		{"Remove", workspaceTest.remove},
		{"Rename", workspaceTest.rename},
		{"Provenance", workspaceTest.provenance},
	} {
		t.Run(test.name, func(t *testing.T) {
			fixture := newFixture(t)
			test.run(workspaceTest{T: t, port: fixture.Workspace, writeAsCommand: fixture.WriteAsCommand})
		})
	}
}

// workspaceTest is one test and its fixture.
type workspaceTest struct {
	*testing.T
	port           sandbox.Workspace
	writeAsCommand func(path string, content []byte)
}

const transferCap = 2 << 20

func (t workspaceTest) must(err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (t workspaceTest) wantError(doing string, err error, want sandbox.Code) {
	t.Helper()
	if _, isPortError := errors.AsType[*sandbox.Error](err); !isPortError || !errors.Is(err, want) {
		t.Errorf("%.100s: got the error %v, want %s", doing, err, want)
	}
}

func (t workspaceTest) tryWrite(path, content string) error {
	_, err := t.port.Write(t.Context(), path, strings.NewReader(content), sandbox.WriteOptions{MaxBytes: transferCap})
	return err
}

func (t workspaceTest) write(path, content string) {
	t.Helper()
	t.must(t.tryWrite(path, content))
}

func (t workspaceTest) link(path, target string) {
	t.Helper()
	t.must(t.port.Symlink(t.Context(), path, target))
}

func (t workspaceTest) tryRead(path string) error {
	_, err := t.port.Read(t.Context(), path, io.Discard, transferCap)
	return err
}

func (t workspaceTest) wantContent(path, want string) {
	t.Helper()
	var got strings.Builder
	transfer, err := t.port.Read(t.Context(), path, &got, transferCap)
	t.must(err)
	if got.String() != want {
		t.Errorf("%.100q holds %.100q, want %.100q", path, got.String(), want)
	}
	t.wantTransfer(transfer, path, want)
}

func (t workspaceTest) wantTransfer(got sandbox.Transfer, path, content string) {
	t.Helper()
	sum := sha256.Sum256([]byte(content))
	if got.Path != path || got.Kind != sandbox.KindFile || got.SizeBytes != int64(len(content)) || got.SHA256 != hex.EncodeToString(sum[:]) {
		t.Errorf("got the transfer %+v, want the file %.100q with %d bytes and the digest %x", got, path, len(content), sum)
	}
}

// wantListing takes paths as `ls -F` marks them: a/ is a directory, a@ a link.
func (t workspaceTest) wantListing(path string, options sandbox.ListOptions, truncated bool, want ...string) {
	t.Helper()
	listing, err := t.port.List(t.Context(), path, options)
	t.must(err)
	marks := map[sandbox.Kind]string{sandbox.KindDirectory: "/", sandbox.KindSymlink: "@"}
	var got []string
	for _, entry := range listing.Entries {
		got = append(got, entry.Path+marks[entry.Kind])
	}
	if !slices.Equal(got, want) || listing.Truncated != truncated {
		t.Errorf("List(%q, %+v) = %q, truncated %t; want %q, truncated %t", path, options, got, listing.Truncated, want, truncated)
	}
}

func (t workspaceTest) wantTree(want ...string) {
	t.Helper()
	t.wantListing(".", sandbox.ListOptions{Recursive: true}, false, want...)
}
