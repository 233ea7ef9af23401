//go:build linux

package product

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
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
	daemon
	*Client
	// Options may change between lives.
	Options ServiceOptions
	// Remote is its entry in control's settings.
	Remote     config.RemoteNode
	Credential nodewire.Credential
	Authority  *certs.Authority
	DataDir    string
	ConfigFile string

	installation *Installation
	// settings returns the file's text.
	settings func(listen string) string
}

// StartService starts a node with a data directory of its own, until the test ends.
func (i *Installation) StartService(tb testing.TB, options ServiceOptions) *Service {
	tb.Helper()
	top := filepath.Join(filepath.Dir(i.DataDir), "node-"+strings.ToLower(rand.Text()[:8]))
	must(tb, os.Mkdir(top, 0o755))
	s := &Service{
		Authority: certs.NewAuthority(tb, top), DataDir: filepath.Join(top, "data"), ConfigFile: filepath.Join(top, "node.yaml"),
		Options: options, installation: i,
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
			s.Remote.ID, listen, pair.CertificateFile, pair.KeyFile, s.Options.ControlURL, s.Options.NodeSettings)
		return fmt.Sprintf("data_dir: data\n%s\n%s\n", strings.ReplaceAll(node, "\n", "\n  "), s.Options.Settings)
	}
	s.stopWithTest(tb, s.Remote.ID)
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
func (s *Service) start(tb testing.TB, listen string) string {
	tb.Helper()
	must(tb, os.WriteFile(s.ConfigFile, []byte(s.settings(listen)), 0o644))
	return s.launch(tb, s.installation.NodeCommand("--config", s.ConfigFile), "address")
}

// Restart stops the node if it is running, and starts it on the same port.
func (s *Service) Restart(tb testing.TB) {
	tb.Helper()
	must(tb, s.Stop())
	s.start(tb, strings.TrimPrefix(s.Remote.URL, "https://"))
}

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
