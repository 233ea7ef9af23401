package main

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const licencesName = "THIRD-PARTY-LICENSES.txt"

var legalFile = regexp.MustCompile(`(?i)^(licen[sc]e|copying|notice|patents)([-_.][a-z0-9-]+)?(\.(md|txt))?$`)

// licences returns the legal files of all that is linked into the platform's programs. A
// module may have more of them in its subdirectories, so each package is followed to its root.
func (b *build) licences() ([]byte, error) {
	const format = `{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}}	{{.Dir}}	{{$.Dir}}{{end}}{{end}}`
	listing, err := b.goCommand(append([]string{"list", "-deps", "-f", format}, b.packages()...)...)
	if err != nil {
		return nil, err
	}
	goRoot, err := b.goCommand("env", "GOROOT")
	if err != nil {
		return nil, err
	}
	const console = "internal/frontdoor/console/static/third_party/"
	paths := map[string]string{
		"Go's runtime and standard library": filepath.Join(strings.TrimSpace(string(goRoot)), "LICENSE"),
		"xterm.js":                          console + "xterm.LICENSE.txt",
		"xterm.js addon-fit":                console + "addon-fit.LICENSE.txt",
	}
	for line := range strings.Lines(string(listing)) {
		if fields := strings.Split(strings.TrimSpace(line), "\t"); len(fields) == 3 {
			if err := findLegalFiles(paths, fields[0], fields[1], fields[2]); err != nil {
				return nil, err
			}
		}
	}
	text := bytes.NewBufferString("Glovebox's programs include the work of others, under these terms.\n")
	for _, title := range slices.Sorted(maps.Keys(paths)) {
		content, err := os.ReadFile(paths[title])
		if err != nil {
			return nil, err
		}
		fmt.Fprintf(text, "\n%[1]s\n%s\n%[1]s\n\n%[3]s", strings.Repeat("=", 78), title, content)
	}
	return text.Bytes(), nil
}

func findLegalFiles(paths map[string]string, module, root, directory string) error {
	found := false
	for ; strings.HasPrefix(directory, root); directory = filepath.Dir(directory) {
		entries, err := os.ReadDir(directory)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			if path := filepath.Join(directory, entry.Name()); legalFile.MatchString(entry.Name()) && !entry.IsDir() && filepath.Ext(path) != ".go" {
				paths[module+": "+strings.TrimPrefix(path, root+"/")], found = path, true
			}
		}
	}
	if !found {
		return fmt.Errorf("%s has no licence, so it can't be shipped", module)
	}
	return nil
}
