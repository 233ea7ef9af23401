package sandboxtest

import (
	"io"
	"strings"
	"testing/iotest"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

func (t workspaceTest) transfers() {
	for path, content := range map[string]string{
		"empty":               "",
		"a/b/large":           strings.Repeat("0123456789", 110_000),
		"résumé 表 #1+50%.txt": "caf\xe9\r\n",
		"not utf-8 \xff":      "\x00",
		strings.Repeat("n", sandbox.MaxComponentBytes): "long name",
	} {
		transfer, err := t.port.Write(t.Context(), path, strings.NewReader(content), sandbox.WriteOptions{MaxBytes: max(1, int64(len(content)))})
		t.must(err)
		t.wantTransfer(transfer, path, content)
		t.wantContent(path, content)
	}

	modified := time.Date(2001, 2, 3, 4, 5, 6, 0, time.UTC)
	_, err := t.port.Write(t.Context(), "a/b/large", strings.NewReader("#!"), sandbox.WriteOptions{MaxBytes: 2, Executable: true, ModifiedAt: modified})
	t.must(err)
	t.link("link", "/workspace/a/b/large")
	info, err := t.port.Stat(t.Context(), "link")
	t.must(err)
	if info.Path != "link" || info.Kind != sandbox.KindFile || info.SizeBytes != 2 || !info.Executable || !info.ModifiedAt.Equal(modified) {
		t.Errorf("Stat = %+v, want an executable file of 2 bytes, modified at %s", info, modified)
	}

	t.write("link", "through the link")
	t.wantContent("a/b/large", "through the link")
	t.link("dangling", "c/new")
	t.write("dangling", "made")
	t.wantContent("c/new", "made")

	// The sandbox's user owns what the port wrote, and the parents.
	t.writeAsCommand("a/b/large", []byte("overwritten"))
	t.writeAsCommand("a/b/beside", []byte("created"))
	t.wantContent("link", "overwritten")
	t.wantContent("a/b/beside", "created")
}

func (t workspaceTest) failedTransfers() {
	t.write("directory/file", "kept")
	for _, path := range []string{"directory/file", "new/parent/file"} {
		_, err := t.port.Write(t.Context(), path, strings.NewReader("12345"), sandbox.WriteOptions{MaxBytes: 4})
		t.wantError("writing over the cap", err, sandbox.ErrTooLarge)
		broken := io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrUnexpectedEOF))
		if _, err := t.port.Write(t.Context(), path, broken, sandbox.WriteOptions{MaxBytes: transferCap}); err == nil {
			t.Errorf("writing %s from a broken stream succeeded", path)
		}
	}
	t.wantError("writing over a directory", t.tryWrite("directory", "x"), sandbox.ErrConflict)
	t.wantError("writing under a file", t.tryWrite("directory/file/x", "x"), sandbox.ErrConflict)

	var sent strings.Builder
	_, err := t.port.Read(t.Context(), "directory/file", &sent, 3)
	t.wantError("reading over the cap", err, sandbox.ErrTooLarge)
	if sent.Len() > 0 {
		t.Errorf("a read over the cap sent %q", sent.String())
	}
	_, err = t.port.Read(t.Context(), "directory/file", io.Discard, 4)
	t.must(err)
	t.wantError("reading a directory", t.tryRead("directory"), sandbox.ErrConflict)
	for _, missing := range []string{"missing", "directory/file/x"} {
		t.wantError("reading "+missing, t.tryRead(missing), sandbox.ErrNotFound)
		_, err := t.port.Stat(t.Context(), missing)
		t.wantError("examining "+missing, err, sandbox.ErrNotFound)
	}
	t.wantTree("directory/", "directory/file")
	t.wantContent("directory/file", "kept")
}
