package sandboxtest

import (
	"errors"
	"io"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

func (t workspaceTest) provenance() {
	const text = "the model's text"
	writeAsTool := func(path string) {
		t.Helper()
		_, err := t.port.Write(t.Context(), path, strings.NewReader(text), sandbox.WriteOptions{MaxBytes: transferCap, ByTool: true})
		t.must(err)
		t.wantWriter(path, "the tool wrote it", sandbox.ToolWritten)
	}
	t.wantWriter("a/file", "it was never seen", sandbox.UnknownWriter)

	writeAsTool("a/file")
	t.link("link", "a/file")
	t.writeAsCommand("other", []byte(text))
	t.wantWriter("a/file", "a command left it alone", sandbox.ToolWritten)
	t.wantWriter("link", "it leads to the tool's file", sandbox.ToolWritten)
	t.wantWriter("other", "a command created it", sandbox.SandboxWritten)

	t.writeAsCommand("a/file", []byte(strings.ToUpper(text)))
	t.wantWriter("a/file", "a command changed it, and kept its size", sandbox.SandboxWritten)
	t.wantWriter("link", "it leads to a command's file", sandbox.SandboxWritten)
	t.writeAsCommand("a/file", []byte(text))
	t.wantWriter("a/file", "a command restored the tool's bytes", sandbox.SandboxWritten)

	writeAsTool("a/file")
	t.write("a/file", text)
	t.wantWriter("a/file", "an upload replaced it with the same bytes", sandbox.UnknownWriter)
	t.must(t.port.Rename(t.Context(), "a/file", "upload"))
	t.wantWriter("upload", "an upload was moved", sandbox.UnknownWriter)
	t.writeAsCommand("upload", []byte("changed"))
	t.wantWriter("upload", "a command changed an upload", sandbox.SandboxWritten)

	writeAsTool("a/file")
	t.must(t.port.Rename(t.Context(), "other", "a/file"))
	t.wantWriter("a/file", "a command's copy was moved over it", sandbox.SandboxWritten)

	writeAsTool("a/file")
	t.must(t.port.Rename(t.Context(), "a", "b"))
	t.wantWriter("b/file", "the tool wrote it at another path", sandbox.UnknownWriter)

	writeAsTool("b/file")
	t.must(t.port.Remove(t.Context(), "b/file"))
	t.wantWriter("b/file", "it was removed", sandbox.UnknownWriter)
	t.writeAsCommand("b/file", []byte(text))
	t.wantWriter("b/file", "a command created it again", sandbox.SandboxWritten)
}

func (t workspaceTest) wantWriter(path, because string, want sandbox.Provenance) {
	t.Helper()
	if got, err := t.port.Provenance(t.Context(), path); got != want || err != nil {
		t.Errorf("Provenance(%q) = %q, %v; want %q, as %s", path, got, err, want, because)
	}
	read, err := t.port.Read(t.Context(), path, io.Discard, transferCap)
	if !errors.Is(err, sandbox.ErrNotFound) && (read.Provenance != want || err != nil) {
		t.Errorf("Read(%q) = %+v, %v; want %q, as %s", path, read, err, want, because)
	}
}
