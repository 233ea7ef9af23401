package config

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// maxReaperInterval is also the default: a setting can only make reaping prompter.
const maxReaperInterval = time.Minute

// DefaultPool is the pool of a node, or of a class, that names none.
const DefaultPool = "default"

// RemoteNode is a node that runs as a service of its own, as control sees it.
type RemoteNode struct {
	ID   string `yaml:"id"`
	URL  string `yaml:"url"`
	Pool string `yaml:"pool"`
	// Pools are those that it serves besides, as a node on Kubernetes can.
	Pools []string `yaml:"pools"`
	// CredentialFile holds the same text as the node's own.
	CredentialFile string `yaml:"credential_file"`
	CAFile         string `yaml:"ca_file"`
}

// AllPools returns every pool that the node serves.
func (n RemoteNode) AllPools() []string {
	return append([]string{cmp.Or(n.Pool, DefaultPool)}, n.Pools...)
}

// NodeService is what such a node reads about itself.
type NodeService struct {
	ID             string `yaml:"id"`
	Listen         string `yaml:"listen"`
	TLS            TLS    `yaml:"tls"`
	CredentialFile string `yaml:"credential_file"`
	ControlURL     string `yaml:"control_url"`
	ControlCAFile  string `yaml:"control_ca_file"`
	// ReaperInterval also applies to the node that is control's child.
	ReaperInterval sandbox.Duration `yaml:"reaper_interval"`
}

const maxNameLength = 63

// checkNodes also gives each node without a pool the default one.
func (s *Settings) checkNodes() error {
	err := s.checkNodeService()
	for i := range s.Nodes {
		s.Nodes[i].Pool = cmp.Or(s.Nodes[i].Pool, DefaultPool)
		err = cmp.Or(err, s.checkRemoteNode(i))
	}
	return err
}

func (s *Settings) checkRemoteNode(i int) error {
	node, at := s.Nodes[i], fmt.Sprintf("nodes[%d]", i)
	err := cmp.Or(
		s.needNodeSetting(at+".id", node.ID, "give the node's own node.id"),
		s.checkNodeName(at+".id", node.ID),
		s.needNodeSetting(at+".url", node.URL, "write it like https://node-1.internal:7071"),
		s.checkNodeURL(at+".url", node.URL, false),
		s.checkNodeName(at+".pool", node.Pool),
		s.needNodeSetting(at+".credential_file", node.CredentialFile, "name a copy of the node's own"),
	)
	for j, pool := range node.Pools {
		setting := fmt.Sprintf("%s.pools[%d]", at, j)
		err = cmp.Or(err, s.needNodeSetting(setting, pool, "name a pool"), s.checkNodeName(setting, pool))
	}
	if err != nil {
		return err
	}
	if first := slices.IndexFunc(s.Nodes, func(other RemoteNode) bool { return other.ID == node.ID }); first < i {
		return s.Blame(at+".id", fmt.Errorf("%s.id is %q, and so is that of nodes[%d]; give each node its own", at, node.ID, first))
	}
	if first := slices.IndexFunc(s.Nodes, func(other RemoteNode) bool { return other.URL == node.URL }); first < i {
		return s.Blame(at+".url", fmt.Errorf("%s.url is that of nodes[%d]; list each node once", at, first))
	}
	return nil
}

// checkNodeService checks what is set. Only glovebox-node needs it all.
func (s *Settings) checkNodeService() error {
	return cmp.Or(
		s.checkNodeName("node.id", s.Node.ID),
		s.checkAddress("node.listen", cmp.Or(s.Node.Listen, DefaultListen)),
		s.checkTLS("node.tls", s.Node.TLS),
		s.checkNodeURL("node.control_url", s.Node.ControlURL, true),
		s.durationIn("node.reaper_interval", s.Node.ReaperInterval, 100*time.Millisecond, maxReaperInterval),
	)
}

// CheckNodeService refuses to run a node as a service without all that it needs.
func (s *Settings) CheckNodeService() error {
	return cmp.Or(
		s.needNodeSetting("node.id", s.Node.ID, "give the id that control's nodes list has for it"),
		s.needNodeSetting("node.listen", s.Node.Listen, "write a host and a port, like 0.0.0.0:7071"),
		s.needNodeSetting("node.tls", s.Node.TLS.CertificateFile, "give it a certificate_file and a key_file"),
		s.needNodeSetting("node.credential_file", s.Node.CredentialFile, "name a file made with `openssl rand -hex 32`"),
		s.needNodeSetting("node.control_url", s.Node.ControlURL, "give the address of `glovebox serve`"),
		s.checkKubernetesNode(),
	)
}

func (s *Settings) needNodeSetting(setting, value, fix string) error {
	if value == "" {
		return s.Blame(setting, fmt.Errorf("%s is not set; %s", setting, fix))
	}
	return nil
}

// checkNodeName accepts only what is safe in a path, a header and a log.
func (s *Settings) checkNodeName(setting, name string) error {
	if len(name) > maxNameLength || strings.HasPrefix(name, "-") || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-") != "" {
		return s.Blame(setting, fmt.Errorf("%s is %.80q; use up to %d lower-case letters, digits and hyphens, and begin with a letter or a digit", setting, name, maxNameLength))
	}
	return nil
}

// checkNodeURL never repeats the URL, which could hold a password.
func (s *Settings) checkNodeURL(setting, text string, plainToLoopback bool) error {
	if text == "" {
		return nil
	}
	parsed, err := url.Parse(text)
	if err == nil && parsed.Port() != "" {
		_, err = strconv.ParseUint(parsed.Port(), 10, 16)
	}
	switch {
	case err != nil || parsed.Hostname() == "" || parsed.User != nil || strings.ContainsAny(text, "?#"):
		return s.Blame(setting, fmt.Errorf("%s is not a plain URL; write it like https://HOST:PORT, with no login or query", setting))
	case parsed.Scheme == "https", plainToLoopback && parsed.Scheme == "http" && IsLoopback(parsed.Hostname()):
		return nil
	case plainToLoopback:
		return s.Blame(setting, fmt.Errorf("%s is not https; use that, or http to a loopback address", setting))
	default:
		return s.Blame(setting, fmt.Errorf("%s is not https; a node serves nothing else", setting))
	}
}
