//go:build linux

package server

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"path"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/test/rig/product"
)

func TestInteractive(t *testing.T) {
	t.Parallel()
	c := serveDev(t, product.Install(t), "").Caller
	// The events of a process that fails to end would otherwise never do so.
	c.HTTP.Timeout = 90 * time.Second
	share(t, c, map[string]func(*testing.T, *product.Caller){
		"a web server": testWebServer, "input and output": testProcessStreams, "long output": testLongProcessOutput, "endings": testProcessEndings,
		"a terminal": testTerminal, "repeats": testRepeatedInput, "bad values": testBadProcesses, "the default policy": testNoBackground,
		"idleness": testIdleWithProcess, "the bridge runs alone": testBridgeRunsAlone,
		"cells": testCells, "cells as events": testCellEvents, "contexts": testContexts, "tools": testBackgroundTools,
	})
}

// start returns the path of a new process.
func start(t *testing.T, c *product.Caller, box string, request object) string {
	t.Helper()
	reply := c.Do(t, "POST "+box+"/processes", request)
	if reply.Status != http.StatusCreated {
		t.Fatalf("starting %v: %d %s", request, reply.Status, reply.Body)
	}
	return reply.Header.Get("Location")
}

func finished(t *testing.T, c *product.Caller, process string) product.Document {
	t.Helper()
	state := c.Expect(t, http.StatusOK, "GET "+process+"?wait_seconds=60", nil)
	state.Has(t, "state", "finished")
	return state
}

// readUntil returns a stream's stdout, up to the event that completes a text.
func readUntil(t *testing.T, stream *product.Stream, text string) (output string) {
	t.Helper()
	for !strings.Contains(output, text) {
		event, err := stream.Next()
		if err != nil {
			t.Fatalf("%q never came, after %.2000q: %v", text, output, err)
		} else if event.Name == "stdout" {
			output += event.Data.Get("text")
		}
	}
	return output
}

// wantEvents waits for the types of a sandbox's events that begin with a prefix, which needn't come in order.
func wantEvents(t *testing.T, c *product.Caller, box, prefix string, want map[string]int) {
	t.Helper()
	var got map[string]int
	if !product.Eventually(func() bool {
		got = map[string]int{}
		for _, name := range c.Expect(t, http.StatusOK, "GET "+box+"/events?limit=1000", nil).Each("type") {
			if verb, ok := strings.CutPrefix(name, prefix); ok {
				got[verb]++
			}
		}
		return fmt.Sprint(got) == fmt.Sprint(want)
	}) {
		t.Errorf("the events of %s* are %v, want %v", prefix, got, want)
	}
}

func testWebServer(t *testing.T, c *product.Caller) {
	const secret, fetch = "not for showing", `from urllib.request import urlopen; print(urlopen("http://localhost:8000/page").read().decode())`
	chat := newConversation()
	server := start(t, c, chat, object{
		"configuration_id": "interactive", "tag": "web", "env": object{"PAGE": secret},
		"shell": `printf %s "$PAGE" > page; exec python3 -u -m http.server --bind 127.0.0.1 8000`,
	})
	box, stream := path.Dir(path.Dir(server)), c.Stream(t, "GET "+server+"/events", nil)
	readUntil(t, stream, "Serving HTTP")
	must(t, stream.Close())
	c.HTTP.CloseIdleConnections()
	run(t, c, chat, object{"python": fetch}).Has(t, "stdout", secret+"\n")

	list := c.Expect(t, http.StatusOK, "GET "+chat+"/processes", nil)
	list.Has(t, "items.0.tag", "web", "items.0.state", "running", "items.0.exit_code", "null", "items.0.working_directory", "/workspace", "items.1", "<missing>")
	trail := c.Expect(t, http.StatusOK, "GET "+box+"/events?type=process.started", nil)
	trail.Has(t, "items.0.details.process_id", path.Base(server), "items.0.details.env", `["PAGE"]`)
	if shown := list + trail + c.Expect(t, http.StatusOK, "GET "+server+"/output", nil); strings.Contains(string(shown), secret) {
		t.Errorf("a variable's value is in %s", shown)
	}

	stream = c.Stream(t, "GET "+server+"/events", nil)
	contains(t, stream.Until(t, "stderr").Data.Get("text"), "GET /page")
	c.Expect(t, http.StatusNoContent, "DELETE "+box, nil)
	for event := (product.Event{}); event.Name != "error" && event.Data.Get("killed_by") != "CANCELLED"; {
		var err error
		event, err = stream.Next()
		must(t, err)
	}
	refuse(t, c, http.StatusGone, "SandboxGone", "GET "+server, nil)
	contains(t, run(t, c, chat, object{"python": fetch}).Get("stderr"), "URLError")
	c.Expect(t, http.StatusOK, "GET "+chat+"/processes", nil).Has(t, "items", "[]")
	c.Expect(t, http.StatusNoContent, "DELETE "+chat, nil)
}

func testProcessStreams(t *testing.T, c *product.Caller) {
	box := create(t, c, "interactive")
	process := start(t, c, box, object{"shell": "cat; pwd >&2; exit 3", "stdin": true, "working_directory": "/tmp"})
	c.Expect(t, http.StatusOK, "POST "+process+"/input", object{"text": "é\n"}).Has(t, "size_bytes", "3")
	c.Expect(t, http.StatusOK, "GET "+process+"/output?wait_seconds=60", nil).Has(t,
		"chunks", `[{"stream":"stdout","text":"é\n"}]`, "next_offset", "3", "complete", "false", "skipped_bytes", "0")
	c.Expect(t, http.StatusOK, "GET "+process+"?wait_seconds=1", nil).Has(t, "state", "running", "output_bytes", "3", "ended_at", "null")
	c.Expect(t, http.StatusOK, "POST "+process+"/input", object{"base64": []byte("\xff\x00")})
	c.Expect(t, http.StatusOK, "GET "+process+"/output?offset=3&wait_seconds=60", nil).Has(t, "chunks.0.base64", "/wA=")
	c.Expect(t, http.StatusOK, "POST "+process+"/input", object{"close": true})
	finished(t, c, process).Has(t, "exit_code", "3", "killed_by", "null", "lingering", "false")
	c.Expect(t, http.StatusOK, "GET "+process+"/output?max_bytes=1", nil).Has(t, "chunks.0.base64", "ww==", "next_offset", "1", "complete", "false")
	c.Expect(t, http.StatusOK, "GET "+process+"/output?offset=5", nil).Has(t, "chunks", `[{"stream":"stderr","text":"/tmp\n"}]`, "complete", "true")
	refuse(t, c, http.StatusConflict, "Conflict", "POST "+process+"/input", object{"text": "late"})

	resumed := c.With("Last-Event-ID", "3").Stream(t, "GET "+process+"/events", nil)
	var events []string
	for event := (product.Event{}); event.Name != "result"; {
		var err error
		event, err = resumed.Next()
		must(t, err)
		events = append(events, event.Name+" "+event.ID+" "+event.Data.Get("base64"))
	}
	wantList(t, events, "started  <missing>", "stdout 5 /wA=", "stderr 10 <missing>", "result  <missing>")
}

func testLongProcessOutput(t *testing.T, c *product.Caller) {
	const lines, kept = 500_000, 1 << 20
	var whole strings.Builder
	for i := 1; i <= lines; i++ {
		fmt.Fprintln(&whole, i)
	}
	box, seq := create(t, c, "interactive"), []string{"seq", strconv.Itoa(lines)}
	followed := start(t, c, box, object{"command": seq, "followed": true})
	// Left alone for this long, it would have finished, and dropped its start.
	c.Expect(t, http.StatusOK, "GET "+followed+"?wait_seconds=1", nil).Has(t, "state", "running")
	if got := readUntil(t, c.Stream(t, "GET "+followed+"/events", nil), "\n500000\n"); got != whole.String() {
		t.Errorf("a follower got %d bytes of %d", len(got), whole.Len())
	}

	unread := start(t, c, box, object{"command": seq})
	finished(t, c, unread).Has(t, "exit_code", "0", "output_bytes", strconv.Itoa(whole.Len()))
	stream := c.Stream(t, "GET "+unread+"/events?after=10", nil)
	gap := stream.Until(t, "skipped")
	from, err := strconv.Atoi(gap.ID)
	must(t, err)
	gap.Data.Has(t, "bytes", strconv.Itoa(from-10))
	if got := readUntil(t, stream, "\n500000\n"); got != whole.String()[from:] || len(got) > kept {
		t.Errorf("after the offset %d came %d bytes, beginning %.20q", from, len(got), got)
	}
	c.Expect(t, http.StatusOK, "GET "+unread+"/output", nil).Has(t, "skipped_bytes", gap.ID, "complete", "true")
}

func testProcessEndings(t *testing.T, c *product.Caller) {
	box := create(t, c, "interactive")
	timed := start(t, c, box, object{"shell": "sleep 300", "timeout_seconds": 1})
	finished(t, c, start(t, c, box, object{"command": []string{"no-such-program"}})).Has(t, "exit_code", "127")

	polite := start(t, c, box, object{"shell": "trap 'exit 7' TERM; echo ready; while :; do sleep .05; done"})
	c.Expect(t, http.StatusOK, "GET "+polite+"/output?wait_seconds=60", nil)
	c.Expect(t, http.StatusOK, "POST "+polite+"/signal", object{"signal": "SIGTERM"})
	finished(t, c, polite).Has(t, "exit_code", "7")

	parent := start(t, c, box, object{"shell": "setsid sh -c 'echo $$ > pid; exec sleep 300' & " + waitFor("pid")})
	finished(t, c, parent).Has(t, "exit_code", "0", "lingering", "true")
	const childIsAlive = "test -e /proc/$(cat pid)/cwd"
	c.Shell(t, box, childIsAlive).Has(t, "exit_code", "0")
	for range 2 {
		c.Expect(t, http.StatusNoContent, "DELETE "+parent, nil)
	}
	c.Shell(t, box, childIsAlive).Has(t, "exit_code", "1")
	finished(t, c, parent).Has(t, "lingering", "false")

	killed := start(t, c, box, object{"shell": "sleep 300"})
	c.Expect(t, http.StatusOK, "POST "+killed+"/signal", object{"signal": "SIGKILL"}).Has(t, "killed_by", "CANCELLED", "exit_code", "null")
	finished(t, c, timed).Has(t, "killed_by", "TIMEOUT")
	wantEvents(t, c, box, "process.", map[string]int{"started": 5, "signalled": 4, "finished": 5})
}

func testTerminal(t *testing.T, c *product.Caller) {
	shell := start(t, c, create(t, c, "interactive"), object{"terminal": object{"columns": 100, "rows": 30}})
	screen := c.Stream(t, "GET "+shell+"/events", nil)
	press := func(keys string) { c.Expect(t, http.StatusOK, "POST "+shell+"/input", object{"text": keys}) }
	// At each prompt, readline writes back the size that it has just read, which could undo a resize.
	press("sh -c 'stty size; read line; stty size; exec sleep 300'\r")
	readUntil(t, screen, "30 100\r\n")
	c.Expect(t, http.StatusOK, "POST "+shell+"/resize", object{"columns": 50, "rows": 12}).Has(t, "terminal", `{"columns":50,"rows":12}`)
	press("\r")
	readUntil(t, screen, "12 50\r\n")
	press("\x03")
	refuse(t, c, http.StatusConflict, "Conflict", "POST "+shell+"/input", object{"close": true})
	press("exit $?\r")
	screen.Until(t, "result").Data.Has(t, "exit_code", "130")
}

func testRepeatedInput(t *testing.T, c *product.Caller) {
	box := create(t, c, "interactive")
	process := box + "/processes/" + agreed(t, race(t, keyed(c), "POST "+box+"/processes", object{"command": []string{"cat"}, "stdin": true}), http.StatusCreated, "process_id")
	c.Expect(t, http.StatusOK, "GET "+box+"/processes", nil).Has(t, "items.1", "<missing>")
	typing := keyed(c)
	refuse(t, typing, http.StatusNotFound, "NotFound", "POST "+box+"/processes/other/input", object{"text": "x"})
	for _, reply := range race(t, typing, "POST "+process+"/input", object{"text": "x"}) {
		if reply.Status != http.StatusOK && reply.Status != http.StatusConflict {
			t.Errorf("a racing repeat got %d: %s", reply.Status, reply.Body)
		}
	}
	typing.Expect(t, http.StatusOK, "POST "+process+"/input", object{"text": "x"})
	c.Expect(t, http.StatusOK, "POST "+process+"/input", object{"close": true})
	finished(t, c, process).Has(t, "output_bytes", "1")

	const count = `n = globals().get("n", 0) + 1; n`
	counting, restarting := keyed(c), keyed(c)
	first := runCell(t, counting, box, object{"code": count})
	counting.Stream(t, "POST "+box+"/cells", object{"code": count}).Until(t, "result").Data.Has(t, "cell_id", first.Get("cell_id"), "results.0.text", "1")
	for _, want := range []string{"1", "2"} {
		restarting.Expect(t, http.StatusOK, "POST "+box+"/contexts/default/restart", nil)
		runCell(t, c, box, object{"code": count}).Has(t, "results.0.text", want)
	}
	// The node has nothing now, so these events are made of the stored reply.
	c.Expect(t, http.StatusNoContent, "DELETE "+box, nil)
	counting.Stream(t, "POST "+box+"/cells", object{"code": count}).Until(t, "display").Data.Has(t, "text", "1")
}

func testBadProcesses(t *testing.T, c *product.Caller) {
	box := create(t, c, "interactive")
	process := start(t, c, box, object{"shell": "sleep 300"})
	for request, bodies := range map[string]map[string]string{
		"POST " + box + "/processes": {
			`{}`:                                           "command",
			`{"command": "ls -l"}`:                         "command",
			`{"command": ["true"], "python": ""}`:          "python",
			`{"shell": "cat", "stdin": "text"}`:            "stdin",
			`{"shell": "true", "tag": "a\nb"}`:             "tag",
			`{"shell": "true", "env": {"A=B": ""}}`:        "env",
			`{"terminal": true}`:                           "terminal",
			`{"terminal": {"columns": 80}}`:                "terminal",
			`{"shell": "true", "timeout_seconds": 0}`:      "timeout_seconds",
			`{"shell": "true", "working_directory": ".."}`: "working_directory",
		},
		"POST " + process + "/input":  {`{}`: "text", `{"text": "", "base64": ""}`: "text", `{"base64": "!"}`: "base64"},
		"POST " + process + "/signal": {`{}`: "signal", `{"signal": "TERM"}`: "signal", `{"signal": 9}`: "signal"},
		"POST " + process + "/resize": {`{"columns": 10001, "rows": 1}`: "terminal"},
		"POST " + box + "/cells": {
			`{}`: "code", `{"code": "1", "context_id": "a b"}`: "context_id", `{"code": "1", "inline_bytes": 5}`: "inline_bytes",
			`{"code": "` + strings.Repeat("#", 4<<20+1) + `"}`: "code",
		},
		"POST " + box + "/contexts": {`{"context_id": "/"}`: "context_id", `{"working_directory": "../x"}`: "working_directory"},
	} {
		for body, field := range bodies {
			wantField(t, c, request, body, field, http.StatusUnprocessableEntity)
		}
	}
	for _, query := range []string{"?wait_seconds=61", "/output?offset=-1", "/output?max_bytes=0", "/events?after=-1", "/output?offset=1", "/events?after=1"} {
		c.Expect(t, http.StatusUnprocessableEntity, "GET "+process+query, nil)
	}
	c.Expect(t, http.StatusUnprocessableEntity, "POST "+process+"/input", object{"base64": base64.StdEncoding.EncodeToString(make([]byte, 16<<20+1))})
	refuse(t, c, http.StatusConflict, "Conflict", "POST "+process+"/input", object{"text": "it has no stdin"})
	refuse(t, c, http.StatusConflict, "Conflict", "POST "+process+"/resize", object{"columns": 80, "rows": 24})
	refuse(t, c, http.StatusNotFound, "NotFound", "GET "+box+"/processes/other/events", nil)
	refuse(t, c, http.StatusForbidden, "Forbidden", "POST "+box+"/processes", object{"shell": "true", "network": true})
	finished(t, c, start(t, c, box, object{"shell": "sleep .2", "timeout_seconds": 1 << 62})).Has(t, "exit_code", "0")
}

// backgroundCalls holds a body for each tool that only some policies have.
var backgroundCalls = map[string]object{
	"sandbox.run_cell": {"code": "1"}, "sandbox.start_process": {"command": []string{"true"}}, "sandbox.read_process": {"process_id": "p"},
	"sandbox.write_process": {"process_id": "p", "text": "x"}, "sandbox.list_processes": {}, "sandbox.stop_process": {"all": true},
}

func testNoBackground(t *testing.T, c *product.Caller) {
	chat := newConversation()
	for _, box := range []string{create(t, c, "default"), chat} {
		attempt := func(route string, body object) {
			t.Helper()
			contains(t, refuse(t, c, http.StatusForbidden, "Forbidden", "POST "+box+route, body).Get("message"), "process.background")
		}
		attempt("/processes", object{"shell": "true"})
		attempt("/processes", object{"terminal": object{"columns": 80, "rows": 24}})
		attempt("/cells", object{"code": "1"})
		attempt("/contexts", nil)
		for tool, arguments := range backgroundCalls {
			attempt("/tools/"+tool, arguments)
		}
	}
	refuse(t, c, http.StatusNotFound, "NotFound", "GET "+chat+"/sandbox", nil)
	listed := c.Expect(t, http.StatusOK, "GET /v1/tools", nil)
	for tool := range backgroundCalls {
		if strings.Contains(string(listed), tool) {
			t.Errorf("under the default policy, a model is told of %s", tool)
		}
	}
}

func testIdleWithProcess(t *testing.T, c *product.Caller) {
	name := configure(t, c, "", "process: {background: true}", "")
	box := create(t, c, name)
	runCell(t, c, box, object{"code": "1"})
	stream := c.Stream(t, "GET "+start(t, c, box, object{"shell": "while :; do echo busy; sleep .1; done"})+"/events", nil)
	stream.Until(t, "stdout")
	edit(t, c, name, object{"idle_timeout": "1s"})
	await(t, c, box, "end_reason", "idle")
}

func testBridgeRunsAlone(t *testing.T, c *product.Caller) {
	box, bridged := create(t, c, "interactive"), object{"bridge": object{}, "shell": "touch ran"}
	wantRefusal := func(processID string) {
		t.Helper()
		refuse(t, c, http.StatusConflict, "Conflict", "POST "+box+"/commands", bridged).Has(t, "details.process_id", processID)
	}
	for _, script := range []string{"sleep 300", "sleep 300 &"} {
		process := start(t, c, box, object{"shell": script})
		if strings.HasSuffix(script, "&") {
			finished(t, c, process)
		}
		wantRefusal(path.Base(process))
		c.Expect(t, http.StatusNoContent, "DELETE "+process, nil)
	}
	wantRefusal(c.Expect(t, http.StatusCreated, "POST "+box+"/contexts", object{"context_id": "default"}).Get("process_id"))
	c.Expect(t, http.StatusOK, "POST "+box+"/contexts/default/restart", nil)
	c.Shell(t, box, "ls").Has(t, "stdout", "")

	calls := attempt
	for tool := range backgroundCalls {
		calls += fmt.Sprintf("attempt(%q)\n", tool)
	}
	s := startScript(t, c, box, object{"bridge": bridgeWith(0), "python": calls + `attempt("look")`})
	call := s.next(t, "call")
	for route, body := range map[string]object{"/processes": {"shell": "true"}, "/cells": {"code": "1"}, "/contexts": nil} {
		refuse(t, c, http.StatusConflict, "Conflict", "POST "+box+route, body)
	}
	c.Expect(t, http.StatusNoContent, "PUT "+s.path+"/calls/"+call.Get("call_id"), object{"result": "seen"})
	s.next(t, "result").Has(t, "stdout", strings.Repeat("Forbidden\n", len(backgroundCalls))+"seen\n")
	runCell(t, c, box, object{"code": "1"}).Has(t, "results.0.text", "1")
}
