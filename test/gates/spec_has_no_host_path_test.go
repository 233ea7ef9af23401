//go:build linux

package gates

import (
	"crypto/rand"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

// TestSpecHasNoHostPath is gate 3: no port type or error carries a host path,
// and one package knows the volume's.
func TestSpecHasNoHostPath(t *testing.T) {
	t.Run("types", func(t *testing.T) {
		type leaky interface {
			Find() map[string][]struct{ BundleDir string }
		}
		if len(placeFields(reflect.TypeFor[leaky](), map[reflect.Type]bool{})) != 1 {
			t.Fatal("the check is blind")
		}
		// Each of these is as the sandbox sees it, is on the Internet, or is an id that control made up.
		want := []string{
			"CellContext.WorkingDirectory", "Command.WorkingDirectory", "ContextInfo.WorkingDirectory",
			"Destination.Host", "EgressDecision.Address", "EgressDecision.Host", "EgressRefusal.Host",
			"FileChange.Path", "FileInfo.Path", "Process.WorkingDirectory", "ProcessInfo.WorkingDirectory", "Spec.VolumeID",
		}
		got := placeFields(reflect.TypeFor[sandbox.Node](), map[reflect.Type]bool{})
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("the fields that could name a place are %q, want only %q", got, want)
		}
	})

	t.Run("the volume gives out no text", func(t *testing.T) {
		if len(exportedText(t, "internal/node/image")) == 0 {
			t.Fatal("the check doesn't see the image's path")
		}
		if found := exportedText(t, "internal/node/volume"); len(found) > 0 {
			t.Errorf("package volume exports %q", found)
		}
	})

	t.Run("answers and errors", func(t *testing.T) {
		install := product.Install(t)
		hostPath := filepath.Base(filepath.Dir(install.DataDir))
		if _, err := os.Stat(filepath.Join(install.DataDir, "missing")); !strings.Contains(err.Error(), hostPath) {
			t.Fatalf("an ordinary error would not be caught: %v", err)
		}
		for _, answer := range provokeAnswers(t, install) {
			if strings.Contains(answer, hostPath) || strings.Contains(answer, "volume-") || strings.Contains(answer, "/sys/fs/cgroup/") {
				t.Errorf("a host path crossed the port: %s", answer)
			}
		}
	})
}

var placeName = regexp.MustCompile(`(?i)path|dir|root|host|sock|addr|url|container|mount|volume|device|file$`)

// placeFields returns the text fields, reachable from a type, whose names suggest a place.
func placeFields(t reflect.Type, seen map[reflect.Type]bool) (found []string) {
	if seen[t] {
		return nil
	}
	seen[t] = true
	var parts []reflect.Type
	switch t.Kind() {
	case reflect.Interface:
		for method := range t.Methods() {
			parts = append(parts, method.Type)
		}
	case reflect.Func:
		parts = slices.AppendSeq(slices.Collect(t.Ins()), t.Outs())
	case reflect.Map, reflect.Slice, reflect.Pointer:
		parts = append(parts, t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if placeName.MatchString(field.Name) && field.Type.Kind() != reflect.Bool {
				found = append(found, t.Name()+"."+field.Name)
			}
			if field.IsExported() {
				parts = append(parts, field.Type)
			}
		}
	}
	for _, part := range parts {
		found = append(found, placeFields(part, seen)...)
	}
	return found
}

// exportedText returns a package's exported fields and functions that yield a string.
func exportedText(t *testing.T, directory string) (found []string) {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(product.Root(t), directory, "*.go"))
	must(t, err)
	isText := func(field *ast.Field) bool { return strings.HasSuffix(types.ExprString(field.Type), "string") }
	for _, path := range slices.DeleteFunc(files, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		must(t, err)
		for node := range ast.Preorder(file) {
			switch node := node.(type) {
			case *ast.FuncDecl:
				// A backend's String names its kind of file system. Errors have their own check.
				exempt := node.Recv != nil && (node.Name.Name == "String" || node.Name.Name == "Error")
				if results := node.Type.Results; node.Name.IsExported() && !exempt && results != nil && slices.ContainsFunc(results.List, isText) {
					found = append(found, node.Name.Name)
				}
			case *ast.Field:
				if isText(node) && slices.ContainsFunc(node.Names, (*ast.Ident).IsExported) {
					found = append(found, node.Names[0].Name)
				}
			}
		}
	}
	return found
}

// provokeAnswers makes a real node succeed and fail in many ways, and returns all that it said.
func provokeAnswers(t *testing.T, install *product.Installation) (answers []string) {
	ctx, node := t.Context(), install.StartNode(t, sandbox.HostImage)
	record := func(values ...any) { answers = append(answers, fmt.Sprintf("%+v", values)) }
	recordFailure := func(_ any, err error) {
		t.Helper()
		if err == nil {
			t.Error("this should have failed")
		}
		record(err)
	}
	box := node.NewSandbox(t, func(s *sandbox.Spec) { s.Limits.WorkspaceBytes = 1 << 20 })
	result := box.Shell(t, "mkdir d; touch f; ln -s /etc/passwd out; ln -s loop loop; cat /proc/self/mountinfo /proc/self/cgroup /proc/1/cmdline")
	record(box.Handle, result, string(result.Stdout))
	record(node.Describe(ctx, ""))
	for _, path := range []string{"d", "f", "f/x", "out", "loop", "missing", "../x"} {
		record(box.Resolve(ctx, path))
		record(box.Stat(ctx, path))
		record(box.Read(ctx, path, io.Discard, 1))
		record(box.List(ctx, path, sandbox.ListOptions{}))
		record(node.LaunchProcess(ctx, box.Handle, sandbox.Process{ID: rand.Text(), Argv: []string{"true"}, WorkingDirectory: path}))
		record(node.CreateContext(ctx, box.Handle, sandbox.CellContext{ID: rand.Text(), WorkingDirectory: "/workspace/" + path}))
		record(box.Rename(ctx, path, "d/d/"+path))
		recordFailure(box.Write(ctx, path, strings.NewReader(strings.Repeat("x", 2<<20)), sandbox.WriteOptions{MaxBytes: 4 << 20}))
	}
	unknown := sandbox.Digest("sha256:" + strings.Repeat("0", 64))
	recordFailure(node.Image(ctx, unknown))
	recordFailure(node.InstallImage(ctx, unknown, strings.NewReader("not an archive")))

	// Failures of the host itself, whose own errors are full of paths.
	must(t, os.WriteFile(filepath.Join(install.Programs, "broken"), []byte("not a program"), 0o755))
	for _, program := range []string{"glovebox-guest", "glovebox-runsc"} {
		path := filepath.Join(install.Programs, program)
		must(t, os.Rename(path, path+".away"))
		recordFailure(node.Provision(ctx, node.Spec(t)))
		must(t, os.Link(filepath.Join(install.Programs, "broken"), path))
		recordFailure(node.Provision(ctx, node.Spec(t)))
		must(t, os.Rename(path+".away", path))
	}
	must(t, node.Stop())
	recordFailure(node.Describe(ctx, ""))
	return answers
}
