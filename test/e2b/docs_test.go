//go:build linux

package e2b

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/e2bsdk"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

var (
	rowPattern  = regexp.MustCompile("(?m)^\\| `([A-Z]\\w+)` \\| ([^|]+) \\| (Yes|No|Local)\\b")
	namePattern = regexp.MustCompile("`(\\w+)`")
)

func readPage(t *testing.T) string {
	t.Helper()
	page, err := os.ReadFile("../../docs/e2b.md")
	if err != nil {
		t.Fatal(err)
	}
	return string(page)
}

// testExample runs the page's first program, as typed.
func testExample(t *testing.T, server *product.Server) {
	_, example, _ := strings.Cut(readPage(t), "```js\n")
	example, _, _ = strings.Cut(example, "```")
	dir := t.TempDir()
	for name, text := range map[string]string{
		"example.mjs": example, "run.mjs": `
		import { test } from "node:test";
		test("prints its two results", async (t) => {
			const log = t.mock.method(console, "log", () => {});
			await import("./example.mjs");
			t.assert.deepStrictEqual(log.mock.calls.map((call) => call.arguments[0]), [["42\n"], "3 sales.csv\n"]);
		});`,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	e2bsdk.Releases[*version].Run(t, e2bsdk.Target{URL: server.URL, APIKey: keyOf(server.NewKey(t, "acme"))}, filepath.Join(dir, "run.mjs"))
}

// testTable holds docs/e2b.md to the SDKs' own declarations, and to what the tests have called.
func testTable(t *testing.T, called map[string]bool) {
	declared := slices.Concat(e2bsdk.Releases[e2bsdk.Reference].Methods(t), e2bsdk.Releases[e2bsdk.Newest].Methods(t))
	slices.Sort(declared)
	listed := map[string]bool{}
	for _, row := range rowPattern.FindAllStringSubmatch(readPage(t), -1) {
		for _, name := range namePattern.FindAllStringSubmatch(row[2], -1) {
			method := row[1] + "." + name[1]
			switch {
			case listed[method]:
				t.Errorf("%s is in the table twice", method)
			case !slices.Contains(declared, method):
				t.Errorf("the table has %s, and the SDKs don't", method)
			case row[3] == "Yes" && !called[method]:
				t.Errorf("the table says that %s works, and no test calls it", method)
			}
			listed[method] = true
		}
	}
	if missing := slices.DeleteFunc(slices.Compact(declared), func(method string) bool { return listed[method] }); len(missing) > 0 {
		t.Errorf("the table lacks %s", strings.Join(missing, ", "))
	}
}
