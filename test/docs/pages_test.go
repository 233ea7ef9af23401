//go:build linux

package docs

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pages returns the text of each, by its path in the checkout.
func pages(t *testing.T) map[string]string {
	t.Helper()
	texts, root := map[string]string{}, product.Root(t)
	for _, pattern := range []string{"*.md", "docs/*.md"} {
		paths, err := filepath.Glob(filepath.Join(root, pattern))
		must(t, err)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			must(t, err)
			texts[strings.TrimPrefix(path, root+"/")] = string(text)
		}
	}
	return texts
}

// block is a fenced one. Without a language it is a diagram or a synopsis, and no example.
type block struct{ page, language, text string }

var fence = regexp.MustCompile("(?s)```(\\w*)\n(.*?)```")

func blocks(t *testing.T) (all []block) {
	t.Helper()
	for page, text := range pages(t) {
		for _, match := range fence.FindAllStringSubmatch(text, -1) {
			if match[1] != "" {
				all = append(all, block{page, match[1], match[2]})
			}
		}
	}
	return all
}

// is reports whether a name picks the block. A name is a page's, and perhaps then how the block begins.
func (b block) is(name string) bool {
	page, start, _ := strings.Cut(name, " ")
	return filepath.Base(b.page) == page && strings.HasPrefix(b.text, start)
}

func named(t *testing.T, name string, languages ...string) []block {
	t.Helper()
	found := slices.DeleteFunc(blocks(t), func(b block) bool {
		return !b.is(name) || len(languages) > 0 && !slices.Contains(languages, b.language)
	})
	if len(found) == 0 {
		t.Fatalf("no block is %q", name)
	}
	return found
}

// elsewhere holds the blocks that this package doesn't run, and why not.
var elsewhere = map[string]string{
	"kubernetes.md":                        "they need a cluster and a registry; test/kubernetes installs the chart",
	"mechanisms.md sudo apt-get":           "it needs Debian's mirror; test/microvm prepares a kernel",
	"mechanisms.md kind: Class":            "it needs that kernel",
	"mechanisms.md glovebox run":           "it needs a Docker daemon; test/docker has one",
	"install.md sudo glovebox image build": "it needs systemd; test/packages runs the unit's command",
	"telemetry.md rule_files":              "test/telemetry gives it to Prometheus",
	"testing.md":                           "it runs the tests",
}

func TestEveryBlockIsRunOrExcused(t *testing.T) {
	typed := slices.Concat(quickTour, serverTour, keysTour, baseTour)
	for name := range elsewhere {
		named(t, name)
	}
	for _, b := range blocks(t) {
		excused := false
		for name := range elsewhere {
			excused = excused || b.is(name)
		}
		switch {
		case excused, b.is(catalogExample), b.is(sdkExample):
		case b.language == "yaml":
			checkSettings(t, b)
		case b.language == "json":
			checkJSON(t, b)
		case b.language != "sh" && b.language != "console" || !slices.ContainsFunc(typed, b.is):
			t.Errorf("nothing runs this example in %s:\n%s", b.page, b.text)
		}
	}
}

func checkSettings(t *testing.T, b block) {
	file := filepath.Join(t.TempDir(), "settings.yaml")
	must(t, os.WriteFile(file, []byte(b.text), 0o600))
	if _, err := config.Load(file); err != nil {
		t.Errorf("in %s: %v\n%s", b.page, err, b.text)
	}
}

func checkJSON(t *testing.T, b block) {
	for values := json.NewDecoder(strings.NewReader(b.text)); ; {
		if err := values.Decode(new(any)); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			t.Fatalf("in %s: %v\n%s", b.page, err, b.text)
		}
	}
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	texts, link, heading := pages(t), regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`), regexp.MustCompile(`(?m)^#+ (.*)`)
	for page, text := range texts {
		for _, match := range link.FindAllStringSubmatch(fence.ReplaceAllString(text, ""), -1) {
			target := page
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			anchors := []string{""}
			for _, title := range heading.FindAllStringSubmatch(texts[target], -1) {
				anchors = append(anchors, strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-"))
			}
			if _, err := os.Stat(filepath.Join(product.Root(t), target)); err != nil || !slices.Contains(anchors, match[2]) {
				t.Errorf("%s: %s leads nowhere", page, match[0])
			}
		}
		if page != "README.md" && !strings.Contains(texts["README.md"], "("+page+")") {
			t.Errorf("the README doesn't lead to %s", page)
		}
	}
}
