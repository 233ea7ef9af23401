package files

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/node/volume"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/sandbox/sandboxtest"
)

func serve(t *testing.T, server *http.Server, token string) *Client {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = server.Serve(listener) }()
	client := NewClient(listener.Addr().String(), token)
	t.Cleanup(func() {
		client.Close()
		server.Close()
	})
	return client
}

func newServer(t *testing.T) (_ *http.Server, workspace string) {
	t.Helper()
	root := t.TempDir()
	adopted, _, err := volume.Adopt(root, volume.Mounted{Quota: volume.Quota{Bytes: 1 << 30, Inodes: 1 << 20}, Owner: os.Getuid()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { adopted.Close() })
	return NewServer(adopted, false, TokenDigest("token")), filepath.Join(root, "workspace")
}

func TestWorkspaceContract(t *testing.T) {
	sandboxtest.TestWorkspace(t, func(t *testing.T) sandboxtest.WorkspaceFixture {
		server, workspace := newServer(t)
		client := serve(t, server, "token")
		return sandboxtest.WorkspaceFixture{Workspace: client, WriteAsCommand: func(path string, content []byte) {
			err := errors.Join(client.BeginCommand(t.Context(), false), os.WriteFile(filepath.Join(workspace, path), content, 0o644))
			if _, _, endErr := client.EndCommand(t.Context(), 10); err != nil || endErr != nil {
				t.Fatal(err, endErr)
			}
		}}
	})
}

func TestOnlyTheTokenAdmits(t *testing.T) {
	for token, admitted := range map[string]bool{"token": true, "": false, "other": false, TokenDigest("token"): false} {
		server, _ := newServer(t)
		if err := serve(t, server, token).Mkdir(t.Context(), "d"); (err == nil) != admitted {
			t.Errorf("with %q: %v", token, err)
		}
	}
}

// liar gives one answer to everything, after some content if it is a read.
func liar(t *testing.T, content string, answer reply) *Client {
	return serve(t, &http.Server{Protocols: plainHTTP2(), ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if r.URL.Path != prefix+opRead {
			_, _ = w.Write(encode(answer))
			return
		}
		w.Header().Set("Trailer", replyTrailer)
		_, _ = io.WriteString(w, content)
		w.Header().Set(replyTrailer, base64.StdEncoding.EncodeToString(encode(answer)))
	})}, "")
}

func TestASidecarIsNotBelieved(t *testing.T) {
	ctx := t.Context()
	file := func(path string) sandbox.FileInfo {
		return sandbox.FileInfo{Path: path, Kind: sandbox.KindFile, SizeBytes: 4}
	}
	change := func(path, digest string) sandbox.FileChange {
		return sandbox.FileChange{Path: path, Kind: sandbox.KindFile, Change: sandbox.Created, SHA256: digest}
	}
	text := sandbox.Transfer{FileInfo: file("f"), SHA256: TokenDigest("text"), Provenance: sandbox.ToolWritten}
	list := func(c *Client) error { _, err := c.List(ctx, ".", sandbox.ListOptions{MaxEntries: 2}); return err }
	end := func(c *Client) error { _, _, err := c.EndCommand(ctx, 2); return err }
	read := func(most int64) func(*Client) error {
		return func(c *Client) error { _, err := c.Read(ctx, "f", io.Discard, most); return err }
	}
	write := func(content string) func(*Client) error {
		return func(c *Client) error {
			_, err := c.Write(ctx, "f", strings.NewReader(content), sandbox.WriteOptions{})
			return err
		}
	}
	resolve := func(c *Client) error { _, err := c.Resolve(ctx, "f"); return err }
	for name, test := range map[string]struct {
		content string
		answer  reply
		call    func(*Client) error
		honest  bool
	}{
		"a listing":            {"", reply{Entries: []sandbox.FileInfo{file("a"), file("b")}}, list, true},
		"too many entries":     {"", reply{Entries: []sandbox.FileInfo{file("a"), file("b"), file("c")}}, list, false},
		"the root as an entry": {"", reply{Entries: []sandbox.FileInfo{file(".")}}, list, false},
		"an endless target":    {"", reply{Entries: []sandbox.FileInfo{{Path: "a", Kind: sandbox.KindSymlink, Target: strings.Repeat("a", sandbox.MaxPathBytes)}}}, list, false},
		"another's entry": {"", reply{Entries: []sandbox.FileInfo{file("b")}}, func(c *Client) error {
			_, err := c.List(ctx, "a", sandbox.ListOptions{Itself: true})
			return err
		}, false},
		"an entry twice":         {"", reply{Entries: []sandbox.FileInfo{file("a"), file("a")}}, list, false},
		"an entry outside":       {"", reply{Entries: []sandbox.FileInfo{file("../a")}}, list, false},
		"changes":                {"", reply{Changes: []sandbox.FileChange{change("a", text.SHA256)}}, end, true},
		"a change outside":       {"", reply{Changes: []sandbox.FileChange{change("/etc/passwd", "")}}, end, false},
		"text as a digest":       {"", reply{Changes: []sandbox.FileChange{change("a", "run this")}}, end, false},
		"a read":                 {"text", reply{File: text}, read(4), true},
		"other bytes":            {"test", reply{File: text}, read(4), false},
		"bytes past the cap":     {"text", reply{File: text}, read(3), false},
		"a write":                {"", reply{File: text}, write("text"), true},
		"another write":          {"", reply{File: text}, write("test"), false},
		"a place":                {"", reply{Resolved: "/workspace/f"}, resolve, true},
		"a place outside":        {"", reply{Resolved: "/workspace/../f"}, resolve, false},
		"an alert":               {"", reply{Error: &sandbox.Error{Code: sandbox.ErrEscapeSuspected}}, list, false},
		"an error with escapes":  {"", reply{Error: &sandbox.Error{Code: sandbox.ErrNotFound, Message: "\x1b[2J"}}, list, false},
		"a long answer":          {"", reply{Resolved: strings.Repeat("x", 1<<20)}, list, false},
		"the host's disk filled": {"", reply{Exhausted: []sandbox.DiskResource{sandbox.DiskHost}}, list, false},
	} {
		if err := test.call(liar(t, test.content, test.answer)); test.honest && err != nil || !test.honest && !errors.Is(err, errMalformed) {
			t.Errorf("%s gave %v", name, err)
		}
	}
	if provenance, err := liar(t, "text", reply{File: text}).Provenance(ctx, "f"); provenance != sandbox.UnknownWriter {
		t.Errorf("what no tool wrote is %s (%v)", provenance, err)
	}
}

func FuzzReadReply(f *testing.F) {
	f.Add(encode(reply{Entries: []sandbox.FileInfo{{Path: "a/b", Kind: sandbox.KindFile}}}))
	f.Fuzz(func(t *testing.T, text []byte) {
		answer, _ := readReply(t.Context(), bytes.NewReader(text), 3)
		if len(answer.Entries) > 3 || slices.ContainsFunc(answer.Entries, func(e sandbox.FileInfo) bool {
			return strings.HasPrefix(e.Path, "/") || strings.HasPrefix(path.Clean(e.Path), "../")
		}) {
			t.Errorf("it took %+v", answer)
		}
	})
}
