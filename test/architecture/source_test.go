// Package architecture tests the shape of the source tree: which package may
// import which, that each says what it is for, and that the module installs.
package architecture

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"strings"
	"testing"

	"golang.org/x/mod/modfile"
)

var root = os.DirFS("../..")

func readGoMod(t *testing.T) *modfile.File {
	t.Helper()
	content, err := fs.ReadFile(root, "go.mod")
	if err != nil {
		t.Fatal(err)
	}
	goMod, err := modfile.Parse("go.mod", content, nil)
	if err != nil {
		t.Fatal(err)
	}
	return goMod
}

// A sourceFile is a Go file, parsed as far as its imports.
type sourceFile struct {
	*ast.File
	path string
}

func (f sourceFile) isTest() bool { return strings.HasSuffix(f.path, "_test.go") }

// readPackages returns the module's files by directory. Unlike `go list`, it
// disregards build constraints, so the rules hold on every platform.
func readPackages(t *testing.T) map[string][]sourceFile {
	t.Helper()
	packages := map[string][]sourceFile{}
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
			return err
		case entry.IsDir() && outsideModule(name):
			return fs.SkipDir
		case entry.IsDir() || path.Ext(name) != ".go":
			return nil
		}
		content, err := fs.ReadFile(root, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, content, parser.ImportsOnly|parser.ParseComments)
		if err != nil {
			return err
		}
		dir := path.Dir(name)
		packages[dir] = append(packages[dir], sourceFile{file, name})
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	if packages["test/architecture"] == nil {
		t.Fatal("the walk missed this very package")
	}
	return packages
}

// outsideModule reports whether the go command leaves dir out of "./...".
func outsideModule(dir string) bool {
	if base := path.Base(dir); base == "testdata" || base[0] == '.' || base[0] == '_' {
		return true
	}
	_, err := fs.Stat(root, dir+"/go.mod")
	return err == nil
}
