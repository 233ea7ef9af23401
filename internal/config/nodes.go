package config

import (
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
	// CredentialFile holds the same text as the node's own.
	CredentialFile string `yaml:"credential_file"`
	CAFile         string `yaml:"ca_file"`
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

func (s *Settings) checkNodes() error {
	return s.durationIn("node.reaper_interval", s.Node.ReaperInterval, 100*time.Millisecond, maxReaperInterval)
}
