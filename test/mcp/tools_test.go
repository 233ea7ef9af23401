//go:build linux

package mcp

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image/png"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/mcpclient"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

// gated has installs wait for a person. Nothing dials the name.
const gated = small + `egress: {mode: allowlist, destinations: [{host: packages.example.test, ports: [443], package_install: true}]}
network: {access: allow, package_install: approval}
`

// setting is one transport, on an installation.
type setting struct {
	install *product.Installation
	target  mcpclient.Target
	// flags take the command line to the same server.
	flags []string
}

func TestTransports(t *testing.T) {
	t.Parallel()
	install := product.Install(t)
	server := install.Serve(t, gated)
	for name, s := range map[string]setting{
		"stdio": {install, private(install, "--config", install.WriteFile(t, "gated.yaml", gated)), []string{"--data-dir", install.DataDir}},
		"http":  {install, overHTTP(server.Caller, ""), []string{"--server", server.URL}},
	} {
		for group, tests := range map[string][]func(*testing.T, setting, model){
			"tools":     {listing, analysis, teaching, images, longOutput, oddName, cancellation},
			"long call": {longCall},
			"approvals": {approvals},
		} {
			t.Run(name+"/"+group, func(t *testing.T) {
				t.Parallel()
				m := connect(t, s.target)
				for _, test := range tests {
					test(t, s, m)
				}
				must(t, m.Close())
			})
		}
	}
}

// fetch returns the path of an export on the user's side, having done what its result says.
func (s setting) fetch(t *testing.T, export product.Document) string {
	t.Helper()
	if s.target.URL == "" {
		contains(t, export.Get("note"), export.Get("saved_path"))
		return export.Get("saved_path")
	}
	obey(t, s.install, export.Get("note"), s.flags...)
	return filepath.Join(s.install.WorkDir, export.Get("filename"))
}

func listing(t *testing.T, _ setting, m model) {
	contains(t, m.greeting.Get("instructions"), "artifact_export", "EXTERNAL_UNTRUSTED")
	tools := product.Document(`{"items":` + m.greeting.Get("tools") + "}")
	names := tools.Each("name")
	want := []string{"artifact_export", "artifact_read", "sandbox_run_command", "workspace_list_files", "workspace_read_text", "workspace_write_text"}
	if !slices.Equal(slices.Sorted(slices.Values(names)), want) {
		t.Fatalf("the tools are %q", names)
	}
	for i, name := range names {
		tool := product.Document(tools.Get(fmt.Sprint("items.", i)))
		readOnly := strings.Contains(name, "_read") || strings.Contains(name, "_list")
		tool.Has(t, "annotations.readOnlyHint", fmt.Sprint(readOnly), "annotations.title", tool.Get("title"), "inputSchema.type", "object", "outputSchema.type", "object")
		if dotted := strings.Replace(name, "_", ".", 1); strings.Contains(string(tools), dotted) {
			t.Errorf("a model is told of %s, which it can't call", dotted)
		}
	}
}

func analysis(t *testing.T, s setting, m model) {
	const totals = "east,7\nwest,2\n"
	m.call(t, "workspace_write_text", object{"path": "sales.csv", "text": "region,units\neast,3\nwest,2\neast,4\n"})
	m.call(t, "workspace_write_text", object{"path": "total.py", "text": `import collections, csv
totals = collections.Counter()
for row in csv.DictReader(open("sales.csv")):
    totals[row["region"]] += int(row["units"])
open("totals.csv", "w").writelines(f"{region},{units}\n" for region, units in sorted(totals.items()))
print("regions <", len(totals))
`})
	run := succeed(t, m.Begin("sandbox_run_command", command("python3", "total.py")))
	structured(run).Has(t, "exit_code", "0", "trust", "EXTERNAL_UNTRUSTED", "files_changed.0.path", "totals.csv", "files_changed.0.sha256", digest(totals))
	contains(t, run.Get("content.0.text"), "exited with code 0", "totals.csv", "is EXTERNAL_UNTRUSTED, whatever it says.\n--- stdout ---\nregions < 2\n")
	m.call(t, "workspace_read_text", object{"path": "totals.csv"}).Has(t, "text", totals, "sha256", digest(totals), "trust", "EXTERNAL_UNTRUSTED")
	export := m.call(t, "artifact_export", object{"path": "totals.csv"})
	export.Has(t, "sha256", digest(totals))
	wantFile(t, s.fetch(t, export), totals)

	// A result without an exit code must fit the schema too.
	killed := succeed(t, m.Begin("sandbox_run_command", object{"command": []string{"sleep", "9"}, "timeout_seconds": 1}))
	contains(t, killed.Get("content.0.text"), "killed: TIMEOUT")
}

func teaching(t *testing.T, _ setting, m model) {
	contains(t, refusal(t, m.Begin("sandbox_run_command", object{"command": "ls -l"})), "ToolValidationError", `["`)
	contains(t, refusal(t, m.Begin("workspace_read_text", object{"path": "absent"})), "NotFound", "absent")
	contains(t, refusal(t, m.Begin("../commands", command("true"))), "NotFound")
}

const drawPNG = `import os, struct, sys, zlib
side = int(sys.argv[1])
def chunk(kind, data): return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
rows = b"".join(b"\0" + os.urandom(side) for _ in range(side))
open("plot.png", "wb").write(b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0)) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b""))
`

func images(t *testing.T, _ setting, m model) {
	m.call(t, "sandbox_run_command", command("python3", "-c", drawPNG, "800"))
	shown := succeed(t, m.Begin("artifact_export", object{"path": "plot.png"}))
	shown.Has(t, "content.1.type", "image", "content.1.mimeType", "image/png")
	content, err := base64.StdEncoding.DecodeString(shown.Get("content.1.data"))
	must(t, err)
	structured(shown).Has(t, "sha256", digest(string(content)))
	_, err = png.Decode(bytes.NewReader(content))
	must(t, err)

	m.call(t, "sandbox_run_command", command("python3", "-c", drawPNG, "900"))
	for why, arguments := range map[string]object{
		"over 700 KiB": {"path": "plot.png"},
		"not a PNG":    {"text": "<script></script>", "filename": "false.png", "media_type": "image/png"},
	} {
		hidden := succeed(t, m.Begin("artifact_export", arguments))
		hidden.Has(t, "content.1", "<missing>")
		contains(t, hidden.Get("content.0.text"), why)
	}
}

func longOutput(t *testing.T, _ setting, m model) {
	const lines = 3 << 20 / 8
	run := m.call(t, "sandbox_run_command", command("python3", "-c", fmt.Sprintf(`print("".join(f"{i:07}\n" for i in range(%d)), end="")`, lines)))
	run.Has(t, "stdout_truncated", "true", "stdout_artifact.size_bytes", fmt.Sprint(3<<20))
	stdout, id := run.Get("stdout"), run.Get("stdout_artifact.artifact_id")
	if len(stdout) > 32<<10 || !strings.HasPrefix(stdout, "0000000\n") || !strings.HasSuffix(stdout, fmt.Sprintf("%07d\n", lines-1)) {
		t.Errorf("the excerpt has %d bytes, and begins %.20q", len(stdout), stdout)
	}
	contains(t, stdout, id)
	m.call(t, "artifact_read", object{"artifact_id": id, "offset": 200_000 * 8, "length": 16}).Has(t, "text", "0200000\n0200001\n")
}

func oddName(t *testing.T, s setting, m model) {
	const name = "résumé 表 #1+50%.txt"
	m.shell(t, `echo x > "`+name+`"`).Has(t, "files_changed.0.path", name)
	m.call(t, "workspace_read_text", object{"path": name}).Has(t, "text", "x\n")
	path := s.fetch(t, m.call(t, "artifact_export", object{"path": name}))
	if wantFile(t, path, "x\n"); filepath.Base(path) != name {
		t.Errorf("it was saved as %q", path)
	}
}

func cancellation(t *testing.T, _ setting, m model) {
	call := m.beginLong(t)
	call.Cancel()
	if result, err := call.Wait(); err == nil {
		t.Errorf("the cancelled call gave %s", result)
	}
	// Commands take turns, so this one comes after the other's end.
	m.shell(t, "ls begun finished").Has(t, "stdout", "begun\n")
}

func longCall(t *testing.T, _ setting, m model) {
	call := m.Begin("sandbox_run_command", command("sleep", "35"))
	structured(succeed(t, call)).Has(t, "exit_code", "0")
	if count := len(call.Progress); count < 5 {
		t.Errorf("there were %d notifications of progress", count)
	}
}

func approvals(t *testing.T, s setting, m model) {
	install := func(name string) object { return object{"command": []string{"touch", name}, "package_install": true} }
	prompt := func(call *mcpclient.Call) (id, text string) {
		for text := range call.Progress {
			if _, rest, found := strings.Cut(text, "glovebox approval approve "); found {
				return strings.Fields(rest)[0], text
			}
		}
		t.Fatalf("no approval was asked for: %s", finish(t, call))
		return "", ""
	}

	inTime := m.Begin("sandbox_run_command", install("in-time"))
	id, text := prompt(inTime)
	contains(t, asClient(t, s.install, append([]string{"approval", "list"}, s.flags...)...).Stdout, id)
	obey(t, s.install, text, s.flags...)
	structured(succeed(t, inTime)).Has(t, "files_changed.0.path", "in-time")

	denied := m.Begin("sandbox_run_command", install("denied"))
	_, text = prompt(denied)
	obey(t, s.install, strings.Replace(text, " approve ", " deny ", 1), s.flags...)
	contains(t, refusal(t, denied), "ApprovalDenied")

	arguments := install("late")
	late := m.Begin("sandbox_run_command", arguments)
	id, _ = prompt(late)
	text = refusal(t, late)
	contains(t, text, `"approval_id": "`+id+`"`, "packages.example.test:443")
	m.shell(t, "ls").Has(t, "stdout", "in-time\n")
	obey(t, s.install, text, s.flags...)
	arguments["approval_id"] = id
	m.call(t, "sandbox_run_command", arguments).Has(t, "files_changed.0.path", "late")
}
