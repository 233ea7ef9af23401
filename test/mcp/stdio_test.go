//go:build linux

package mcp

import (
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/mcpclient"
	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/sealed"
)

func TestInputsAndOutputs(t *testing.T) {
	t.Parallel()
	install := product.Install(t)
	server := install.Serve(t, small)
	install.WriteFile(t, "sales.csv", "first")
	install.WriteFile(t, "notes/a.txt", "a")
	mine := install.WriteFile(t, "out/sales.csv", "the user's")
	m := connect(t, stdio(install, "--server", server.URL, "--in", "sales.csv", "--in", "notes", "--out", "out"))
	contains(t, m.greeting.Get("instructions"), `"sales.csv", "notes/"`)
	sandboxes := func() []string { return server.Expect(t, http.StatusOK, "GET /v1/sandboxes", nil).Each("id") }

	text := m.call(t, "artifact_export", object{"text": "words", "filename": "../../up.txt"})
	if path := text.Get("saved_path"); filepath.Dir(path) != filepath.Dir(mine) || len(sandboxes()) > 0 {
		t.Errorf("a text was saved at %q, with the sandboxes %q", path, sandboxes())
	}
	first := m.shell(t, "cat sales.csv notes/a.txt; printf changed > sales.csv")
	first.Has(t, "stdout", "firsta")
	contains(t, first.Get("note"), `"sales.csv"`)
	wantFile(t, m.call(t, "artifact_export", object{"path": "sales.csv"}).Get("saved_path"), "changed")
	wantFile(t, mine, "the user's")

	server.Expect(t, http.StatusNoContent, "DELETE /v1/sandboxes/"+sandboxes()[0], nil)
	must(t, os.Remove(filepath.Join(install.WorkDir, "sales.csv")))
	contains(t, refusal(t, m.Begin("workspace_list_files", nil)), "sales.csv", "Tell the user")
	install.WriteFile(t, "sales.csv", "second")
	m.shell(t, "cat sales.csv").Has(t, "stdout", "second", "reset", "workspace")

	must(t, m.Close())
	if left := sandboxes(); len(left) > 0 {
		t.Errorf("the sandboxes %q outlived the process", left)
	}
}

func TestProcessesShareADataDirectory(t *testing.T) {
	t.Parallel()
	install := product.Install(t)
	server := install.Serve(t, small)
	settings := install.WriteFile(t, "small.yaml", small)
	thesis := private(install, "--config", settings, "--conversation", "thesis", "--configuration", "assistant")
	first, second := connect(t, thesis), connect(t, thesis)
	open := connect(t, private(install, "--config", settings, "--allow", "api.example.test:443"))
	closed := connect(t, private(install, "--config", settings))

	first.shell(t, "echo one > draft")
	second.shell(t, "echo two >> draft")
	closed.shell(t, "ls").Has(t, "stdout", "")
	server.Shell(t, "/v1/conversations/thesis", "ls").Has(t, "stdout", "")
	online := object{"command": []string{"true"}, "network": true}
	open.call(t, "sandbox_run_command", online).Has(t, "exit_code", "0")
	contains(t, refusal(t, closed.Begin("sandbox_run_command", online)), "Forbidden")
	contains(t, refusal(t, first.Begin("sandbox_run_command", online)), "Forbidden")

	// The command line finds each process's artifacts.
	for _, m := range []model{open, closed, second} {
		id := m.call(t, "artifact_export", object{"text": m.greeting.Get("pid"), "filename": "pid"}).Get("artifact_id")
		contains(t, asClient(t, install, "artifact", "list", "--data-dir", install.DataDir).Stdout, id)
		if outcome := asClient(t, install, "artifact", "delete", id, "--data-dir", install.DataDir); outcome.ExitCode != 0 {
			t.Errorf("%+v", outcome)
		}
	}

	// Other settings must not borrow the running server's.
	other := install.Command(append(thesis.Args, "--allow", "api.example.test:443")...)
	log := filepath.Join(t.TempDir(), "log")
	stderr, err := os.Create(log)
	must(t, err)
	other.Stderr = stderr
	stdin, err := other.StdinPipe()
	must(t, err)
	must(t, other.Start())
	if !product.Eventually(func() bool { text, _ := os.ReadFile(log); return strings.Contains(string(text), "with other settings") }) {
		t.Error("a process with other settings was not refused")
	}
	must(t, stdin.Close())
	must(t, other.Wait())

	must(t, first.Close())
	second.shell(t, "echo three >> draft")
	must(t, second.Close())
	connect(t, thesis).shell(t, "cat draft").Has(t, "stdout", "one\ntwo\nthree\n")
}

func TestEndings(t *testing.T) {
	t.Parallel()
	install := product.Install(t)
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM, 0} {
		m := connect(t, private(install))
		m.beginLong(t)
		pid, err := strconv.Atoi(m.greeting.Get("pid"))
		must(t, err)
		if signal == 0 {
			must(t, m.Close())
		} else {
			must(t, syscall.Kill(pid, signal))
		}
		install.AssertNothingLeft(t)
	}
	if folders, _ := filepath.Glob(filepath.Join(install.DataDir, "mcp", "*")); len(folders) != 1 {
		t.Errorf("processes that took turns used the folders %q", folders)
	}
}

func withoutRoot(install *product.Installation, args ...string) mcpclient.Target {
	target := stdio(install, args...)
	target.Command, target.Args = "setpriv", append([]string{"--reuid=65534", "--regid=65534", "--clear-groups", target.Command}, target.Args...)
	target.Env = map[string]string{"PATH": os.Getenv("PATH"), "XDG_DATA_HOME": install.WorkDir}
	return target
}

func TestDeepDataDirectory(t *testing.T) {
	t.Parallel()
	install := product.InstallRootless(t)
	// A socket's address can't hold this path.
	deep := filepath.Join(install.WorkDir, strings.Repeat("d", 120))
	m := connect(t, withoutRoot(install, "--data-dir", deep))
	m.shell(t, "echo hello").Has(t, "stdout", "hello\n")
	if info, err := os.Stat(filepath.Join(deep, "mcp", "1")); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the socket's folder: %v, %v", info, err)
	}
	must(t, m.Close())
}

// The default port is free in a sealed network, and a user's default data directory can be moved.
func TestDefaults(t *testing.T) {
	t.Parallel()
	sealed.Run(t, func(t *testing.T, _ *sealed.Network) {
		install := product.InstallRootless(t)
		install.ServeAsTyped(t, "bin/glovebox serve")
		asUser := func(args ...string) string {
			cmd := install.Command()
			cmd.Args, cmd.Env = append(cmd.Args[:1], args...), []string{"XDG_DATA_HOME=" + install.WorkDir}
			outcome := product.Finish(t, cmd)
			if outcome.ExitCode != 0 {
				t.Errorf("%q: %+v", args, outcome)
			}
			return outcome.Stdout
		}
		var ids []string
		for _, target := range []mcpclient.Target{withoutRoot(install), withoutRoot(install), {URL: "http://127.0.0.1:7070/mcp"}} {
			m := connect(t, target)
			m.shell(t, "echo x > f")
			ids = append(ids, m.call(t, "artifact_export", object{"path": "f"}).Get("artifact_id"))
		}
		contains(t, asUser("artifact", "list"), ids...)
		for _, id := range ids {
			asUser("artifact", "delete", id)
		}
		if left := product.Document(asUser("artifact", "list", "--json")).Get("items"); left != "[]" {
			t.Errorf("%s are left", left)
		}
	})
}

func TestBadInput(t *testing.T) {
	t.Parallel()
	install := product.Install(t)
	cmd := install.Command("mcp")
	cmd.Stdin = strings.NewReader("\uFEFF" + `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2024-11-05"}}` + "\r\n\n" +
		"hello\n" + strings.Repeat("x", 9<<20) + "\n" + `{"jsonrpc":"2.0","id":2,"method":"ping"}`)
	outcome := product.Finish(t, cmd)
	if outcome.ExitCode != 0 || outcome.Stderr != "" || strings.Count(outcome.Stdout, "\n") != 4 {
		t.Errorf("%+v", outcome)
	}
	contains(t, outcome.Stdout, `"protocolVersion":"2024-11-05"`, "not JSON;", "over 8 MiB;", `"id":2,"result"`)

	// Each is refused before any call.
	const server = "--server http://server.example.test "
	install.WriteFile(t, "token.yaml", "auth_mode: token\n")
	for flags, want := range map[string]string{
		server + "--image host":                    "--image: it is for a private server",
		server + "--allow api.example.test:443":    "--allow: it is for a private server",
		server + "--data-dir d":                    "--data-dir: it is for a private server",
		server + "--in absent":                     `--in "absent"`,
		server + "--out token.yaml":                "not a folder",
		server + "--conversation a/b":              "--conversation is",
		"--data-dir d --config token.yaml":         "auth_mode is set for a shared server",
		"--data-dir d --ca-file ca.pem":            "none is named",
		"--data-dir " + install.DataDir + " extra": "wrong number of arguments",
	} {
		outcome := asClient(t, install, strings.Fields("mcp "+flags)...)
		if contains(t, outcome.Stderr, want); outcome.ExitCode != 125 || outcome.Stdout != "" {
			t.Errorf("%s: %+v", flags, outcome)
		}
	}
}
