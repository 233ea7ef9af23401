//go:build linux

package server

import (
	"fmt"
	"net/http"
	"path"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/product"
)

func runCell(t *testing.T, c *product.Caller, box string, cell object) product.Document {
	t.Helper()
	return c.Expect(t, http.StatusOK, "POST "+box+"/cells", cell)
}

// rich defines a class whose objects have several forms, with no library.
const rich = `class Rich:
    def __repr__(self): return "rich"
    def _repr_png_(self): return b"\x89PNG\r\n\x1a\n"
    def _repr_html_(self): return "<b>rich</b>"
    def _repr_json_(self): return {"big": 2**63}
`

func testCells(t *testing.T, c *product.Caller) {
	box := create(t, c, "interactive")
	cell := func(code string) product.Document { return runCell(t, c, box, object{"code": code}) }
	first := cell("import os, sys, time\nx = 6\nprint('out')\n_ = os.write(2, b'\\xff')")
	first.Has(t, "stdout", "out\n", "stderr_base64", "/w==", "results", "[]", "error", "<missing>", "execution_count", "1",
		"context_id", "default", "killed_by", "null", "state_lost", "false", "state_fresh", "false", "trust", "EXTERNAL_UNTRUSTED")
	c.Expect(t, http.StatusOK, "GET "+box+"/cells/"+first.Get("cell_id"), nil).Has(t, "stdout", "out\n", "state", "finished")
	cell(rich+"Rich()").Has(t, "results.0.main", "true", "results.0.text", "rich", "results.0.png", "iVBORw0KGgo=", "results.0.html", "<b>rich</b>",
		"results.0.json.big", "9223372036854775808")

	failed := cell("x += 1\nx / 0")
	failed.Has(t, "error.name", "ZeroDivisionError", "killed_by", "null", "execution_count", "3")
	contains(t, failed.Get("error.traceback"), "x / 0")
	runCell(t, c, box, object{"code": "time.sleep(300)", "timeout_seconds": 1}).Has(t, "killed_by", "TIMEOUT", "state_lost", "false")
	runCell(t, c, box, object{"code": "os.environ['UNIT'] * x", "env": object{"UNIT": "-"}}).Has(t, "results.0.text", "'-------'")

	long := runCell(t, c, box, object{"code": "print('y' * 5000)", "inline_bytes": 1024})
	long.Has(t, "stdout_truncated", "true", "stdout_artifact.size_bytes", "5001")
	if whole := c.Expect(t, http.StatusOK, "GET /v1/artifacts/"+long.Get("stdout_artifact.artifact_id")+"/content", nil); len(whole) != 5001 || len(long.Get("stdout")) > 1024 {
		t.Errorf("the artifact has %d bytes, and the excerpt %d", len(whole), len(long.Get("stdout")))
	}

	if died := cell("os._exit(3)"); died.Get("state_lost") != "true" || !strings.Contains(died.Get("error.value"), "3") {
		t.Errorf("the interpreter's death is %s", died)
	}
	cell("x").Has(t, "error.name", "NameError", "state_fresh", "true", "execution_count", "1")
	wantEvents(t, c, box, "cell.", map[string]int{"started": 8, "finished": 8})
	wantEvents(t, c, box, "command.", map[string]int{})
}

func testCellEvents(t *testing.T, c *product.Caller) {
	box := create(t, c, "interactive")
	stream := c.Stream(t, "POST "+box+"/cells", object{"code": "import time\nx = 6\nprint('begun', flush=True)\ndisplay(x)\ntime.sleep(300)"})
	id := stream.Until(t, "started").Data.Get("cell_id")
	cell := box + "/cells/" + id
	readUntil(t, stream, "begun\n")
	shown := stream.Until(t, "display")
	shown.Data.Has(t, "text", "6", "main", "false")

	// A command runs beside the cell, and neither is reached, or cancelled, as the other.
	beside, command := begin(t, c, box, waitFor("go"))
	for _, wrong := range []string{box + "/commands/" + id, box + "/cells/" + path.Base(command), box + "/cells/other"} {
		for _, request := range []string{"GET " + wrong, "GET " + wrong + "/events", "POST " + wrong + "/cancel"} {
			refuse(t, c, http.StatusNotFound, "NotFound", request, nil)
		}
	}
	c.Expect(t, http.StatusOK, "PUT "+file(box, "go"), "")
	beside.Until(t, "result").Data.Has(t, "exit_code", "0")
	c.Expect(t, http.StatusOK, "GET "+cell, nil).Has(t, "state", "running", "cell_id", id)

	resumed := c.Stream(t, "GET "+cell+"/events?after="+shown.ID, nil)
	resumed.Until(t, "started")
	cancelled := c.Expect(t, http.StatusOK, "POST "+cell+"/cancel", nil)
	next, err := resumed.Next()
	must(t, err)
	for _, result := range []product.Document{cancelled, next.Data, stream.Until(t, "result").Data} {
		result.Has(t, "killed_by", "CANCELLED", "stdout", "begun\n", "results.0.text", "6", "state_lost", "false")
	}

	// Hanging up interrupts too, or the next cell would wait.
	abandoned := c.Stream(t, "POST "+box+"/cells", object{"code": "x *= 7\nprint('begun', flush=True)\ntime.sleep(300)"})
	readUntil(t, abandoned, "begun")
	must(t, abandoned.Close())
	runCell(t, c, box, object{"code": "x"}).Has(t, "results.0.text", "42")
}

func testContexts(t *testing.T, c *product.Caller) {
	chat := newConversation()
	id := c.Expect(t, http.StatusCreated, "POST "+chat+"/contexts", object{"working_directory": "/tmp", "configuration_id": "interactive"}).Get("context_id")
	own := chat + "/contexts/" + id
	runCell(t, c, chat, object{"context_id": id, "code": "import os\nx = os.getcwd()\nx"}).Has(t, "results.0.text", "'/tmp'", "context_id", id)
	runCell(t, c, chat, object{"code": "x"}).Has(t, "error.name", "NameError")
	c.Expect(t, http.StatusOK, "GET "+chat+"/contexts", nil).Has(t,
		"items.0.context_id", id, "items.0.working_directory", "/tmp", "items.0.execution_count", "1", "items.1.context_id", "default")
	wantList(t, c.Expect(t, http.StatusOK, "GET "+chat+"/processes", nil).Each("kind"), "interpreter", "interpreter")

	c.Expect(t, http.StatusOK, "POST "+own+"/restart", nil)
	c.Expect(t, http.StatusOK, "GET "+chat+"/contexts", nil).Has(t, "items.0.process_id", "null")
	runCell(t, c, chat, object{"context_id": id, "code": "x"}).Has(t, "error.name", "NameError", "execution_count", "1")
	c.Expect(t, http.StatusNoContent, "DELETE "+own, nil)
	refuse(t, c, http.StatusNotFound, "NotFound", "POST "+chat+"/cells", object{"context_id": id, "code": "1"})
	refuse(t, c, http.StatusNotFound, "NotFound", "POST "+own+"/restart", nil)
	wantEvents(t, c, chat, "context.", map[string]int{"created": 1, "restarted": 1, "deleted": 1})
	c.Expect(t, http.StatusNoContent, "DELETE "+chat, nil)
}

func testBackgroundTools(t *testing.T, c *product.Caller) {
	chat := newConversation()
	request := func(tool string) string {
		return "POST " + chat + "/tools/sandbox." + tool + "?configuration_id=interactive&inline_bytes=1024"
	}
	call := func(tool string, arguments object) product.Document {
		t.Helper()
		return c.Expect(t, http.StatusOK, request(tool), arguments)
	}
	call("list_processes", nil).Has(t, "processes", "[]")
	call("stop_process", object{"all": true}).Has(t, "stopped", "[]")
	contains(t, refuse(t, c, http.StatusNotFound, "NotFound", request("read_process"), object{"process_id": "p"}).Get("message"), "sandbox.list_processes")
	refuse(t, c, http.StatusNotFound, "NotFound", "GET "+chat+"/sandbox", nil)
	for tool, bodies := range map[string]map[string]string{
		"run_cell":      {`{}`: "code", `{"code": "1", "timeout_seconds": 0}`: "timeout_seconds"},
		"start_process": {`{"command": ["npm run dev"]}`: "command", `{"shell": "ls"}`: "shell", `{"command": ["ls"], "wait_seconds": 61}`: "wait_seconds"},
		"read_process":  {`{}`: "process_id", `{"process_id": "p", "offset": -1}`: "offset"},
		"write_process": {`{"process_id": "p"}`: "text"},
		"stop_process":  {`{}`: "process_id", `{"process_id": "p", "all": true}`: "process_id"},
	} {
		for body, field := range bodies {
			wantField(t, c, request(tool), body, field, http.StatusUnprocessableEntity)
		}
	}

	// The limit falls inside a character, every time.
	text := strings.Repeat("表", 1000)
	part := call("start_process", object{"command": []string{"printf", text}, "wait_seconds": 60})
	part.Has(t, "exit_code", "0", "next_offset", "1023", "output_bytes", "3000", "trust", "EXTERNAL_UNTRUSTED")
	got := part.Get("stdout")
	for range 2 {
		part = c.Expect(t, http.StatusOK, request("read_process"), fmt.Sprintf(`{"process_id": %q, "offset": %s}`, part.Get("process_id"), part.Get("next_offset")))
		got += part.Get("stdout")
	}
	if got != text {
		t.Errorf("in parts, the output is %q", got)
	}

	shown := call("run_cell", object{"restart": true, "code": rich + "for _ in range(10): display(Rich())\ndisplay('t' * 2000)\nraise ValueError('e' * 2000)"})
	shown.Has(t, "images.7.media_type", "image/png", "images.8", "<missing>", "images_omitted", "2", "text_artifact.size_bytes", "2002", "trust", "EXTERNAL_UNTRUSTED")
	if len(shown.Get("text")) > 1024 || len(shown.Get("error")) > 1024 || shown.Get("error_artifact.artifact_id") == "<missing>" {
		t.Errorf("past the inline limit, the result is %s", shown)
	}
	c.Expect(t, http.StatusOK, "GET /v1/artifacts/"+shown.Get("images.0.artifact_id"), nil).Has(t, "trust", "EXTERNAL_UNTRUSTED", "origin", "TOOL_OUTPUT")

	for range 6 {
		call("start_process", object{"command": []string{"true", strings.Repeat("x", 1000)}, "wait_seconds": 60})
	}
	call("list_processes", nil).Has(t, "truncated", "true", "processes.0.state", "running", "processes.1.state", "finished", "processes.4", "<missing>")
	c.Expect(t, http.StatusNoContent, "DELETE "+chat+"/sandbox", nil)
	call("list_processes", nil).Has(t, "processes", "[]")
	call("run_cell", object{"restart": true, "code": ""}).Has(t, "reset", "workspace", "text", "")
	c.Expect(t, http.StatusNoContent, "DELETE "+chat, nil)
}
