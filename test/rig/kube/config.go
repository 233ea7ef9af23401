//go:build linux

package kube

import (
	"embed"
	"os/exec"
	"strings"
	"testing"
	"text/template"
)

//go:embed config scripts
var files embed.FS

// render fills in a template from the directory config.
func render(tb testing.TB, name string, values map[string]any) string {
	tb.Helper()
	parsed, err := template.ParseFS(files, "config/"+name)
	must(tb, err)
	var text strings.Builder
	must(tb, parsed.Option("missingkey=error").Execute(&text, values))
	return text.String()
}

// script returns the command line of a file in the directory scripts.
func script(tb testing.TB, name string, args ...string) []string {
	tb.Helper()
	text, err := files.ReadFile("scripts/" + name)
	must(tb, err)
	return append([]string{"sh", "-c", string(text), name}, args...)
}

// runScript runs one to its end, as a box's command.
func runScript(tb testing.TB, command func(...string) *exec.Cmd, name string, args ...string) {
	tb.Helper()
	if _, err := output(command(script(tb, name, args...)...)); err != nil {
		tb.Fatalf("kube: %s: %v", name, err)
	}
}
