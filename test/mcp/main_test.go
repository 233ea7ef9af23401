//go:build linux

package mcp

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/mcpclient"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

func TestMain(m *testing.M) {
	// Most of the time goes in waiting, for 35 s at the longest.
	if err := flag.Set("test.parallel", "24"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

type object = map[string]any

// small lets a node admit many sandboxes on any machine.
const small = "limits: {memory_bytes: 256MiB, workspace_bytes: 128MiB}\n"

// serveWithKeys starts a server that asks for credentials, and so can't boot the machine's own /usr.
func serveWithKeys(t *testing.T, install *product.Installation, settings string) *product.Server {
	t.Helper()
	install.ImportImage(t)
	return install.Serve(t, small+"auth_mode: token\nimage: test\n"+settings)
}

// model is an MCP client, as a model uses it.
type model struct {
	*mcpclient.Client
	greeting product.Document
}

func connect(t *testing.T, target mcpclient.Target) model {
	t.Helper()
	c, err := mcpclient.Connect(t, target)
	must(t, err)
	return model{c, product.Document(c.Greeting)}
}

// private is `glovebox mcp` with a server of its own.
func private(install *product.Installation, args ...string) mcpclient.Target {
	return stdio(install, append([]string{"--data-dir", install.DataDir}, args...)...)
}

func stdio(install *product.Installation, args ...string) mcpclient.Target {
	return mcpclient.Target{Command: filepath.Join(install.Programs, "glovebox"), Args: append([]string{"mcp"}, args...), Dir: install.WorkDir}
}

func overHTTP(c *product.Caller, query string) mcpclient.Target {
	target := mcpclient.Target{URL: c.URL + "/mcp" + query, Headers: map[string]string{}}
	for name := range c.Header {
		target.Headers[name] = c.Header.Get(name)
	}
	return target
}

// asClient runs a command that takes no data directory, or names its own.
func asClient(t *testing.T, install *product.Installation, args ...string) product.Outcome {
	t.Helper()
	cmd := exec.Command(filepath.Join(install.Programs, "glovebox"), args...)
	cmd.Dir, cmd.Env = install.WorkDir, []string{}
	return product.Finish(t, cmd)
}

// obey runs the command line that a text quotes, as the user who is told it would.
func obey(t *testing.T, install *product.Installation, text string, more ...string) {
	t.Helper()
	_, line, found := strings.Cut(text, "glovebox ")
	line, _, _ = strings.Cut(line, "`")
	if outcome := asClient(t, install, append(strings.Fields(line), more...)...); !found || outcome.ExitCode != 0 {
		t.Fatalf("the command in %q: %+v", text, outcome)
	}
}

func finish(t *testing.T, call *mcpclient.Call) product.Document {
	t.Helper()
	result, err := call.Wait()
	must(t, err)
	return product.Document(result)
}

// succeed returns the whole of a result that is not an error.
func succeed(t *testing.T, call *mcpclient.Call) product.Document {
	t.Helper()
	result := finish(t, call)
	if result.Get("isError") == "true" {
		t.Fatalf("the call failed: %s", result)
	}
	return result
}

// refusal returns the text of a tool's error.
func refusal(t *testing.T, call *mcpclient.Call) string {
	t.Helper()
	result := finish(t, call)
	result.Has(t, "isError", "true", "structuredContent", "<missing>")
	return result.Get("content.0.text")
}

func structured(result product.Document) product.Document {
	return product.Document(result.Get("structuredContent"))
}

func (m model) call(t *testing.T, tool string, arguments object) product.Document {
	t.Helper()
	return structured(succeed(t, m.Begin(tool, arguments)))
}

func command(argv ...string) object { return object{"command": argv, "timeout_seconds": 60} }

func (m model) shell(t *testing.T, script string) product.Document {
	t.Helper()
	return m.call(t, "sandbox_run_command", command("sh", "-c", script))
}

// beginLong starts a command that would run for a minute, and sees that it has begun.
func (m model) beginLong(t *testing.T) *mcpclient.Call {
	t.Helper()
	m.shell(t, "true")
	call := m.Begin("sandbox_run_command", command("sh", "-c", "touch begun; sleep 50; touch finished"))
	if !product.Eventually(func() bool { return strings.Contains(string(m.call(t, "workspace_list_files", nil)), "begun") }) {
		t.Fatal("the command did not begin")
	}
	return call
}

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains[T ~string](t *testing.T, text T, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(string(text), part) {
			t.Errorf("%q is not in %.2000q", part, text)
		}
	}
}

func wantFile(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); string(got) != want {
		t.Errorf("%q holds %.200q (%v), want %.200q", path, got, err, want)
	}
}
