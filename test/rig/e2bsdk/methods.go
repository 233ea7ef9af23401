package e2bsdk

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	classPattern  = regexp.MustCompile(`(?ms)^(?:export )?declare (?:abstract )?class ([A-Za-z0-9]+)[^\n]*\{\n(.*?)^\}`)
	methodPattern = regexp.MustCompile(`(?m)^  (?:static |abstract )?([a-zA-Z]\w*)[(<]`)
)

// Methods returns the public methods that the two packages declare, as Class.method.
// A static method and an instance's count as one.
func (r Release) Methods(t *testing.T) (methods []string) {
	t.Helper()
	for _, name := range []string{"e2b", "@e2b/code-interpreter"} {
		declarations, err := os.ReadFile(filepath.Join(r.project.Node(t).Dir, "node_modules", name, "dist", "index.d.ts"))
		if err != nil {
			t.Fatal(err)
		}
		for _, class := range classPattern.FindAllStringSubmatch(string(declarations), -1) {
			for _, method := range methodPattern.FindAllStringSubmatch(class[2], -1) {
				if method[1] != "constructor" {
					// Callers know SandboxApi's methods as those of its heir.
					methods = append(methods, strings.TrimSuffix(class[1], "Api")+"."+method[1])
				}
			}
		}
	}
	slices.Sort(methods)
	return slices.Compact(methods)
}
