//go:build linux

package docs

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/sealed"
)

func page(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(product.Root(t), name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// blocks returns the content of a text's fenced blocks in a language.
func blocks(text, language string) (contents []string) {
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(text, -1) {
		contents = append(contents, match[1])
	}
	return contents
}

// replay runs a transcript in one shell, and compares what each command prints.
// In the expected output, … stands for any text within a line.
func replay(t *testing.T, transcript string) {
	t.Helper()
	steps := strings.Split("\n"+transcript, "\n$ ")[1:]
	if len(steps) < 2 {
		t.Fatalf("there is no example in %q", transcript)
	}
	script := "set -eu -o pipefail\n"
	for _, step := range steps {
		command, _, _ := strings.Cut(step, "\n")
		script += command + "\nprintf '\\0'\n"
	}
	shell := exec.Command("bash", "-c", script)
	shell.Dir, shell.Env = t.TempDir(), []string{"PATH=/usr/bin:/bin"}
	outcome := product.Finish(t, shell)
	printed := strings.Split(outcome.Stdout, "\x00")
	for i, step := range steps[:min(len(steps), len(printed))] {
		command, want, _ := strings.Cut(strings.TrimSpace(step), "\n")
		pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(want), "…", ".*") + "$"
		if got := strings.TrimSpace(printed[i]); !regexp.MustCompile(pattern).MatchString(got) {
			t.Errorf("$ %s\n%s\nbut the page shows\n%s", command, got, want)
		}
	}
	if outcome.ExitCode != 0 {
		t.Errorf("step %d exits with %d: %s", len(printed), outcome.ExitCode, outcome.Stderr)
	}
}

func TestServerExamples(t *testing.T) {
	sealed.Run(t, func(t *testing.T, _ *sealed.Network) {
		const serve = "bin/glovebox serve"
		_, readme, found := strings.Cut(page(t, "README.md"), "`"+serve+"`")
		if !found {
			t.Fatalf("the README doesn't start the server with %s", serve)
		}
		install := product.InstallRootless(t)
		install.ServeAsTyped(t, serve)
		replay(t, blocks(readme, "console")[0])
		replay(t, strings.Join(blocks(page(t, "docs/api.md"), "console"), ""))
		replay(t, strings.Join(blocks(page(t, "docs/artifacts.md"), "console"), ""))
		replay(t, strings.Join(blocks(page(t, "docs/tools.md"), "console"), ""))
		replay(t, strings.Join(blocks(page(t, "docs/interactive.md"), "console"), ""))

		file := install.WriteFile(t, "catalog.yaml", blocks(page(t, "docs/catalog.md"), "yaml")[0])
		replay(t, "$ API=localhost:7070/v1\n$ curl -s $API/apply --data-binary @"+file+" | jq -r '.items[].outcome'\ncreated\ncreated\ncreated\n")
	})
}
