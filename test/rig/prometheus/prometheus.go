//go:build linux

// Package prometheus runs Debian's Prometheus and promtool, which are unpacked and never installed.
package prometheus

import (
	"bytes"
	"net"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/internal/debian"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

func command(tb testing.TB, program string, args ...string) *exec.Cmd {
	tb.Helper()
	// Debian's later releases have promtool in a package of its own.
	packages := []string{"prometheus"}
	if exec.Command("apt-cache", "show", "promtool").Run() == nil {
		packages = append(packages, "promtool")
	}
	directory, err := debian.Unpacked("prometheus", packages...)
	if err != nil {
		tb.Fatal(err)
	}
	return exec.Command(filepath.Join(directory, "usr/bin", program), args...)
}

// Tool returns `promtool ARG...`. The first call on a machine downloads it.
func Tool(tb testing.TB, args ...string) *exec.Cmd { return command(tb, "promtool", args...) }

// Server is a running Prometheus.
type Server struct{ api *product.Caller }

// Start starts one on loopback, until the test ends.
func Start(tb testing.TB, configFile string) *Server {
	tb.Helper()
	reserved, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	reserved.Close()
	var log bytes.Buffer
	cmd := command(tb, "prometheus", "--config.file", configFile, "--storage.tsdb.path", tb.TempDir(), "--web.listen-address", reserved.Addr().String())
	cmd.Stderr, cmd.SysProcAttr = &log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		_ = cmd.Process.Kill() // Its data goes with the test.
		if _ = cmd.Wait(); tb.Failed() {
			tb.Logf("Prometheus's log:\n%s", &log)
		}
	})
	return &Server{&product.Caller{URL: "http://" + reserved.Addr().String(), HTTP: http.DefaultClient}}
}

// Await waits for a query to have a result, and reports whether it did.
func (s *Server) Await(tb testing.TB, query string) bool {
	tb.Helper()
	return product.Eventually(func() bool {
		reply, err := s.api.Try(tb.Context(), "GET /api/v1/query?query="+url.QueryEscape(query), nil)
		return err == nil && reply.Body.Get("data.result.0") != "<missing>"
	})
}
