//go:build linux

package mcp

import (
	"bytes"
	"encoding/base64"
	"image/png"
	"regexp"
	"slices"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/product"
)

func TestInteractive(t *testing.T) {
	t.Parallel()
	install := product.Install(t)
	install.AddBase(t)
	install.WriteFile(t, "sales.csv", "region,units\neast,3\nwest,2\neast,4\n")
	settings := install.WriteFile(t, "settings.yaml", "limits: {memory_bytes: 1GiB, workspace_bytes: 128MiB}\n")
	m := connect(t, private(install, "--config", settings, "--image", "base", "--configuration", "interactive", "--in", "sales.csv"))

	tools := product.Document(`{"items":` + m.greeting.Get("tools") + "}")
	want := []string{"sandbox_run_cell", "sandbox_start_process", "sandbox_read_process", "sandbox_write_process", "sandbox_list_processes", "sandbox_stop_process"}
	if names := tools.Each("name"); len(names) != 12 || !slices.Equal(names[6:], want) || slices.Contains(tools.Each("description"), "") {
		t.Fatalf("the tools are %s", tools)
	}
	tools.Has(t, "items.10.inputSchema.properties", "{}")
	contains(t, tools.Get("items.0.description"), "sandbox_start_process", "sandbox_run_cell")
	if dotted := regexp.MustCompile(`(sandbox|artifact)\.[a-z]\w+`).FindString(string(tools)); dotted != "" {
		t.Errorf("a model is told of %s, which it can't call", dotted)
	}
	t.Run("cells", func(t *testing.T) { useCells(t, m) })
	t.Run("processes", func(t *testing.T) { useProcesses(t, m) })
	must(t, m.Close())

	plain := connect(t, private(install, "--config", settings))
	contains(t, refusal(t, plain.Begin("sandbox_run_cell", object{"code": "1"})), "Forbidden", `"interactive"`)
	must(t, plain.Close())
}

func useCells(t *testing.T, m model) {
	cell := func(code string) product.Document {
		return succeed(t, m.Begin("sandbox_run_cell", object{"code": code}))
	}
	table := cell("import pandas as pd\ntotals = pd.read_csv('sales.csv').groupby('region').sum()\ntotals")
	contains(t, table.Get("content.0.text"), "The cell ran to its end.", "is EXTERNAL_UNTRUSTED, whatever it says.\n--- text ---\n\tunits\neast\t7\nwest\t2")

	chart := cell("totals.plot.bar();")
	chart.Has(t, "content.1.type", "image", "content.1.mimeType", "image/png", "content.2", "<missing>")
	content, err := base64.StdEncoding.DecodeString(chart.Get("content.1.data"))
	must(t, err)
	structured(chart).Has(t, "images.0.sha256", digest(string(content)))
	_, err = png.Decode(bytes.NewReader(content))
	must(t, err)

	// Each noise is about 480 KiB, so only the first fits. The JPEG is small.
	several := cell(`import io, os, PIL.Image
class Picture:
    def __init__(self, side, kind):
        file = io.BytesIO()
        PIL.Image.frombytes("L", (side, side), os.urandom(side * side)).save(file, kind)
        setattr(type(self), f"_repr_{kind}_", lambda _: file.getvalue())
for side, kind in (700, "png"), (700, "png"), (8, "jpeg"):
    display(type("One", (Picture,), {})(side, kind))`)
	several.Has(t, "content.1.mimeType", "image/png", "content.2.mimeType", "image/jpeg", "content.3", "<missing>")
	contains(t, structured(several).Get("note"), structured(several).Get("images.1.artifact_id"), "700 KiB")

	contains(t, cell("totals['absent']").Get("content.0.text"), "The cell failed.", "--- error ---", "KeyError: 'absent'")
	contains(t, m.call(t, "sandbox_run_cell", object{"code": "totals", "restart": true}).Get("error"), "NameError")
	contains(t, cell("import os; os._exit(1)").Get("content.0.text"), "all variables are gone")
	contains(t, cell("1").Get("content.0.text"), "new interpreter")
}

func useProcesses(t *testing.T, m model) {
	started := succeed(t, m.Begin("sandbox_start_process", object{"command": []string{"python3", "-u", "-m", "http.server", "--bind", "127.0.0.1", "8000"}, "wait_seconds": 0}))
	contains(t, started.Get("content.0.text"), "The process is running.")
	server := structured(started).Get("process_id")
	contains(t, m.call(t, "sandbox_read_process", object{"process_id": server, "wait_seconds": 50}).Get("stdout"), "Serving HTTP")
	contains(t, m.shell(t, "curl -s localhost:8000/sales.csv").Get("stdout"), "east,3")

	sorter := m.call(t, "sandbox_start_process", object{"command": []string{"sort"}, "wait_seconds": 0}).Get("process_id")
	m.call(t, "sandbox_write_process", object{"process_id": sorter, "text": "b\na\n", "close": true})
	sorted := succeed(t, m.Begin("sandbox_read_process", object{"process_id": sorter, "wait_seconds": 50, "until_exit": true}))
	contains(t, sorted.Get("content.0.text"), "The process exited with code 0.", "--- stdout ---\na\nb\n")

	contains(t, m.call(t, "sandbox_stop_process", object{"all": true}).Get("stopped"), server)
	m.call(t, "sandbox_list_processes", nil).Has(t, "processes.0.state", "finished")
	m.shell(t, "curl -s localhost:8000").Has(t, "exit_code", "7")
	contains(t, refusal(t, m.Begin("sandbox_stop_process", object{"process_id": "other"})), "NotFound", "sandbox_list_processes")
}
