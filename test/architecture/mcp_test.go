package architecture

import (
	"strings"
	"testing"
)

// The client imports nothing else of the module, so direct imports say it all.
func TestMCPIsOnlyAClient(t *testing.T) {
	prefix := readGoMod(t).Module.Mod.Path + "/"
	files := readPackages(t)["internal/frontdoor/mcp"]
	if len(files) == 0 {
		t.Fatal("the adapter has moved")
	}
	for _, file := range files {
		for _, spec := range file.Imports {
			path := strings.Trim(spec.Path.Value, "\"`")
			ours := strings.HasPrefix(path, prefix) && path != prefix+"client"
			if !file.isTest() && (ours || path == "database/sql" || path == "os" || path == "os/exec") {
				t.Errorf("%s imports %s: the MCP adapter is a client of the HTTP API, with no database, runtime or authority of its own", file.path, path)
			}
		}
	}
}
