//go:build linux

package server

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/testimage"
)

func TestCommands(t *testing.T) {
	t.Parallel()
	c := serveDev(t, product.Install(t), "").Caller
	// It is begun first, and collected last.
	var (
		long    product.Reply
		longErr error
		waiting sync.WaitGroup
	)
	defer waiting.Wait()
	box := create(t, c, "default")
	waiting.Go(func() {
		long, longErr = c.Try(t.Context(), "POST "+box+"/commands", object{"command": []string{"sleep", "35"}, "timeout_seconds": 60})
	})
	share(t, c, map[string]func(*testing.T, *product.Caller){
		"results": testResults, "input": testInput, "environment": testEnvironment, "timeouts": testTimeouts, "no bash": testWithoutBash,
		"events": testEvents, "cancel": testCancel, "hanging up": testHangingUp, "destroy": testDestroy, "dev mode": testDevMode,
	})
	waiting.Wait()
	must(t, longErr)
	long.Body.Has(t, "exit_code", "0", "timeout_seconds", "60")
}

func testResults(t *testing.T, c *product.Caller) {
	box := create(t, c, "default")
	run(t, c, box, object{"command": []string{"ls", "-A"}}).Has(t, "stdout", "", "exit_code", "0", "killed_by", "null", "files_changed", "[]", "reset", "<missing>")
	run(t, c, box, object{"command": []string{"echo", "$HOME", "; id", ""}}).Has(t, "stdout", "$HOME ; id \n")
	run(t, c, box, object{"python": "print(6 * 7)"}).Has(t, "stdout", "42\n")
	c.Shell(t, box, `[[ -n $BASH_VERSION ]] && mkdir d && printf test > d/f; echo oops >&2; exit 3`).Has(t, "exit_code", "3", "stderr", "oops\n", "stdout_base64", "<missing>",
		"files_changed", `[{"path":"d/f","change":"CREATED","size_bytes":4,"sha256":"9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08"}]`)
	for _, directory := range []string{"d", "/workspace/d"} {
		run(t, c, box, object{"command": []string{"pwd"}, "working_directory": directory}).Has(t, "stdout", "/workspace/d\n")
	}
	c.Shell(t, box, `printf 'a\377\000b'; printf '\n\nx\r\n\ny' >&2`).Has(t, "stdout", "a\uFFFD\x00b", "stdout_base64", "Yf8AYg==", "stderr", "\n\nx\r\n\ny")
	c.Shell(t, box, "echo container not running >&2; exit 128").Has(t, "exit_code", "128", "killed_by", "null")

	program := run(t, c, box, object{"command": []string{"no-such-tool"}})
	program.Has(t, "exit_code", "127")
	contains(t, program.Get("stderr"), "no-such-tool")
	directory := refuse(t, c, http.StatusNotFound, "NotFound", "POST "+box+"/commands", object{"command": []string{"true"}, "working_directory": "nope"})
	contains(t, directory.Get("message"), `directory "nope"`)

	refuse(t, c, http.StatusForbidden, "Forbidden", "POST "+box+"/commands", object{"shell": "touch ran", "network": true}).Has(t, "details.field", "network")
	c.Expect(t, http.StatusNotFound, "GET "+file(box, "ran"), nil)
}

func testInput(t *testing.T, c *product.Caller) {
	box := create(t, c, "default")
	run(t, c, box, object{"shell": "cat"}).Has(t, "stdout", "")
	run(t, c, box, object{"shell": "cat", "stdin": "é\r\n"}).Has(t, "stdout", "é\r\n")
	run(t, c, box, object{"shell": "cat", "stdin_base64": "Yf8AYg=="}).Has(t, "stdout_base64", "Yf8AYg==")
	run(t, c, box, object{"shell": "true", "stdin": strings.Repeat("x", 512<<10)}).Has(t, "exit_code", "0")
	run(t, c, box, object{"shell": "wc -c", "stdin_base64": make([]byte, 50<<20)}).Has(t, "stdout", "52428800\n")
}

func testEnvironment(t *testing.T, c *product.Caller) {
	box := create(t, c, "default")
	run(t, c, box, object{"shell": `echo "$MINE $HOME $GLOVEBOX_SANDBOX_ID"`, "env": object{"MINE": "a $b", "HOME": "/root"}}).Has(t, "stdout", "a $b /workspace "+path.Base(box)+"\n")
	c.Shell(t, box, `echo "${MINE-unset}"`).Has(t, "stdout", "unset\n")
	for _, name := range []string{"DATABASE_URL", "AWS_SECRET_ACCESS_KEY", "OPENAI_API_KEY"} {
		problem := refuse(t, c, http.StatusUnprocessableEntity, "ToolValidationError", "POST "+box+"/commands", object{"shell": "true", "env": object{name: "hunter2"}})
		contains(t, problem.Get("message"), name)
	}
	if trail := string(c.Expect(t, http.StatusOK, "GET "+box+"/events", nil)); !strings.Contains(trail, `"MINE"`) || strings.Contains(trail, "a $b") {
		t.Errorf("the trail must have a variable's name, and not its value: %s", trail)
	}
	strict := create(t, c, configure(t, c, "", "environment: {allow_caller: false}", ""))
	refuse(t, c, http.StatusForbidden, "Forbidden", "POST "+strict+"/commands", object{"shell": "true", "env": object{"MINE": "x"}}).Has(t, "details.field", "env")
}

func testTimeouts(t *testing.T, c *product.Caller) {
	box := create(t, c, configure(t, c, "limits: {wall_clock_seconds: 20}", "", ""))
	run(t, c, box, object{"shell": "true", "timeout_seconds": int64(1) << 62}).Has(t, "timeout_seconds", "20", "exit_code", "0")
	run(t, c, box, object{"shell": "echo a; sleep 20; echo b", "timeout_seconds": 2}).Has(t,
		"timeout_seconds", "2", "killed_by", "TIMEOUT", "timed_out", "true", "exit_code", "null", "stdout", "a\n")
}

func testWithoutBash(t *testing.T, c *product.Caller) {
	c.Expect(t, http.StatusCreated, "POST /v1/images/imports?name=dash", dashImage(t))
	box := create(t, c, configure(t, c, "image: dash", "", ""))
	c.Shell(t, box, `echo "$0 ${BASH_VERSION-without bash}"`).Has(t, "stdout", "sh without bash\n")
	run(t, c, box, object{"python": "1"}).Has(t, "exit_code", "127")
}

// dashImage returns as much of the test image as it takes to run sh.
func dashImage(t *testing.T) io.Reader {
	t.Helper()
	whole, err := os.Open(testimage.Tarball(t))
	must(t, err)
	defer whole.Close()
	var image bytes.Buffer
	from, to := tar.NewReader(whole), tar.NewWriter(&image)
	for {
		header, err := from.Next()
		if errors.Is(err, io.EOF) {
			must(t, to.Close())
			return &image
		}
		must(t, err)
		if name := path.Base(header.Name); slices.Contains([]string{"bin", "lib", "lib64", "sh", "dash", "libc.so.6"}, name) || strings.HasPrefix(name, "ld-linux") {
			must(t, to.WriteHeader(header))
			_, err = io.CopyN(to, from, header.Size)
			must(t, err)
		}
	}
}

// output reads a stream to its result, which must be its last event.
func output(t *testing.T, stream *product.Stream) (text string, result product.Document) {
	t.Helper()
	for result == "" {
		event, err := stream.Next()
		must(t, err)
		switch event.Name {
		case "stdout", "stderr":
			text += event.Name + ":" + event.Data.Get("text")
		case "result", "error":
			result = event.Data
		}
	}
	if event, err := stream.Next(); !errors.Is(err, io.EOF) {
		t.Errorf("after the result came %+v, %v", event, err)
	}
	return text, result
}

func testEvents(t *testing.T, c *product.Caller) {
	box := create(t, c, "default")
	stream := c.Stream(t, "POST "+box+"/commands", object{"shell": `printf 'a\n\nevent: result\n\n'; ` + waitFor("go") + `printf '\377' >&2`})
	command := box + "/commands/" + stream.Until(t, "started").Data.Get("command_id")
	first := stream.Until(t, "stdout")
	for text := first.Data.Get("text"); text != "a\n\nevent: result\n\n"; text += first.Data.Get("text") {
		first = stream.Until(t, "stdout")
	}
	c.Expect(t, http.StatusOK, "GET "+command, nil).Has(t, "state", "running", "exit_code", "<missing>")
	// One that only watches may leave.
	must(t, c.Stream(t, "GET "+command+"/events", nil).Close())
	followers := []*product.Stream{
		c.Stream(t, "GET "+command+"/events?after="+first.ID, nil),
		// An EventSource keeps its first URL.
		c.With("Last-Event-ID", first.ID).Stream(t, "GET "+command+"/events?after=0", nil),
	}
	c.Expect(t, http.StatusOK, "PUT "+file(box, "go"), "")
	stream.Until(t, "stderr").Data.Has(t, "base64", "/w==")
	_, want := output(t, stream)
	want.Has(t, "exit_code", "0")
	for i, follower := range append(followers, c.Stream(t, "GET "+command+"/events?after="+first.ID, nil)) {
		if text, result := output(t, follower); text != "stderr:\uFFFD" || result != want {
			t.Errorf("follower %d got %q and %s, want %s", i, text, result, want)
		}
	}
	if text, _ := output(t, c.Stream(t, "GET "+command+"/events", nil)); !strings.HasPrefix(text, "stdout:a\n") {
		t.Errorf("from the start came %q", text)
	}
	if got := c.Expect(t, http.StatusOK, "GET "+command, nil); got != want+"\n" {
		t.Errorf("got %s, want %s", got, want)
	}
	wantList(t, c.Expect(t, http.StatusOK, "GET "+box+"/events", nil).Each("type"), "sandbox.created", "sandbox.started", "command.started", "file.written", "command.finished")
	refuse(t, c.With("Accept", "text/event-stream"), http.StatusNotFound, "NotFound", "GET "+box+"/commands/unknown/events", nil)
}

func testCancel(t *testing.T, c *product.Caller) {
	box := create(t, c, "default")
	stream, command := begin(t, c, box, "setsid sleep 987 & sleep 986")
	queued := c.Stream(t, "POST "+box+"/commands", object{"shell": "touch ran"})
	c.Expect(t, http.StatusOK, "POST "+box+"/commands/"+queued.Until(t, "started").Data.Get("command_id")+"/cancel", nil).Has(t, "killed_by", "CANCELLED")
	for range 2 {
		c.Expect(t, http.StatusOK, "POST "+command+"/cancel", nil).Has(t, "killed_by", "CANCELLED", "stdout", "begun\n", "timed_out", "false")
	}
	stream.Until(t, "result").Data.Has(t, "killed_by", "CANCELLED")
	c.Shell(t, box, "ls; cat /proc/[0-9]*/comm | grep -c sleep").Has(t, "stdout", "0\n")
}

func testHangingUp(t *testing.T, c *product.Caller) {
	box := create(t, c, "default")
	stream, command := begin(t, c, box, "sleep 300")
	must(t, stream.Close())
	await(t, c, command, "killed_by", "CANCELLED")

	hangUpOn(t, c, box, "sleep 300")
	await(t, c, box+"/events?type=command.finished", "items.1.details.killed_by", "CANCELLED")

	stream, command = begin(t, c.With("Idempotency-Key", newName()), box, waitFor("go")+"sleep .5; echo done")
	must(t, stream.Close())
	c.Expect(t, http.StatusOK, "PUT "+file(box, "go"), "")
	await(t, c, command, "state", "finished").Has(t, "exit_code", "0", "stdout", "begun\ndone\n")
}

// hangUpOn asks for a script's result as JSON, and leaves once it has begun. It returns the request's body.
func hangUpOn(t *testing.T, c *product.Caller, box, script string) string {
	t.Helper()
	body := fmt.Sprintf(`{"shell": %q}`, "touch began; "+script)
	connection := dial(t, c, "POST "+box+"/commands", len(body))
	_, err := io.WriteString(connection, body)
	must(t, err)
	await(t, c, box+"/entries?path=began", "items.0.path", "began")
	must(t, connection.Close())
	return body
}

func testDestroy(t *testing.T, c *product.Caller) {
	box := create(t, c, "default")
	stream, _ := begin(t, c, box, "sleep 300")
	for range 2 {
		c.Expect(t, http.StatusNoContent, "DELETE "+box, nil)
	}
	stream.Until(t, "result").Data.Has(t, "killed_by", "CANCELLED", "stdout", "begun\n")
	c.Expect(t, http.StatusOK, "GET "+box, nil).Has(t, "state", "ended", "end_reason", "destroyed")
	refuse(t, c, http.StatusGone, "SandboxGone", "POST "+box+"/commands", object{"shell": "true"}).Has(t, "details.end_reason", "destroyed")
	refuse(t, c, http.StatusGone, "SandboxGone", "PUT "+file(box, "f"), "x")
	if slices.Contains(c.Expect(t, http.StatusOK, "GET /v1/sandboxes", nil).Each("id"), path.Base(box)) {
		t.Error("it is still listed")
	}
}
