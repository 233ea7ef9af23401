//go:build linux

package product

import (
	"crypto/rand"
	"encoding/json"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Server is a real `glovebox serve`. Its own [Caller] has no credential.
type Server struct {
	daemon
	*Caller
	// These may change between lives.
	Settings string
	Env      []string
	DataDir  string

	installation        *Installation
	address, configFile string
}

// Serve starts a server with a settings file, until the test ends.
func (i *Installation) Serve(tb testing.TB, settings string) *Server {
	tb.Helper()
	s := i.NewServer(tb)
	s.Settings = settings
	s.Start(tb)
	return s
}

// NewServer returns a server that has its URL, for nodes to be told, and has not started.
func (i *Installation) NewServer(tb testing.TB) *Server {
	tb.Helper()
	reserved, err := net.Listen("tcp", "127.0.0.1:0")
	must(tb, err)
	must(tb, reserved.Close())
	transport := &http.Transport{MaxIdleConnsPerHost: 64}
	tb.Cleanup(transport.CloseIdleConnections)
	s := &Server{
		Caller:  &Caller{URL: "http://" + reserved.Addr().String(), HTTP: &http.Client{Transport: transport}},
		DataDir: i.DataDir, installation: i, address: reserved.Addr().String(),
		configFile: filepath.Join(filepath.Dir(i.DataDir), "control-"+rand.Text()+".yaml"),
	}
	s.stopWithTest(tb, "the server")
	return s
}

// NewReplica is NewServer for one that shares no file with the others.
func (i *Installation) NewReplica(tb testing.TB) *Server {
	tb.Helper()
	s := i.NewServer(tb)
	s.DataDir = strings.TrimSuffix(s.configFile, ".yaml")
	i.addDataDir(tb, s.DataDir)
	return s
}

// Command returns `glovebox ARG...`, with the server's settings and data directory.
func (s *Server) Command(tb testing.TB, args ...string) *exec.Cmd {
	tb.Helper()
	must(tb, os.WriteFile(s.configFile, []byte(s.Settings), 0o644))
	cmd := s.installation.Command(append([]string{"--data-dir", s.DataDir, "--config", s.configFile}, args...)...)
	cmd.Env = append(cmd.Env, s.Env...)
	return cmd
}

// Start stops the server if it is running, and starts it on the same port.
func (s *Server) Start(tb testing.TB, args ...string) {
	tb.Helper()
	must(tb, s.Stop())
	// Only a first start with TLS changes it, and callers may be reading it during any other.
	if url := s.launch(tb, s.Command(tb, append([]string{"serve", "--listen", s.address}, args...)...), "url"); url != s.URL {
		s.URL = url
	}
}

// ServeAsTyped runs a command line that starts a server, from the directory that
// holds bin/, until the test ends. It is for a sealed network, where the
// default port is free, and for an installation without root, whose default data directory is its own.
func (i *Installation) ServeAsTyped(tb testing.TB, line string) {
	tb.Helper()
	cmd := i.Command()
	cmd.Args, cmd.Dir = strings.Fields(line), filepath.Dir(i.Programs)
	cmd.Path, cmd.Env = cmd.Args[0], []string{"XDG_DATA_HOME=" + i.WorkDir}
	i.addDataDir(tb, filepath.Join(i.WorkDir, "glovebox"))
	var server daemon
	server.stopWithTest(tb, "the server")
	server.launch(tb, cmd, "url")
}

// NewKey makes an API key as the operator would, and returns a caller that presents it.
func (s *Server) NewKey(tb testing.TB, tenant string, flags ...string) *Caller {
	tb.Helper()
	outcome := Finish(tb, s.Command(tb, append([]string{"key", "create", "--json", "--tenant", tenant}, flags...)...))
	var key struct{ Secret string }
	if err := json.Unmarshal([]byte(outcome.Stdout), &key); err != nil || key.Secret == "" {
		tb.Fatalf("making a key: %v: %+v", err, outcome)
	}
	return s.With("Authorization", "Bearer "+key.Secret)
}
