//go:build linux

package egress

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"testing/fstest"
)

// A toolSite is a server from which a tool can get content.
type toolSite func(t *testing.T, content string) http.Handler

func toolFiles(files map[string]string) fstest.MapFS {
	tree := fstest.MapFS{}
	for name, content := range files {
		tree[name] = &fstest.MapFile{Data: []byte(content), Mode: 0o644}
	}
	return tree
}

// toolPage has the content at /page.
func toolPage(_ *testing.T, content string) http.Handler {
	return http.FileServerFS(toolFiles(map[string]string{"page": content}))
}

// toolPythonIndex is a simple index with one wheel, whose module is probe.
func toolPythonIndex(t *testing.T, content string) http.Handler {
	t.Helper()
	var wheel bytes.Buffer
	archive := zip.NewWriter(&wheel)
	must(t, archive.AddFS(toolFiles(map[string]string{
		"probe.py":                     fmt.Sprintf("content = %q\n", content),
		"probe-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: probe\nVersion: 1.0\n",
		"probe-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		"probe-1.0.dist-info/RECORD":   "",
	})))
	must(t, archive.Close())
	const name = "probe-1.0-py3-none-any.whl"
	return http.FileServerFS(toolFiles(map[string]string{
		"simple/probe/index.html": fmt.Sprintf(`<!DOCTYPE html><a href="/%s#sha256=%x">%[1]s</a>`, name, sha256.Sum256(wheel.Bytes())),
		name:                      wheel.String(),
	}))
}

// toolNPMRegistry has one package, probe, which exports the content.
func toolNPMRegistry(t *testing.T, content string) http.Handler {
	t.Helper()
	var tarball bytes.Buffer
	compressor := gzip.NewWriter(&tarball)
	archive := tar.NewWriter(compressor)
	must(t, archive.AddFS(toolFiles(map[string]string{
		"package/package.json": `{"name": "probe", "version": "1.0.0"}`,
		"package/index.js":     fmt.Sprintf("module.exports = %q\n", content),
	})))
	must(t, archive.Close())
	must(t, compressor.Close())
	sum := sha512.Sum512(tarball.Bytes())

	mux := http.NewServeMux()
	mux.Handle("GET /probe-1.0.0.tgz", http.FileServerFS(toolFiles(map[string]string{"probe-1.0.0.tgz": tarball.String()})))
	mux.HandleFunc("GET /probe", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"name": "probe", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"name": "probe", "version": "1.0.0",
			"dist": {"tarball": "https://%s/probe-1.0.0.tgz", "integrity": "sha512-%s"}}}}`, r.Host, base64.StdEncoding.EncodeToString(sum[:]))
	})
	return mux
}

// toolGitHost serves by smart HTTP a repository, probe, whose one file is page.
func toolGitHost(t *testing.T, content string) http.Handler {
	t.Helper()
	git, err := exec.LookPath("git")
	must(t, err)
	root := t.TempDir()
	repository := filepath.Join(root, "probe")
	must(t, os.CopyFS(repository, toolFiles(map[string]string{"page": content})))
	for _, args := range [][]string{
		{"init"},
		{"add", "page"},
		{"-c", "user.name=Test", "-c", "user.email=test@example.test", "commit", "--message=Add a page"},
	} {
		cmd := exec.Command(git, args...)
		// The machine's settings could ask for a signature, or name another repository.
		cmd.Dir, cmd.Env = repository, []string{"GIT_CONFIG_NOSYSTEM=1"}
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("git %q: %v\n%s", args, err, output)
		}
	}
	return &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1"}}
}

// toolDigestOfUpload answers with the SHA-256 of the request's body.
func toolDigestOfUpload(w http.ResponseWriter, r *http.Request) {
	digest := sha256.New()
	if _, err := io.Copy(digest, r.Body); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	fmt.Fprintf(w, "%x", digest.Sum(nil))
}
