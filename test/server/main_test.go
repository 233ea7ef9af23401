//go:build linux

package server

import (
	"bytes"
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"maps"
	"mime/multipart"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/product"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, one of them for 35 s, so the number of cores is no guide.
	if err := flag.Set("test.parallel", "32"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

type object = map[string]any

// roomy keeps the node from refusing sandboxes on account of the machine's size.
const roomy = "limits: {memory_bytes: 512MiB, workspace_bytes: 256MiB}\n"

// serveDev starts a server that asks for no credential.
func serveDev(t *testing.T, install *product.Installation, settings string) *product.Server {
	t.Helper()
	server := install.Serve(t, roomy+settings)
	holdToDocument(t, server.Caller)
	return server
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newName() string { return "n" + strings.ToLower(rand.Text()[:12]) }

func newConversation() string { return "/v1/conversations/" + newName() }

// create starts a sandbox that ends with the test, and returns its path.
func create(t *testing.T, c *product.Caller, configuration string) string {
	t.Helper()
	box := c.Create(t, object{"configuration_id": configuration})
	t.Cleanup(func() {
		_, _ = c.Try(context.WithoutCancel(t.Context()), "DELETE "+box, nil) // Otherwise it ends with its server.
	})
	return box
}

// configure stores a class, a policy and a configuration with more lines of YAML, and returns their one name.
func configure(t *testing.T, c *product.Caller, class, policy, configuration string) string {
	t.Helper()
	name := newName()
	c.Expect(t, http.StatusOK, "POST /v1/apply", catalogFile(name, class, policy, configuration))
	return name
}

func catalogFile(name, class, policy, configuration string) string {
	return fmt.Sprintf("kind: Class\nname: %[1]s\n%[2]s\n---\nkind: Policy\nname: %[1]s\n%[3]s\n---\nkind: Configuration\nname: %[1]s\nclass: %[1]s\npolicy: %[1]s\n%[4]s\n",
		name, class, policy, configuration)
}

// refuse sends a request that must fail, and returns its error.
func refuse(t *testing.T, c *product.Caller, status int, code, request string, body any) product.Document {
	t.Helper()
	problem := product.Document(c.Expect(t, status, request, body).Get("error"))
	problem.Has(t, "code", code)
	return problem
}

func run(t *testing.T, c *product.Caller, box string, command object) product.Document {
	t.Helper()
	return c.Expect(t, http.StatusOK, "POST "+box+"/commands", command)
}

// begin returns the stream and the path of a command that has printed "begun", and goes on with a script.
func begin(t *testing.T, c *product.Caller, box, script string) (*product.Stream, string) {
	t.Helper()
	stream := c.Stream(t, "POST "+box+"/commands", object{"shell": "echo begun; " + script})
	id := stream.Until(t, "started").Data.Get("command_id")
	stream.Until(t, "stdout").Data.Has(t, "text", "begun\n")
	return stream, box + "/commands/" + id
}

// waitFor is a script that waits, for a while, for a test to write a file.
func waitFor(file string) string {
	return "for i in $(seq 600); do test -e " + file + " && break; sleep .05; done; "
}

// await returns the document at a path, once a place in it has a value.
func await(t *testing.T, c *product.Caller, path, place, value string) (last product.Document) {
	t.Helper()
	if !product.Eventually(func() bool {
		last = c.Do(t, "GET "+path, nil).Body
		return last.Get(place) == value
	}) {
		t.Fatalf("%s of %s never became %q: %s", place, path, value, last)
	}
	return last
}

func contains[T ~string](t *testing.T, text T, part string) {
	t.Helper()
	if !strings.Contains(string(text), part) {
		t.Errorf("%q is not in %.2000q", part, text)
	}
}

// form returns the Content-Type and the body of a form, of pairs of a file's name and its content.
func form(pairs ...string) (contentType, body string) {
	var text bytes.Buffer
	w := multipart.NewWriter(&text)
	for i := 0; i < len(pairs); i += 2 {
		part, _ := w.CreateFormFile("file", pairs[i]) // It is memory.
		_, _ = part.Write([]byte(pairs[i+1]))
	}
	_ = w.Close()
	return w.FormDataContentType(), text.String()
}

func postForm(t *testing.T, c *product.Caller, status int, path string, pairs ...string) product.Document {
	t.Helper()
	contentType, body := form(pairs...)
	return c.With("Content-Type", contentType).Expect(t, status, "POST "+path, body)
}

// wantFile fails the test unless a download has exactly these bytes.
func wantFile(t *testing.T, c *product.Caller, box, path, want string) {
	t.Helper()
	if got := string(c.Expect(t, http.StatusOK, "GET "+file(box, path), nil)); got != want {
		t.Errorf("%q holds %d bytes, %.200q; want %d, %.200q", path, len(got), got, len(want), want)
	}
}

func file(box, path string) string { return box + "/files?path=" + url.QueryEscape(path) }

func wantList(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// share runs subtests, one at a time, against one server.
func share(t *testing.T, c *product.Caller, tests map[string]func(*testing.T, *product.Caller)) {
	t.Helper()
	for _, name := range slices.Sorted(maps.Keys(tests)) {
		t.Run(name, func(t *testing.T) { tests[name](t, c) })
	}
}
