//go:build linux

package mcp

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/mcpclient"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

// serversKey is where each client looks for its servers.
var serversKey = map[string]string{
	"claude-code.json": "mcpServers", "claude-code-http.json": "mcpServers", "claude-desktop.json": "mcpServers",
	"cursor.json": "mcpServers", "vscode.json": "servers", "codex.toml": "mcp_servers",
}

func TestExamples(t *testing.T) {
	t.Parallel()
	install := product.Install(t)
	server := serveWithKeys(t, install, "")
	key := strings.TrimPrefix(server.NewKey(t, "acme").Header.Get("Authorization"), "Bearer ")
	// These are what the user, or the client, fills in.
	fill := strings.NewReplacer("https://glovebox.example.com", server.URL, "YOUR_KEY", key, "${GLOVEBOX_API_KEY}", key,
		"/usr/local/bin", install.Programs, "/Users/YOU", install.WorkDir, "${workspaceFolder}", install.WorkDir)
	files, err := filepath.Glob(filepath.Join(product.Root(t), "examples", "mcp", "*"))
	if must(t, err); len(files) != len(serversKey) {
		t.Fatalf("the examples are %q", files)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			text, err := os.ReadFile(file)
			if filepath.Ext(file) == ".toml" {
				text, err = exec.Command("python3", "-c", `import json, sys, tomllib; print(json.dumps(tomllib.load(open(sys.argv[1], "rb"))))`, file).Output()
			}
			must(t, err)
			var settings map[string]map[string]mcpclient.Target
			must(t, json.Unmarshal([]byte(fill.Replace(string(text))), &settings))
			target := settings[serversKey[filepath.Base(file)]]["glovebox"]
			if target.Dir = install.WorkDir; target.URL == "" && !slices.Contains(target.Args, "--server") {
				// Root's default is the machine's own.
				target.Args = append(target.Args, "--data-dir", install.DataDir)
				target.Env = map[string]string{"PATH": install.Programs}
			}
			m := connect(t, target)
			m.shell(t, "echo $((6 * 7)) > answer")
			export := m.call(t, "artifact_export", object{"path": "answer"})
			if export.Has(t, "sha256", digest("42\n")); target.URL == "" {
				wantFile(t, export.Get("saved_path"), "42\n")
			}
			must(t, m.Close())
		})
	}
}
