//go:build linux

package baseimage

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/testimage"
)

// warmCache returns variables under which the rig's build is found, and no other can start.
func warmCache(t *testing.T) []string {
	t.Helper()
	testimage.Base(t)
	cache, err := os.UserCacheDir()
	must(t, err)
	return []string{"XDG_CACHE_HOME=" + cache, "PATH=" + t.TempDir()}
}

// coldCache returns an empty cache, and variables under which scripts stand in for the tools.
func coldCache(t *testing.T, tools map[string]string) (cache string, env []string) {
	t.Helper()
	cache, path := t.TempDir(), t.TempDir()
	for name, script := range tools {
		must(t, os.WriteFile(filepath.Join(path, name), []byte("#!/bin/sh\nPATH=/usr/bin\n"+script), 0o755))
	}
	return cache, []string{"XDG_CACHE_HOME=" + cache, "PATH=" + path}
}

func buildCommand(install *product.Installation, env []string, flags ...string) *exec.Cmd {
	cmd := install.Command(append([]string{"image", "build"}, flags...)...)
	cmd.Env = env
	return cmd
}

func wantRefusal(t *testing.T, got product.Outcome, reasons ...string) {
	t.Helper()
	if got.ExitCode != 125 || got.Stdout != "" || slices.ContainsFunc(reasons, func(reason string) bool { return !strings.Contains(got.Stderr, reason) }) {
		t.Errorf("got %+v; want a refusal with %q", got, reasons)
	}
}

func wantNothingCached(t *testing.T, cache string) {
	t.Helper()
	entries, err := os.ReadDir(filepath.Join(cache, "glovebox"))
	must(t, err)
	if slices.ContainsFunc(entries, os.DirEntry.IsDir) {
		t.Errorf("the cache holds %v", entries)
	}
}

func TestBuildAddsTheCachedImageOnce(t *testing.T) {
	install, env := product.Install(t), warmCache(t)
	wantRefusal(t, install.Glovebox(t, "run", "--image=base", "--", "true"), "build it with `glovebox image build`")

	first := product.Finish(t, buildCommand(install, env))
	if first.ExitCode != 0 || !strings.HasPrefix(first.Stdout, "base sha256:") {
		t.Fatalf("%+v", first)
	}
	wantOutput(t, install, "node -p 6*7", "42\n")

	wantRefusal(t, product.Finish(t, buildCommand(install, env, "--force")), "mmdebstrap is missing")

	// An import would need this directory.
	staging := filepath.Join(install.DataDir, "catalog", "staging")
	must(t, os.RemoveAll(staging))
	if again := product.Finish(t, buildCommand(install, env)); again != (product.Outcome{Stdout: first.Stdout}) {
		t.Errorf("the second run gave %+v, and the first %+v", again, first)
	}
	if _, err := os.Stat(staging); err == nil {
		t.Error("the second run imported the image again")
	}
}

func TestBuildWritesTheTarball(t *testing.T) {
	install, env := product.Install(t), warmCache(t)
	wantRefusal(t, product.Finish(t, buildCommand(install, env, "--output=nope/base.tar")), `can't write "nope/base.tar"`)
	wantRefusal(t, product.Finish(t, buildCommand(install, env, "--output=.")), "not a regular file")
	wantRefusal(t, product.Finish(t, buildCommand(install, env, "--output=base.tar", "--json")), "--output adds no image")

	if got := product.Finish(t, buildCommand(install, env, "--output=base.tar")); got != (product.Outcome{}) {
		t.Fatalf("%+v", got)
	}
	if output, err := exec.Command("cmp", testimage.Base(t), filepath.Join(install.WorkDir, "base.tar")).CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, output)
	}
	if entries, err := os.ReadDir(install.WorkDir); err != nil || len(entries) != 1 {
		t.Errorf("the directory holds %v, %v", entries, err)
	}
	wantRefusal(t, install.Glovebox(t, "run", "--image=base", "--", "true"), "there is no image base")
}

// TestBuildForATenant has a small file stand in for the image, which would take long to upload.
func TestBuildForATenant(t *testing.T) {
	install := product.Install(t)
	server := install.Serve(t, "")
	_, env := coldCache(t, standIns(`for word; do case $word in *.tar) tarball=$word; esac; done
		date +%N > stamp; tar -cf "$tarball" stamp`))
	client := func(args ...string) product.Outcome {
		cmd := exec.Command(filepath.Join(install.Programs, "glovebox"), append(args, "--server", server.URL)...)
		cmd.Env = env
		return product.Finish(t, cmd)
	}
	build := func(flags ...string) string {
		got := client(append([]string{"image", "build", "--json"}, flags...)...)
		var image struct {
			Name, Digest string
			Shared       bool
		}
		if err := json.Unmarshal([]byte(got.Stdout), &image); err != nil || image.Name != "base" || image.Shared {
			t.Fatalf("%v: %+v", err, got)
		}
		return image.Digest
	}

	class := install.WriteFile(t, "class.yaml", "{kind: Class, name: analysis, image: base}")
	wantRefusal(t, client("apply", "-f", class), "glovebox image build --server")
	first, cached, forced := build(), build(), build("--force")
	if cached != first || forced == first {
		t.Errorf("the digests are %s, then %s, and %s with --force", first, cached, forced)
	}
	if got := client("apply", "-f", class); got.ExitCode != 0 {
		t.Errorf("%+v", got)
	}
}

// standIns returns the tools of a build that downloads nothing.
func standIns(mmdebstrap string) map[string]string {
	return map[string]string{"apt-get": `exec apt-get "$@"`, "micromamba": "", "mmdebstrap": mmdebstrap}
}

func TestAFailedBuildSaysWhy(t *testing.T) {
	install := product.Install(t)
	for name, test := range map[string]struct {
		tools   map[string]string
		reasons []string
	}{
		"no tools":         {nil, []string{"sudo apt-get install mmdebstrap", "install micromamba on the PATH"}},
		"mmdebstrap fails": {standIns("echo 'I: trying...'; seq 100; echo 'E: no such package' >&2; exit 1"), []string{"glovebox: trying\n", "100; E: no such package; check apt's sources"}},
	} {
		t.Run(name, func(t *testing.T) {
			cache, env := coldCache(t, test.tools)
			wantRefusal(t, product.Finish(t, buildCommand(install, env)), test.reasons...)
			wantNothingCached(t, cache)
		})
	}
}

func TestAnInterruptedBuildLetsItsToolsCleanUp(t *testing.T) {
	install := product.Install(t)
	cleaned := filepath.Join(install.WorkDir, "cleaned")
	cache, env := coldCache(t, standIns(`trap 'touch `+cleaned+`; exit 1' INT; echo 'I: hanging...'; while :; do sleep 1; done`))
	cmd := buildCommand(install, env)
	progress, err := cmd.StderrPipe()
	must(t, err)
	must(t, cmd.Start())
	for lines := bufio.NewScanner(progress); lines.Scan(); {
		if lines.Text() == "glovebox: hanging" {
			must(t, cmd.Process.Signal(syscall.SIGTERM))
		}
	}
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 128+int(syscall.SIGTERM) {
		t.Errorf("it ended with %v", err)
	}
	if _, err := os.Stat(cleaned); err != nil {
		t.Error(err)
	}
	wantNothingCached(t, cache)
}
