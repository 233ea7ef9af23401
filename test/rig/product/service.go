//go:build linux

package product

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/wire/nodewire"
	"github.com/glovebox-sh/glovebox/test/rig/certs"
)

// ServiceOptions describe a node that is a service of its own.
type ServiceOptions struct {
	// ControlURL need not answer yet.
	ControlURL string
	// Settings is more YAML for the top level of its file, and NodeSettings for
	// the section `node`, as in "reaper_interval: 100ms". Neither is indented.
	Settings, NodeSettings string
}

// Service is `glovebox-node --config FILE`, on loopback. Its client outlasts a
// restart, and its sandboxes boot the host image unless Digest is changed.
type Service struct {
	*Client
	// Remote is its entry in control's settings.
	Remote     config.RemoteNode
	Credential nodewire.Credential
	Authority  *certs.Authority
	DataDir    string
	ConfigFile string

	installation *Installation
	// settings returns the file's text.
	settings func(listen string) string
	cmd      *exec.Cmd
	ended    chan struct{}
	log      nodeLog
}

// StartService starts a node with a data directory of its own, until the test ends.
func (i *Installation) StartService(tb testing.TB, options ServiceOptions) *Service {
	tb.Helper()
	top := filepath.Join(filepath.Dir(i.DataDir), "node-"+strings.ToLower(rand.Text()[:8]))
	must(tb, os.Mkdir(top, 0o755))
	s := &Service{
		Authority: certs.NewAuthority(tb, top), DataDir: filepath.Join(top, "data"), ConfigFile: filepath.Join(top, "node.yaml"),
		installation: i,
	}
	i.addDataDir(tb, s.DataDir)
	s.Remote = config.RemoteNode{ID: filepath.Base(top), Pool: config.DefaultPool, CredentialFile: filepath.Join(top, "credential"), CAFile: s.Authority.File}
	must(tb, os.WriteFile(s.Remote.CredentialFile, []byte(rand.Text()+rand.Text()+"\n"), 0o644))
	var err error
	s.Credential, err = nodewire.ReadCredential(s.Remote.CredentialFile)
	must(tb, err)
	pair := s.Authority.Issue(tb)
	s.settings = func(listen string) string {
		node := fmt.Sprintf("node:\nid: %s\nlisten: %s\ntls: {certificate_file: %q, key_file: %q}\ncredential_file: credential\ncontrol_url: %q\n%s",
			s.Remote.ID, listen, pair.CertificateFile, pair.KeyFile, options.ControlURL, options.NodeSettings)
		return fmt.Sprintf("data_dir: data\n%s\n%s\n", strings.ReplaceAll(node, "\n", "\n  "), options.Settings)
	}
	tb.Cleanup(func() {
		err := s.Stop()
		if tb.Failed() || err != nil {
			tb.Logf("the log of %s:\n%.20000s", s.Remote.ID, s.Log())
		}
		must(tb, err)
	})
	s.Remote.URL = "https://" + s.start(tb, "127.0.0.1:0")

	settings, err := config.Load(s.ConfigFile)
	must(tb, err)
	client, closeIdle := nodewire.DialTLS(s.Remote.URL, s.Authority.Client(), s.Credential)
	tb.Cleanup(closeIdle)
	s.Client = &Client{Node: client, Digest: sandbox.HostImage, granted: settings.GrantedEgress()}
	return s
}

// NodeCommand returns `glovebox-node ARG...`, with an empty environment.
func (i *Installation) NodeCommand(args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(i.Programs, "glovebox-node"), args...)
	cmd.Dir, cmd.Env = i.WorkDir, []string{}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: i.user}
	return cmd
}

// start returns the address that the node says it listens on.
func (s *Service) start(tb testing.TB, listen string) (address string) {
	tb.Helper()
	must(tb, os.WriteFile(s.ConfigFile, []byte(s.settings(listen)), 0o644))
	earlier := len(s.Log())
	cmd, ended := s.installation.NodeCommand("--config", s.ConfigFile), make(chan struct{})
	cmd.Stderr = &s.log
	// A test that crashes runs no cleanup.
	cmd.SysProcAttr.Pdeathsig = syscall.SIGTERM
	started := make(chan error)
	go func() {
		// The signal comes when the thread that started the process ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(ended)
		started <- cmd.Start()
		_ = cmd.Wait() // Its state says it all.
	}()
	must(tb, <-started)
	s.cmd, s.ended = cmd, ended
	Eventually(func() bool {
		_, line, _ := strings.Cut(s.Log()[earlier:], " msg=listening ")
		_, _ = fmt.Sscanf(line, "node="+s.Remote.ID+" address=%s", &address) // It stays empty until the line comes.
		return address != "" || isClosed(ended)
	})
	if address == "" {
		tb.Fatalf("the node did not start:\n%s", s.Log()[earlier:])
	}
	return address
}

// Kill sends SIGKILL to the process that was started, and waits for it. What the
// node leaves, only a restart reclaims.
func (s *Service) Kill() { s.end(syscall.SIGKILL) }

// Stop sends SIGTERM, and fails unless the node exits with 0. It does nothing
// after a Kill or a Stop.
func (s *Service) Stop() error {
	if state := s.end(syscall.SIGTERM); state != nil && !state.Success() {
		return fmt.Errorf("the node %s ended with %s", s.Remote.ID, state)
	}
	return nil
}

func (s *Service) end(signal syscall.Signal) *os.ProcessState {
	cmd := s.cmd
	if cmd == nil {
		return nil
	}
	s.cmd = nil
	_ = cmd.Process.Signal(signal) // It may have ended by itself.
	<-s.ended
	return cmd.ProcessState
}

// Restart stops the node if it is running, and starts it on the same port.
func (s *Service) Restart(tb testing.TB) {
	tb.Helper()
	must(tb, s.Stop())
	s.start(tb, strings.TrimPrefix(s.Remote.URL, "https://"))
}

// Log returns what the node has logged, in all of its lives.
func (s *Service) Log() string { return s.log.String() }

// NodesYAML returns the setting `nodes`, which lists the services for control.
func NodesYAML(services ...*Service) string {
	var text strings.Builder
	text.WriteString("nodes:\n")
	for _, s := range services {
		r := s.Remote
		fmt.Fprintf(&text, "  - {id: %s, url: %q, pool: %s, credential_file: %q, ca_file: %q}\n", r.ID, r.URL, r.Pool, r.CredentialFile, r.CAFile)
	}
	return text.String()
}
