package config

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// DefaultListen is where the service listens, and so where clients look for it.
const DefaultListen = "127.0.0.1:7070"

// TLS names a server's certificate chain and private key, in PEM.
type TLS struct {
	CertificateFile string `yaml:"certificate_file"`
	KeyFile         string `yaml:"key_file"`
}

// NodeListener is a second port of control's, with only the reapers' route and health.
type NodeListener struct {
	// Listen is empty for none.
	Listen string `yaml:"listen"`
	TLS    TLS    `yaml:"tls"`
}

// Database says where control keeps its records.
type Database struct {
	// URL is the reference of a secret that holds PostgreSQL's URL. Empty means
	// SQLite, in the data directory.
	URL            string `yaml:"url"`
	MaxConnections int64  `yaml:"max_connections"`
}

// Quota caps what a tenant, and each owner within it, may have at once.
type Quota struct {
	SandboxesPerTenant int64 `yaml:"sandboxes_per_tenant"`
	SandboxesPerOwner  int64 `yaml:"sandboxes_per_owner"`
	// WorkspacesPerTenant counts the persistent ones.
	WorkspacesPerTenant    int64         `yaml:"workspaces_per_tenant"`
	ImageBytesPerTenant    sandbox.Bytes `yaml:"image_bytes_per_tenant"`
	ArtifactBytesPerTenant sandbox.Bytes `yaml:"artifact_bytes_per_tenant"`
}

// Audit bounds what is kept of the past.
type Audit struct {
	// Retention also covers the records of sandboxes and runs that have ended.
	Retention sandbox.Duration `yaml:"retention"`
	MaxEvents int64            `yaml:"max_events"`
}

const year = 365 * 24 * time.Hour

func (s *Settings) checkServer() error {
	return cmp.Or(
		s.checkAddress("listen", s.Listen),
		s.checkTLS("tls", s.TLS),
		s.checkNodeListener(),
		s.durationIn("shutdown_grace", s.ShutdownGrace, 0, time.Hour),
		s.durationIn("idle_timeout", s.IdleTimeout, time.Second, year),
		s.countIn("database.max_connections", s.Database.MaxConnections, 2, 1000),
		s.countIn("quota.sandboxes_per_tenant", s.Quota.SandboxesPerTenant, 1, 1_000_000),
		s.countIn("quota.sandboxes_per_owner", s.Quota.SandboxesPerOwner, 1, 1_000_000),
		s.countIn("quota.workspaces_per_tenant", s.Quota.WorkspacesPerTenant, 0, 10_000_000),
		s.sizeUpTo("quota.image_bytes_per_tenant", s.Quota.ImageBytesPerTenant, 1<<50),
		s.sizeUpTo("quota.artifact_bytes_per_tenant", s.Quota.ArtifactBytesPerTenant, 1<<50),
		s.durationIn("audit.retention", s.Audit.Retention, time.Hour, 10*year),
		s.countIn("audit.max_events", s.Audit.MaxEvents, 1000, 1e12),
	)
}

func (s *Settings) checkNodeListener() error {
	own := s.NodeListener
	if own == (NodeListener{}) {
		return nil
	}
	return cmp.Or(
		s.checkAddress("node_listener.listen", own.Listen),
		s.checkTLS("node_listener.tls", own.TLS),
		s.needNodeSetting("node_listener.tls", own.TLS.CertificateFile, "give it a certificate_file and a key_file"),
	)
}

// CheckListener refuses to serve without credentials to anyone but this machine.
func (s *Settings) CheckListener() error {
	if host, _, _ := net.SplitHostPort(s.Listen); s.AuthMode == DevAuth && !IsLoopback(host) {
		return s.Blame("listen", fmt.Errorf("listen is %q and auth_mode is %q, which asks for no credential; listen on 127.0.0.1, or set auth_mode to token", s.Listen, DevAuth))
	}
	return nil
}

// IsLoopback reports whether a host, without its port, can only be this machine.
func IsLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}

func (s *Settings) checkAddress(setting, address string) error {
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return s.Blame(setting, fmt.Errorf("%s is %.80q; write a host and a port, like %s", setting, address, DefaultListen))
	}
	return nil
}

func (s *Settings) checkTLS(setting string, files TLS) error {
	if (files.CertificateFile == "") != (files.KeyFile == "") {
		return s.Blame(setting, fmt.Errorf("%s has only one of certificate_file and key_file; set both", setting))
	}
	return nil
}

func (s *Settings) countIn(setting string, value, least, most int64) error {
	if value < least || value > most {
		return s.Blame(setting, fmt.Errorf("%s is %d; it must be from %d to %d", setting, value, least, most))
	}
	return nil
}

func (s *Settings) durationIn(setting string, value sandbox.Duration, least, most time.Duration) error {
	return s.Blame(setting, value.CheckRange(setting, least, most))
}
