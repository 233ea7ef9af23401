//go:build linux

package server

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/glovebox-sh/glovebox/test/rig/product"
)

func TestTools(t *testing.T) {
	t.Parallel()
	share(t, serveDev(t, product.Install(t), "").Caller, map[string]func(*testing.T, *product.Caller){
		"descriptions": testToolDescriptions, "teaching": testTeaching, "trust": testTrust, "files": testFileTools,
		"excerpts": testExcerpts, "inline limits": testInlineLimits, "text without a sandbox": testTextExport,
	})
}

func callTool(t *testing.T, c *product.Caller, box, name string, arguments any) product.Document {
	t.Helper()
	return c.Expect(t, http.StatusOK, "POST "+box+"/tools/"+name, arguments)
}

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func testToolDescriptions(t *testing.T, c *product.Caller) {
	tools := c.Expect(t, http.StatusOK, "GET /v1/tools", nil)
	wantList(t, tools.Each("name"), "sandbox.run_command", "workspace.read_text", "workspace.list_files", "workspace.write_text", "artifact.export", "artifact.read")
	wantList(t, tools.Each("scope"), "sandbox.execute", "workspace.read", "workspace.read", "workspace.write", "artifact.write", "artifact.read")
	wantList(t, tools.Each("read_only"), "false", "true", "true", "false", "false", "true")
	tools.Has(t, "items.0.risk", "high", "items.0.idempotent", "false", "items.0.parallel", "false", "items.0.input_schema.properties.env", "<missing>")
	for _, told := range []string{"no network", "connection failure", "discarded", "artifact.export", "excerpted"} {
		contains(t, tools.Get("items.0.description"), told)
	}
	contains(t, c.Expect(t, http.StatusOK, "GET /v1/tools?configuration_id=assistant", nil).Get("items.0.description"), "kept for as long as the conversation")

	// Each schema stands alone, and holds for a real call.
	box := newConversation()
	id := callTool(t, c, box, "artifact.export", object{"text": "x"}).Get("artifact_id")
	for i, arguments := range []string{
		`{"command": ["sh", "-c", "echo x > f; sleep 5"], "timeout_seconds": 1.0}`, `{"path": "f"}`, `{}`, `{"path": "g", "text": ""}`, `{"path": "g"}`, `{"artifact_id": "` + id + `"}`,
	} {
		tool := product.Document(tools.Get(fmt.Sprint("items.", i)))
		for schema, value := range map[string]string{"input_schema": arguments, "output_schema": string(callTool(t, c, box, tool.Get("name"), arguments))} {
			parse := func(text string) any {
				parsed, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
				must(t, err)
				return parsed
			}
			compiler := jsonschema.NewCompiler()
			must(t, compiler.AddResource("urn:tool", parse(tool.Get(schema))))
			must(t, compiler.MustCompile("urn:tool").Validate(parse(value)))
		}
	}
}

func testTeaching(t *testing.T, c *product.Caller) {
	box := newConversation()
	for _, wrong := range []struct{ tool, arguments, field, lesson string }{
		{"sandbox.run_command", `{"command": "ls -l"}`, "command", `["bash", "-c", "ls | wc -l"]`},
		{"sandbox_run_command", `{}`, "command", `["python3", "script.py"]`},
		{"sandbox.run_command", `{"command": ["ls -l"]}`, "command", `["bash", "-c", "ls | wc -l"]`},
		{"sandbox.run_command", `{"command": ["cd", "x"]}`, "command", "working_directory"},
		{"sandbox.run_command", `"ls"`, "body", `{"command": ["python3", "script.py"]}`},
		{"sandbox.run_command", `{"shell": "ls"}`, "shell", `["bash", "-c"`},
		{"sandbox.run_command", `{"command": ["env"], "env": {}}`, "env", `["env", "NAME=value"`},
		// Each of these has every later fault too.
		{"sandbox.run_command", `{"timeout_seconds": "x", "working_directory": "..", "command": "./x"}`, "command", "array of strings"},
		{"sandbox.run_command", `{"timeout_seconds": "x", "working_directory": "..", "command": ["./x.sh", "\u0000"]}`, "command", "NUL"},
		{"sandbox.run_command", `{"timeout_seconds": 0, "working_directory": "..", "command": ["./x.sh", "` + strings.Repeat("a", 64<<10) + `"]}`, "command", "64KiB"},
		{"sandbox.run_command", `{"timeout_seconds": "x", "working_directory": "..", "command": ["./x.sh"]}`, "command", `["bash", "./x.sh"]`},
		{"sandbox.run_command", `{"timeout_seconds": 1.5, "working_directory": "..", "command": ["ls"]}`, "working_directory", "simplest form"},
		{"sandbox.run_command", `{"timeout_seconds": 1.5, "command": ["ls"]}`, "timeout_seconds", "positive whole number"},
		{"sandbox.run_command", `{"timeout_seconds": 0, "command": ["ls"]}`, "timeout_seconds", "positive whole number"},
		{"workspace.read_text", `{}`, "path", `"data/in.csv"`},
		{"workspace.read_text", `{"path": "a", "offset": -1}`, "offset", "from the start"},
		{"workspace.write_text", `{"path": "a", "content": ""}`, "content", "choose from path, text"},
		{"workspace.write_text", `{"path": "a"}`, "text", "is missing"},
		{"workspace.write_text", `{"path": "a", "text": "` + strings.Repeat("a", 1<<20+1) + `"}`, "text", "1MiB"},
		{"artifact.export", `{"path": "a", "text": ""}`, "text", `{"path": "out.csv"}`},
		{"artifact.read", `{"artifact_id": "a", "length": 0}`, "length", "positive"},
	} {
		problem := refuse(t, c, http.StatusUnprocessableEntity, "ToolValidationError", "POST "+box+"/tools/"+wrong.tool, wrong.arguments)
		problem.Has(t, "details.field", wrong.field)
		contains(t, problem.Get("message"), wrong.lesson)
	}
	refuse(t, c, http.StatusUnprocessableEntity, "WorkspaceEscape", "POST "+box+"/tools/workspace.read_text", object{"path": "/etc/passwd"})
	contains(t, refuse(t, c, http.StatusNotFound, "NotFound", "POST "+box+"/tools/bash", "{}").Get("message"), "choose from sandbox.run_command")
	callTool(t, c, box, "workspace.list_files", "{}").Has(t, "entries", "[]")
	// None of that has touched a node.
	refuse(t, c, http.StatusNotFound, "NotFound", "GET "+box+"/sandbox", nil)
	callTool(t, c, box, "sandbox.run_command", object{"command": []string{"true"}, "timeout_seconds": 1e9}).Has(t, "timeout_seconds", "300", "trust", "EXTERNAL_UNTRUSTED")
}

func testTrust(t *testing.T, c *product.Caller) {
	box := newConversation()
	wantTrust := func(provenance, trust string) {
		t.Helper()
		callTool(t, c, box, "workspace.read_text", object{"path": "f"}).Has(t, "provenance", provenance, "trust", trust)
	}
	callTool(t, c, box, "workspace.write_text", object{"path": "f", "text": "mine"}).Has(t, "sha256", digest("mine"), "trust", "INTERNAL_TOOL")
	c.Shell(t, box, "cat f")
	wantTrust("tool_written", "INTERNAL_TOOL")
	// Even the model's own text has been in a sandbox, once it is exported from there.
	id := callTool(t, c, box, "artifact.export", object{"path": "f"}).Get("artifact_id")
	callTool(t, c, box, "artifact.read", object{"artifact_id": id}).Has(t, "text", "mine", "trust", "EXTERNAL_UNTRUSTED")
	c.Shell(t, box, "printf hers > f")
	wantTrust("sandbox_written", "EXTERNAL_UNTRUSTED")
	c.Expect(t, http.StatusOK, "PUT "+file(box, "f"), "mine")
	wantTrust("unknown", "EXTERNAL_UNTRUSTED")
	wantList(t, c.Expect(t, http.StatusOK, "GET "+box+"/events?type=tool.called&limit=3", nil).Each("details.tool"), "workspace.write_text", "workspace.read_text", "artifact.export")
}

func testFileTools(t *testing.T, c *product.Caller) {
	box, text := newConversation(), strings.Repeat("é表", 1000)
	callTool(t, c, box, "workspace.write_text", object{"path": "/workspace/a/long.txt", "text": text})
	var joined string
	for offset := "0"; offset != "<missing>"; {
		part := callTool(t, c, box, "workspace.read_text?inline_bytes=1024", `{"path": "./a/long.txt", "offset": `+offset+`}`)
		if joined, offset = joined+part.Get("text"), part.Get("next_offset"); len(part.Get("text")) > 1024 {
			t.Fatalf("a part has %d bytes", len(part.Get("text")))
		}
	}
	if joined != text {
		t.Errorf("the parts hold %q", joined)
	}
	callTool(t, c, box, "workspace.write_text", object{"path": "big", "text": strings.Repeat("\x01", 1<<20)}).Has(t, "size_bytes", "1048576")

	c.Shell(t, box, `printf 'caf\351' > old; mkdir many; cd many; touch $(seq 1001) B a`)
	contains(t, refuse(t, c, http.StatusUnprocessableEntity, "ToolValidationError", "POST "+box+"/tools/workspace.read_text", object{"path": "old"}).Get("message"), "not UTF-8")
	refuse(t, c, http.StatusUnprocessableEntity, "ToolValidationError", "POST "+box+"/tools/workspace.read_text", object{"path": "old", "offset": 5})
	id := callTool(t, c, box, "artifact.export", object{"path": "old"}).Get("artifact_id")
	callTool(t, c, box, "artifact.read", object{"artifact_id": id, "offset": 2}).Has(t, "base64", "Zuk=", "next_offset", "<missing>")
	callTool(t, c, box, "workspace.list_files", object{"path": "many"}).
		Has(t, "truncated", "true", "entries.1.path", "many/10", "entries.999.kind", "file", "entries.1000", "<missing>", "trust", "EXTERNAL_UNTRUSTED")
}

func testExcerpts(t *testing.T, c *product.Caller) {
	box := create(t, c, "default")
	var whole strings.Builder
	for i := range 3 << 17 {
		fmt.Fprintf(&whole, "%07d\n", i)
	}
	all, head, tail := whole.String(), (1<<20)*3/5, (1<<20)/5
	result := callTool(t, c, box, "sandbox.run_command", object{"command": []string{"sh", "-c", "seq -f %07g 0 393215; echo small >&2"}})
	id := result.Get("stdout_artifact.artifact_id")
	result.Has(t, "exit_code", "0", "stdout_truncated", "true", "stdout_artifact.sha256", digest(all), "stdout_artifact.size_bytes", "3145728",
		"stderr", "small\n", "stderr_truncated", "false", "stderr_artifact", "<missing>")
	marker, hasHead := strings.CutPrefix(result.Get("stdout"), all[:head])
	marker, hasTail := strings.CutSuffix(marker, all[len(all)-tail:])
	if want := fmt.Sprintf("\n[... %d bytes left out: artifact.read has them in the artifact %s, from the offset %d ...]\n", len(all)-head-tail, id, head); !hasHead || !hasTail || marker != want {
		t.Errorf("between head (%t) and tail (%t) is %.300q", hasHead, hasTail, marker)
	}
	callTool(t, c, box, "artifact.read", object{"artifact_id": id, "offset": 3 << 19, "length": 16}).
		Has(t, "text", "0196608\n0196609\n", "next_offset", fmt.Sprint(3<<19+16), "trust", "EXTERNAL_UNTRUSTED")
	callTool(t, c, box, "artifact.read", object{"artifact_id": id, "offset": head}).Has(t, "text", all[head:head+1<<20])
	c.Expect(t, http.StatusOK, "GET /v1/artifacts/"+id, nil).Has(t, "origin", "TOOL_OUTPUT")
	// Reading the result again stores nothing again.
	c.Expect(t, http.StatusOK, "GET "+box+"/commands/"+result.Get("command_id"), nil).Has(t, "stdout_artifact.artifact_id", id)

	c.Shell(t, box, "head -c 1048576 /dev/zero | tr '\\0' a").Has(t, "stdout_truncated", "false", "stdout", strings.Repeat("a", 1<<20))
	c.Shell(t, box, "head -c 5242880 /dev/zero | tr '\\0' a >&2").Has(t, "killed_by", "OUTPUT_LIMIT", "stderr_truncated", "true", "stderr_artifact.size_bytes", "4194304")
}

func testInlineLimits(t *testing.T, c *product.Caller) {
	box := create(t, c, configure(t, c, "", "output: {inline_bytes: 2KiB, maximum_bytes: 6MiB}", ""))
	printing := func(count, inline int) product.Document {
		return run(t, c, box, object{"shell": fmt.Sprint("yes | head -c ", count), "inline_bytes": inline})
	}
	printing(2048, 0).Has(t, "stdout_truncated", "false")
	printing(2048, 1024).Has(t, "stdout_truncated", "true")
	printing(2049, 1<<20).Has(t, "stdout_truncated", "true")
	printing(5<<20, 0).Has(t, "killed_by", "null", "stdout_artifact.size_bytes", "5242880")
	wantField(t, c, "POST "+box+"/commands", object{"shell": "true", "inline_bytes": 10}, "inline_bytes", http.StatusUnprocessableEntity)
	wantField(t, c, "POST /v1/policies", object{"name": "tiny", "output": object{"inline_bytes": 10}}, "output.inline_bytes", http.StatusUnprocessableEntity)
}

func testTextExport(t *testing.T, c *product.Caller) {
	box := newConversation()
	exported := callTool(t, c, box, "artifact.export", object{"text": "# Notes\n", "filename": "notes.md"})
	exported.Has(t, "sha256", digest("# Notes\n"), "filename", "notes.md")
	id := exported.Get("artifact_id")
	c.Expect(t, http.StatusOK, "GET /v1/artifacts/"+id, nil).Has(t, "origin", "MODEL_OUTPUT")
	callTool(t, c, box, "artifact.read", object{"artifact_id": id}).Has(t, "text", "# Notes\n", "trust", "INTERNAL_TOOL")
	refuse(t, c, http.StatusNotFound, "NotFound", "GET "+box+"/sandbox", nil)
}

func TestOutputThatCannotBeStoredStillHasAResult(t *testing.T) {
	t.Parallel()
	c := serveDev(t, product.Install(t), "quota: {artifact_bytes_per_tenant: 1MiB}").Caller
	result := c.Shell(t, newConversation(), "yes | head -c 2000000; echo end")
	result.Has(t, "exit_code", "0", "stdout_truncated", "true", "stdout_artifact", "<missing>")
	contains(t, result.Get("stdout"), "could not be stored (QuotaExceeded)")
	contains(t, result.Get("stdout"), "y\nend\n")
}
