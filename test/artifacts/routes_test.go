//go:build linux

package artifacts

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/product"
)

// user is a tenant's administrator, in one test.
type user struct {
	*product.Caller
	t *testing.T
	// objects is the tenant's part of the store.
	objects string
}

type fields = map[string]any

// TestRoutes shares one server. Each subtest has a tenant of its own.
func TestRoutes(t *testing.T) {
	t.Parallel()
	install, objects := product.Install(t), t.TempDir()
	install.ImportImage(t)
	server := install.Serve(t, fmt.Sprintf(`auth_mode: token
image: test
limits: {memory_bytes: 512MiB, workspace_bytes: 256MiB}
quota: {artifact_bytes_per_tenant: 8MiB}
artifacts: {directory: %q, max_bytes: 4MiB, upload_bytes: 1MiB}
`, objects))
	for name, test := range map[string]func(user){
		"exports": user.testExports, "uploads": user.testUploads, "content": user.testContent, "names": user.testNames, "limits": user.testLimits,
		"claims": user.testClaims, "owners": user.testOwners, "repeats": user.testRepeats, "damage": user.testDamage,
	} {
		admin := server.NewKey(t, name, "--scope", "admin")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(user{Caller: admin, t: t, objects: filepath.Join(objects, name)})
		})
	}
}

func (u user) with(name, value string) user {
	u.Caller = u.With(name, value)
	return u
}

func (u user) withKey(request fields) user {
	return u.with("Authorization", "Bearer "+u.Expect(u.t, http.StatusCreated, "POST /v1/keys", request).Get("secret"))
}

func (u user) ok(request string, body any) product.Document {
	u.t.Helper()
	return u.Expect(u.t, http.StatusOK, request, body)
}

// create returns the path of the artifact that a POST makes, and its id.
func (u user) create(path string, body any) (location, id string) {
	u.t.Helper()
	id = u.Expect(u.t, http.StatusCreated, "POST "+path, body).Get("artifact_id")
	return "/v1/artifacts/" + id, id
}

func (u user) refuse(status int, code, request string, body any) product.Document {
	u.t.Helper()
	problem := product.Document(u.Expect(u.t, status, request, body).Get("error"))
	problem.Has(u.t, "code", code)
	return problem
}

func (u user) equal(got, want string) {
	u.t.Helper()
	if got != want {
		u.t.Errorf("got %.200q, want %.200q", got, want)
	}
}

func (u user) wantListed(query string, ids ...string) {
	u.t.Helper()
	if got := u.ok("GET /v1/artifacts"+query, nil).Each("artifact_id"); !slices.Equal(got, ids) {
		u.t.Errorf("the list %q is %q, want %q", query, got, ids)
	}
}

func (u user) awaitObjects(count int) (paths []string) {
	u.t.Helper()
	if !product.Eventually(func() bool {
		paths, _ = filepath.Glob(filepath.Join(u.objects, "*", "*"))
		return len(paths) == count
	}) {
		u.t.Fatalf("the store has %q, want %d objects", paths, count)
	}
	return paths
}

// form returns a sender of a form, and its body. The pairs are of a filename and a content.
func (u user) form(pairs ...string) (user, string) {
	var text bytes.Buffer
	w := multipart.NewWriter(&text)
	for i := 0; i < len(pairs); i += 2 {
		part, _ := w.CreateFormFile("file", pairs[i]) // It is memory.
		_, _ = io.WriteString(part, pairs[i+1])
	}
	_ = w.Close()
	return u.with("Content-Type", w.FormDataContentType()), text.String()
}

func hexDigest(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

const chatPath = "/v1/conversations/chat"

func (u user) testExports() {
	const name, content = "résumé 表 #1+50%.txt", "caf\xe9\r\n"
	u.refuse(404, "NotFound", "POST "+chatPath+"/exports", fields{"path": name})
	u.Shell(u.t, chatPath, `mkdir d; printf 'caf\351\r\n' > 'd/`+name+`'; : > empty; ln -s /etc/passwd link`)
	box := u.ok("GET "+chatPath+"/sandbox", nil)

	reply := u.Do(u.t, "POST "+chatPath+"/exports", fields{"path": "/workspace/d/" + name})
	id, path := reply.Body.Get("artifact_id"), reply.Header.Get("Location")
	u.equal(string(reply.Body), fmt.Sprintf(`{"artifact_id":%q,"sha256":%q,"size_bytes":6,"media_type":"text/plain"}`+"\n", id, hexDigest(content)))
	empty, _ := u.create("/v1/sandboxes/"+box.Get("id")+"/exports", fields{"path": "empty", "filename": "a.bin", "media_type": "Text/CSV;Header=absent"})

	u.refuse(404, "NotFound", "POST "+chatPath+"/exports", fields{"path": "missing"})
	u.refuse(409, "Conflict", "POST "+chatPath+"/exports", fields{"path": "d"})
	u.refuse(422, "WorkspaceEscape", "POST "+chatPath+"/exports", fields{"path": "link"})
	u.refuse(422, "WorkspaceEscape", "POST "+chatPath+"/exports", fields{"path": "../x"})
	u.awaitObjects(2)

	u.ok("POST "+chatPath+"/imports", fields{"artifact_id": id, "path": "in/"}).Has(u.t, "path", "in/"+name, "sha256", hexDigest(content))
	u.Shell(u.t, chatPath, "cmp d/* in/*").Has(u.t, "exit_code", "0")

	u.Expect(u.t, http.StatusNoContent, "DELETE "+chatPath, nil)
	u.ok("GET "+path, nil).Has(u.t, "origin", "SANDBOX_EXPORT", "trust", "EXTERNAL_UNTRUSTED", "filename", name, "tenant_id", "exports",
		"run_id", box.Get("run_id"), "sandbox_id", box.Get("id"), "conversation_id", "chat", "claimed", "false")
	u.ok("GET "+empty, nil).Has(u.t, "filename", "a.bin", "media_type", "text/csv; header=absent")
	u.equal(string(u.ok("GET "+path+"/content", nil)), content)
	u.equal(string(u.ok("GET "+empty+"/content", nil)), "")
	events := slices.DeleteFunc(u.ok("GET /v1/sandboxes/"+box.Get("id")+"/events", nil).Each("type"), func(s string) bool { return !strings.HasPrefix(s, "artifact.") })
	u.equal(strings.Join(events, " "), "artifact.created artifact.created artifact.imported artifact.read artifact.read")
}

func (u user) testUploads() {
	const png = "\x89PNG\r\n\x1a\n"
	raw, rawID := u.with("Content-Type", "application/x-www-form-urlencoded").create("/v1/artifacts?sha256="+strings.ToUpper(hexDigest(png)), png)
	u.ok("GET "+raw, nil).Has(u.t, "origin", "UPLOAD", "trust", "EXTERNAL_UNTRUSTED", "media_type", "image/png", "run_id", "null")
	typed, typedID := u.with("Content-Type", "application/jsonl").create("/v1/artifacts?origin=TRAJECTORY_EXPORT&run_id=r1", "{}\n")
	u.ok("GET "+typed, nil).Has(u.t, "media_type", "application/jsonl", "run_id", "r1")
	sender, body := u.form("dir/a.csv", "a,b\n")
	formed, formedID := sender.create("/v1/artifacts?origin=KNOWLEDGE_SOURCE", body)
	u.ok("GET "+formed, nil).Has(u.t, "filename", "dir/a.csv", "media_type", "text/csv", "sha256", hexDigest("a,b\n"), "expires_at", "null")

	u.refuse(422, "ArtifactIntegrityError", "POST /v1/artifacts?sha256="+hexDigest(png), "other")
	for query, field := range map[string]string{
		"origin=SANDBOX_EXPORT": "origin", "origin=TOOL_OUTPUT": "origin", "trust=INTERNAL_TOOL": "trust", "sha256=abc": "sha256",
		"run_id=r1": "run_id", "origin=MODEL_OUTPUT&run_id=a/b": "run_id", "filename=" + strings.Repeat("x", 1025): "filename",
		"media_type=text": "media_type", "media_type=text/html%0D%0AX:y": "media_type", "media_type=a/%FF": "media_type",
	} {
		u.refuse(422, "ValidationError", "POST /v1/artifacts?"+query, "x").Has(u.t, "details.field", field)
	}
	long := strings.Repeat("x", 100_000)
	for _, pairs := range [][]string{{}, {"", "x"}, {"a", "x", "b", "y"}, {"a", long, "b", "y"}} {
		sender, body := u.form(pairs...)
		sender.refuse(422, "ValidationError", "POST /v1/artifacts", body)
	}
	sender, body = u.form("a", long)
	for _, missing := range []int{4, 1000} {
		sender.refuse(400, "MalformedRequest", "POST /v1/artifacts", body[:len(body)-missing])
	}
	u.awaitObjects(3)

	u.wantListed("?run_id=r1", typedID)
	u.wantListed("?origin=UPLOAD", rawID)
	u.wantListed("?cursor="+u.ok("GET /v1/artifacts?limit=2", nil).Get("next_cursor"), formedID)
}

func (u user) testContent() {
	const content = "<script>alert(1)</script>"
	path, _ := u.create("/v1/artifacts?filename=a.html", content)
	request, tag := "GET "+path+"/content", `"`+hexDigest(content)+`"`
	header := u.Do(u.t, request, nil).Header
	for name, want := range map[string]string{
		"Content-Type": "text/html", "Content-Disposition": "attachment; filename=a.html", "X-Content-Type-Options": "nosniff", "Content-Length": "25",
		"Content-Security-Policy": "sandbox; default-src 'none'", "ETag": tag, "Glovebox-Trust": "EXTERNAL_UNTRUSTED", "Accept-Ranges": "bytes",
	} {
		u.equal(header.Get(name), want)
	}
	u.equal(u.Do(u.t, "HEAD "+path+"/content", nil).Header.Get("Content-Length"), "25")

	ranged := u.with("Range", "bytes=8-12")
	u.equal(string(ranged.with("If-Range", tag).Expect(u.t, http.StatusPartialContent, request, nil)), "alert")
	u.equal(string(u.with("Range", "bytes=-7").Expect(u.t, http.StatusPartialContent, request, nil)), "script>")
	for _, whole := range []user{ranged.with("If-Range", `"other"`), u.with("Range", "bytes=0-1,3-4"), u.with("Range", "lines=1-2")} {
		u.equal(string(whole.ok(request, nil)), content)
	}
	u.with("If-None-Match", tag).Expect(u.t, http.StatusNotModified, request, nil)
	u.with("If-Match", `"other"`).refuse(412, "PreconditionFailed", request, nil)
	u.with("Range", "bytes=x").refuse(416, "ValidationError", request, nil)
	header = u.with("Range", "bytes=25-").Do(u.t, request, nil).Header
	u.equal(header.Get("Content-Range")+" "+header.Get("Content-Type")+header.Get("Content-Disposition"), "bytes */25 application/json")
}

func (u user) testNames() {
	for name, safe := range map[string]string{
		"résumé 表 #1+50%.txt": "résumé 表 #1+50%.txt", "../../.bashrc": "_.bashrc", "..": "artifact", `a"; filename="b.exe`: "a_; filename=_b.exe",
		"a\r\nSet-Cookie: x=y": "a__Set-Cookie_ x=y", "a\x00\xff.txt": "a__.txt", strings.Repeat("x", 1020) + ".csv": strings.Repeat("x", 195) + ".csv",
	} {
		path, id := u.create("/v1/artifacts?filename="+url.QueryEscape(name), "x")
		u.ok("GET "+path, nil).Has(u.t, "filename", strings.ToValidUTF8(name, "\uFFFD"))
		kind, parameters, _ := mime.ParseMediaType(u.Do(u.t, "GET "+path+"/content", nil).Header.Get("Content-Disposition"))
		u.equal(kind+" "+parameters["filename"], "attachment "+safe)
		u.ok("POST "+chatPath+"/imports", fields{"artifact_id": id}).Has(u.t, "path", safe)
	}
}

func (u user) testLimits() {
	const mebibyte = 1 << 20
	full := strings.Repeat("x", mebibyte)
	_, id := u.create("/v1/artifacts", full)
	for _, body := range []any{full + "x", io.MultiReader(strings.NewReader(full + "x"))} {
		u.refuse(413, "TooLarge", "POST /v1/artifacts", body).Has(u.t, "details.limit", "1048576")
	}
	u.Shell(u.t, chatPath, "truncate -s 4M fits; truncate -s 4194305 over")
	u.refuse(413, "TooLarge", "POST "+chatPath+"/exports", fields{"path": "over"}).Has(u.t, "details.limit", "4194304")
	path, _ := u.create(chatPath+"/exports", fields{"path": "fits"})
	u.refuse(429, "QuotaExceeded", "POST "+chatPath+"/exports", fields{"path": "fits"}).Has(u.t, "details.quota", "artifact_bytes_per_tenant")
	u.Expect(u.t, http.StatusNoContent, "DELETE "+path, nil)
	u.create(chatPath+"/exports", fields{"path": "fits"})

	u.ok("POST /v1/apply", "kind: Policy\nname: tight\nfilesystem: {upload_bytes: 1KiB, download_bytes: 1KiB}\n---\nkind: Configuration\nname: tight\nclass: default\npolicy: tight\n")
	const tight = "/v1/conversations/tight"
	u.refuse(413, "TooLarge", "POST "+tight+"/imports", fields{"artifact_id": id, "configuration_id": "tight"}).Has(u.t, "details.limit", "1024")
	u.Shell(u.t, tight, "truncate -s 1025 over")
	u.refuse(413, "TooLarge", "POST "+tight+"/exports", fields{"path": "over"}).Has(u.t, "details.limit", "1024")
	u.awaitObjects(2)
}

func (u user) testClaims() {
	chat, bob := fields{"conversation_id": "chat"}, u.withKey(fields{"owner": "bob"})
	path, id := u.create("/v1/artifacts", "mine")
	bobs, bobsID := bob.create("/v1/artifacts", "his")
	source, sourceID := u.create("/v1/artifacts?origin=KNOWLEDGE_SOURCE", "facts")
	for range 2 {
		u.ok("POST "+path+"/claim", chat).Has(u.t, "claimed", "true", "conversation_id", "chat", "expires_at", "null")
	}
	bob.ok("POST "+bobs+"/claim", chat)
	u.refuse(409, "Conflict", "POST "+path+"/claim", fields{"conversation_id": "other"})
	u.refuse(409, "Conflict", "POST "+source+"/claim", chat)
	u.refuse(422, "ValidationError", "POST "+path+"/claim", nil)
	u.wantListed("?conversation_id=chat", id, bobsID)

	// The conversation has never had a sandbox.
	u.Expect(u.t, http.StatusNoContent, "DELETE "+chatPath, nil)
	u.refuse(404, "NotFound", "DELETE "+chatPath, nil)
	u.refuse(404, "NotFound", "GET "+path+"/content", nil)
	u.wantListed("", bobsID, sourceID)
	u.awaitObjects(2)
}

func (u user) testOwners() {
	alice, bob := u.withKey(fields{"owner": "alice"}), u.withKey(fields{"owner": "bob"})
	only := func(scopes ...string) user { return u.withKey(fields{"owner": "alice", "scopes": scopes}) }
	path, id := alice.create("/v1/artifacts", "hers")
	file := fields{"artifact_id": id, "path": "file"}
	for request, body := range map[string]any{
		"GET " + path: nil, "GET " + path + "/content": nil, "DELETE " + path: nil,
		"POST " + path + "/claim": fields{"conversation_id": "c"}, "POST " + chatPath + "/imports": file,
	} {
		bob.refuse(404, "NotFound", request, body)
	}
	bob.wantListed("")
	u.wantListed("", id)

	only("workspace.write").refuse(403, "Forbidden", "POST "+chatPath+"/imports", file).Has(u.t, "details.scope", "artifact.read")
	only("workspace.write", "artifact.read").ok("POST "+chatPath+"/imports", file)
	exports := "/v1/sandboxes/" + alice.ok("GET "+chatPath+"/sandbox", nil).Get("id") + "/exports"
	bob.refuse(404, "NotFound", "POST "+exports, fields{"path": "file"})
	_, second := only("artifact.write").create(exports, fields{"path": "file"})
	_, third := u.create(exports, fields{"path": "file"})
	alice.wantListed("", id, second, third)
}

func (u user) testRepeats() {
	keyed := u.with("Idempotency-Key", "upload")
	sender, body := keyed.form("a", "first")
	_, id := sender.create("/v1/artifacts", body)
	sender, body = keyed.form("a", "first")
	_, again := sender.create("/v1/artifacts", body)
	u.equal(again, id)
	keyed.refuse(422, "IdempotencyKeyReused", "POST /v1/artifacts", "other")

	u.Shell(u.t, chatPath, "head -c 3M /dev/urandom > file")
	ids := make(chan string)
	for range 4 {
		go func() {
			reply, _ := u.With("Idempotency-Key", "export").Try(u.t.Context(), "POST "+chatPath+"/exports", fields{"path": "file"})
			ids <- reply.Body.Get("artifact_id")
		}()
	}
	u.wantListed("", slices.Compact([]string{id, <-ids, <-ids, <-ids, <-ids})...)
	u.awaitObjects(2)
}

func (u user) testDamage() {
	content := strings.Repeat("x", 500_000)
	path, id := u.create("/v1/artifacts", content)
	object := u.awaitObjects(1)[0]
	if err := os.WriteFile(object, []byte("y"+content[1:]), 0o600); err != nil {
		u.t.Fatal(err)
	}
	if reply, err := u.Try(u.t.Context(), "GET "+path+"/content", nil); err == nil {
		u.t.Errorf("the connection was not cut, after %d bytes", len(reply.Body))
	}
	u.ok("PUT "+chatPath+"/files?path=file", "before")
	u.refuse(422, "ArtifactIntegrityError", "POST "+chatPath+"/imports", fields{"artifact_id": id, "path": "file"})
	u.Shell(u.t, chatPath, "ls -A; cat file").Has(u.t, "stdout", "file\nbefore")

	// A directory can be opened, and then fails the first read.
	for _, damage := range []func(string) error{os.Remove, func(path string) error { return os.Mkdir(path, 0o700) }} {
		if err := damage(object); err != nil {
			u.t.Fatal(err)
		}
		if problem := u.refuse(503, "ServiceUnavailable", "GET "+path+"/content", nil); strings.Contains(string(problem), u.objects) {
			u.t.Errorf("the caller saw the store's path: %s", problem)
		}
	}
}
