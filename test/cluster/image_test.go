//go:build linux

package cluster

import (
	"archive/tar"
	"bytes"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// smallImage returns a root file system with the few programs that these tests
// run, and a text in /mark. The full test image takes seconds to reach each node.
func smallImage(t *testing.T, mark string) []byte {
	t.Helper()
	paths := []string{"/bin/sh", "/bin/cat", "/bin/ls", "/bin/sleep", "/bin/touch"}
	libraries, err := exec.Command("ldd", paths...).Output()
	must(t, err)
	for word := range strings.FieldsSeq(string(libraries)) {
		if strings.HasPrefix(word, "/") && !strings.HasSuffix(word, ":") && !slices.Contains(paths, word) {
			paths = append(paths, word)
		}
	}
	var archive bytes.Buffer
	entries := tar.NewWriter(&archive)
	add := func(path string, content []byte) {
		must(t, entries.WriteHeader(&tar.Header{Name: path[1:], Mode: 0o755, Size: int64(len(content))}))
		_, err := entries.Write(content)
		must(t, err)
	}
	add("/mark", []byte(mark))
	for _, path := range paths {
		content, err := os.ReadFile(path)
		must(t, err)
		add(path, content)
	}
	must(t, entries.Close())
	return archive.Bytes()
}
