//go:build linux

package e2b

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/e2bsdk"
)

var (
	rowPattern  = regexp.MustCompile("(?m)^\\| `([A-Z]\\w+)` \\| ([^|]+) \\| (Yes|No|Local)\\b")
	namePattern = regexp.MustCompile("`(\\w+)`")
)

// testTable holds docs/e2b.md to the SDKs' own declarations, and to what the tests have called.
func testTable(t *testing.T, called map[string]bool) {
	page, err := os.ReadFile("../../docs/e2b.md")
	if err != nil {
		t.Fatal(err)
	}
	declared := slices.Concat(e2bsdk.Releases[e2bsdk.Reference].Methods(t), e2bsdk.Releases[e2bsdk.Newest].Methods(t))
	slices.Sort(declared)
	listed := map[string]bool{}
	for _, row := range rowPattern.FindAllStringSubmatch(string(page), -1) {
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
