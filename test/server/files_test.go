//go:build linux

package server

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/product"
)

func TestFiles(t *testing.T) {
	t.Parallel()
	share(t, serveDev(t, product.Install(t), "").Caller, map[string]func(*testing.T, *product.Caller){
		"transfers": testTransfers, "names": testNames, "forms": testForms, "entries": testEntries,
		"caps": testCaps, "full": testFullWorkspace, "cut upload": testCutUploads, "cut download": testCutDownloads, "escapes": testEscapes,
	})
}

func testTransfers(t *testing.T, c *product.Caller) {
	box := create(t, c, "default")
	for _, content := range []string{"", "caf\xe9\r\n", "<html>", strings.Repeat("\x00\xff", 1<<20)} {
		digest := fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
		c.Expect(t, http.StatusOK, "PUT "+file(box, "/workspace/a/b/c.txt"), content).Has(t, "path", "a/b/c.txt", "size_bytes", fmt.Sprint(len(content)), "sha256", digest)
		reply := c.Do(t, "GET "+file(box, "a/b/c.txt"), nil)
		if string(reply.Body) != content || reply.Trailer.Get("Glovebox-Sha256") != digest {
			t.Errorf("%.20q came back as %.20q, with the trailer %v", content, reply.Body, reply.Trailer)
		}
	}
	c.Expect(t, http.StatusConflict, "GET "+file(box, "a"), nil)
	c.Expect(t, http.StatusConflict, "PUT "+file(box, "a"), "x")
	c.Expect(t, http.StatusConflict, "PUT "+file(box, "a/b/c.txt/d"), "x")
	c.Shell(t, box, "echo x >> a/b/c.txt && touch a/b/d && rm -r a").Has(t, "exit_code", "0")

	c.Expect(t, http.StatusOK, "PUT "+file(box, "bin/tool")+"&executable=true", "#!/bin/sh\necho ran").Has(t, "executable", "true")
	c.Shell(t, box, "bin/tool").Has(t, "stdout", "ran\n")
	c.Expect(t, http.StatusNoContent, "DELETE "+file(box, "bin"), nil)
	refuse(t, c, http.StatusNotFound, "NotFound", "GET "+file(box, "bin/tool"), nil)
	refuse(t, c, http.StatusNotFound, "NotFound", "DELETE "+file(box, "bin"), nil)
}

func testNames(t *testing.T, c *product.Caller) {
	box := create(t, c, "default")
	for _, name := range []string{"résumé 表 #1+50%.txt", `say "hi"; a=b\c`, "a\r\nSet-Cookie: b=c", "%2e%2e", "caf\xe9"} {
		change := run(t, c, box, object{"python": "import sys; open(sys.stdin.buffer.read(), 'w').write('x')", "stdin_base64": []byte(name)})
		wantName, offered := []string{"path", name, "path_base64", "<missing>"}, name
		if name == "caf\xe9" {
			wantName, offered = []string{"path", "caf\uFFFD", "path_base64", "Y2Fm6Q=="}, "caf_"
		}
		product.Document(change.Get("files_changed.0")).Has(t, wantName...)
		product.Document(c.Expect(t, http.StatusOK, "GET "+box+"/entries", nil).Get("items.0")).Has(t, wantName...)
		reply := c.Do(t, "GET "+file(box, name), nil)
		kind, parameters, err := mime.ParseMediaType(reply.Header.Get("Content-Disposition"))
		if reply.Body != "x" || err != nil || kind != "attachment" || len(parameters) != 1 || parameters["filename"] != offered || reply.Header.Get("Set-Cookie") != "" {
			t.Errorf("%q came as %+v (%v)", name, reply, err)
		}
		c.Expect(t, http.StatusOK, "PUT "+file(box, name), "y").Has(t, wantName...)
		c.Expect(t, http.StatusNoContent, "DELETE "+file(box, name), nil)
	}
	if deleted := c.Expect(t, http.StatusOK, "GET "+box+"/events?type=file.deleted", nil).Each("details.path"); len(deleted) != 5 {
		t.Errorf("the trail has %q", deleted)
	}
}

func testForms(t *testing.T, c *product.Caller) {
	box := create(t, c, "default")
	wantList(t, postForm(t, c, http.StatusOK, box+"/files", "a", "1", "d/résumé 表 #1+50%.txt", "\xff\r\n").Each("path"), "a", "d/résumé 表 #1+50%.txt")
	wantFile(t, c, box, "d/résumé 表 #1+50%.txt", "\xff\r\n")
	wantList(t, postForm(t, c, http.StatusOK, file(box, "/workspace/e/"), "a", "2").Each("path"), "e/a")
	wantList(t, postForm(t, c, http.StatusOK, file(box, "renamed"), "a", "3").Each("path"), "renamed")
	postForm(t, c, http.StatusUnprocessableEntity, box+"/files", "b", "4", "../c", "5").Has(t,
		"error.code", "WorkspaceEscape", "error.details.written.0.path", "b", "error.details.written.1", "<missing>")
	postForm(t, c, http.StatusUnprocessableEntity, box+"/files").Has(t, "error.details.field", "body")
	refuse(t, c, http.StatusBadRequest, "MalformedRequest", "POST "+box+"/files", "plain bytes")

	contentType, body := form("a", "a new text, of which the end is lost")
	start, _, _ := strings.Cut(body, "lost")
	refuse(t, c.With("Content-Type", contentType), http.StatusBadRequest, "MalformedRequest", "POST "+box+"/files", start)
	wantFile(t, c, box, "a", "1")
}

func testEntries(t *testing.T, c *product.Caller) {
	box := create(t, c, "default")
	list := func(query string) product.Document {
		return c.Expect(t, http.StatusOK, "GET "+box+"/entries"+query, nil)
	}
	list("").Has(t, "items", "[]")
	// gVisor keeps a FIFO in its own memory, so the node never sees one.
	c.Shell(t, box, "ln -s gone l; mkfifo p; mkdir d; echo x > d/f")
	wantList(t, list("").Each("kind"), "directory", "symlink")
	wantList(t, list("?path=/workspace&recursive=true").Each("path"), "d", "d/f", "l")
	list("?path=d/f").Has(t, "items.0.size_bytes", "2", "truncated", "false")
	list("?limit=1").Has(t, "truncated", "true", "items.1", "<missing>")
	c.Expect(t, http.StatusNotFound, "GET "+box+"/entries?path=gone", nil)

	// The trail has pages, which together are the whole.
	whole := c.Expect(t, http.StatusOK, "GET "+box+"/events", nil).Each("id")
	var paged []string
	for cursor := ""; cursor != "null" && len(paged) <= len(whole); {
		page := c.Expect(t, http.StatusOK, "GET "+box+"/events?limit=3&cursor="+cursor, nil)
		paged, cursor = append(paged, page.Each("id")...), page.Get("next_cursor")
	}
	wantList(t, paged, whole...)
}

func testCaps(t *testing.T, c *product.Caller) {
	box := create(t, c, configure(t, c, "", "filesystem: {upload_bytes: 1KiB, download_bytes: 2KiB}", ""))
	most := strings.Repeat("x", 1024)
	c.Expect(t, http.StatusOK, "PUT "+file(box, "f"), most)
	for _, body := range []any{most + "y", io.LimitReader(spaces{}, 1025), io.LimitReader(spaces{}, 64<<20)} {
		contains(t, refuse(t, c, http.StatusRequestEntityTooLarge, "TooLarge", "PUT "+file(box, "f"), body).Get("message"), "upload_bytes")
	}
	postForm(t, c, http.StatusRequestEntityTooLarge, box+"/files", "f", most+"y")
	c.Shell(t, box, "cat f f > two; cat two > more; echo >> more")
	wantFile(t, c, box, "two", most+most)
	contains(t, refuse(t, c, http.StatusRequestEntityTooLarge, "TooLarge", "GET "+file(box, "more"), nil).Get("message"), "download_bytes")
}

func testFullWorkspace(t *testing.T, c *product.Caller) {
	box := create(t, c, configure(t, c, "limits: {workspace_bytes: 16MiB}", "", ""))
	c.Expect(t, http.StatusOK, "PUT "+file(box, "f"), "old")
	refuse(t, c, http.StatusInsufficientStorage, "WorkspaceFull", "PUT "+file(box, "f"), io.LimitReader(spaces{}, 32<<20))
	wantFile(t, c, box, "f", "old")
	// The failed upload holds no space.
	c.Expect(t, http.StatusOK, "PUT "+file(box, "g"), io.LimitReader(spaces{}, 8<<20))
	// What a command has used gives its space back, when it is replaced or deleted from outside.
	c.Shell(t, box, "cat g > /dev/null").Has(t, "exit_code", "0")
	c.Expect(t, http.StatusOK, "PUT "+file(box, "g"), "small")
	c.Shell(t, box, "mkdir d; head -c 12M /dev/zero > d/fill").Has(t, "exit_code", "0")
	c.Shell(t, box, "head -c 32M /dev/zero >> d/fill").Has(t, "killed_by", "DISK")
	c.Expect(t, http.StatusNoContent, "DELETE "+file(box, "d"), nil)
	c.Expect(t, http.StatusOK, "PUT "+file(box, "large"), io.LimitReader(spaces{}, 12<<20))
	c.Expect(t, http.StatusOK, "PUT "+file(box, "f"), "new")
}

func testCutUploads(t *testing.T, c *product.Caller) {
	box := create(t, c, "default")
	c.Expect(t, http.StatusOK, "PUT "+file(box, "f"), "old")
	connection := dial(t, c, "PUT "+file(box, "f"), 2<<20)
	_, err := io.CopyN(connection, spaces{}, 1<<20)
	must(t, err)
	wantFile(t, c, box, "f", "old")
	must(t, connection.CloseWrite())
	response, err := http.ReadResponse(bufio.NewReader(connection), nil)
	must(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusBadRequest {
		t.Errorf("the cut upload got %s", response.Status)
	}
	c.Shell(t, box, "ls -A; cat f").Has(t, "stdout", "f\nold")
}

func testCutDownloads(t *testing.T, c *product.Caller) {
	box := create(t, c, "default")
	// It is more than the buffers on the way can hold.
	c.Shell(t, box, "truncate -s 200M big")
	response, err := c.Open(t.Context(), "GET "+file(box, "big"), nil)
	must(t, err)
	defer response.Body.Close()
	c.Expect(t, http.StatusNoContent, "DELETE "+box, nil)
	if size, err := io.Copy(io.Discard, response.Body); err == nil {
		t.Errorf("a download from a destroyed sandbox looks whole, at %d bytes", size)
	}
	await(t, c, box+"/events?type=file.read", "items.0.details.incomplete", "true")
}

func testEscapes(t *testing.T, c *product.Caller) {
	box, outside := create(t, c, "default"), t.TempDir()
	must(t, os.WriteFile(outside+"/f", []byte("outside"), 0o644))
	c.Shell(t, box, "mkdir d; ln -s "+outside+" out; ln -s .. up")
	for _, path := range []string{"../f", "d/../f", "./f", "d//f", outside + "/f", "/workspace/../f", "/workspace//f", "/workspacef", "f\x00", "out/f", "up/f", strings.Repeat("x", 256)} {
		for _, route := range []string{"PUT /files", "GET /files", "DELETE /files", "GET /entries", "PUT /directories"} {
			method, rest, _ := strings.Cut(route, " ")
			refuse(t, c, http.StatusUnprocessableEntity, "WorkspaceEscape", method+" "+box+rest+"?path="+url.QueryEscape(path), nil)
		}
	}
	for _, root := range []string{"", ".", "/workspace", "d/"} {
		refuse(t, c, http.StatusUnprocessableEntity, "WorkspaceEscape", "DELETE "+file(box, root), nil)
	}
	if text, err := os.ReadFile(outside + "/f"); string(text) != "outside" {
		t.Errorf("the file outside has become %q, %v", text, err)
	}
}
