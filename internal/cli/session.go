package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/embedded"
	"github.com/glovebox-sh/glovebox/internal/control/environment"
	"github.com/glovebox-sh/glovebox/internal/control/images"
	"github.com/glovebox-sh/glovebox/internal/control/secret"
	"github.com/glovebox-sh/glovebox/internal/datadir"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// globalFlags are those of every command.
type globalFlags struct {
	configFile string
	verbose    bool
	overrides
}

func (g *globalFlags) register(root *cobra.Command) {
	flags := root.PersistentFlags()
	textFlag(flags, &g.configFile, "config", "read settings from this YAML `FILE`")
	flags.BoolVar(&g.verbose, "verbose", false, "print the node's log")
	override(&g.overrides, flags, "data-dir", "data_dir", parseText[string], func(s *config.Settings) *string { return &s.DataDir },
		"keep images and workspaces in `DIR` (default /var/lib/glovebox for root, else ~/.local/share/glovebox)")
}

// session is control, for the length of one command.
type session struct {
	settings    *config.Settings
	credentials []images.Credential
	variables   *environment.Builder
	nodeLog     io.Writer
	log         *slog.Logger

	// These are set by openData and withNode.
	data    datadir.Dir
	catalog *images.Catalog
	node    *embedded.Node
}

// newSession reads and checks the settings. It changes nothing on the machine.
func (g *globalFlags) newSession() (*session, error) {
	settings, err := config.Load(g.configFile, g.overrides...)
	if err != nil {
		return nil, err
	}
	s := &session{settings: settings, nodeLog: io.Discard}
	if g.verbose {
		s.nodeLog = os.Stderr
	}
	s.log = slog.New(slog.NewTextHandler(s.nodeLog, nil))
	var ownSecrets []string
	for _, reference := range settings.SecretReferences() {
		if name, ok := secret.Reference(*reference).Variable(); ok {
			ownSecrets = append(ownSecrets, name)
		}
	}
	for i, registry := range settings.Registries {
		credential := images.Credential{Registry: registry.Registry, Username: registry.Username, Password: secret.Reference(registry.Password), Tenants: registry.Tenants}
		if err := credential.Validate(); err != nil {
			return nil, settings.Blame(fmt.Sprintf("registries[%d]", i), err)
		}
		s.credentials = append(s.credentials, credential)
	}
	s.variables = environment.NewBuilder(ownSecrets...)
	return s, s.passVariables()
}

func (s *session) passVariables() error {
	for i, name := range s.settings.Environment.Pass {
		if err := s.variables.Pass(name, os.LookupEnv); err != nil {
			return s.settings.Blame(fmt.Sprintf("environment.pass[%d]", i), err)
		}
	}
	if s.settings.Environment.PassFile == "" {
		return nil
	}
	names, err := environment.ReadList(s.settings.Environment.PassFile)
	if err != nil {
		say("configuration error: %v; no variable is passed to the sandbox", s.settings.Blame("environment.pass_file", err))
		s.variables.PassNothing()
	}
	for _, name := range names {
		if err := s.variables.Pass(name, os.LookupEnv); err != nil {
			return s.settings.Blame("environment.pass_file", err)
		}
	}
	return nil
}

func (s *session) dataPath() (string, error) {
	if s.settings.DataDir == "" {
		return datadir.Default()
	}
	return s.settings.DataDir, nil
}

func (s *session) openData() error {
	path, err := s.dataPath()
	if err != nil {
		return err
	}
	if s.data, err = datadir.Open(path); err != nil {
		return err
	}
	s.settings.DataDir = string(s.data)
	s.catalog, err = images.Open(s.data.Catalog())
	return s.data.Explain(err)
}

func programsDirectory() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", fmt.Errorf("can't find this program's own directory: %w", err)
	}
	return filepath.Dir(self), nil
}

// withNode runs a node for as long as use takes.
func (s *session) withNode(ctx context.Context, use func() error) (err error) {
	programs, err := programsDirectory()
	if err != nil {
		return err
	}
	settings := s.settings.ForNode(string(s.data))
	// Only a server has requests to trace.
	settings.Telemetry.Traces.Endpoint = ""
	s.node, err = embedded.Start(ctx, programs, settings, s.nodeLog)
	if err != nil {
		return err
	}
	err = use()
	// What the node says of its own end explains more than a broken call does.
	if closeErr := s.node.Close(); closeErr != nil {
		return closeErr
	}
	return err
}

// resolveImage turns the image's name into a digest, once.
func (s *session) resolveImage() (sandbox.Digest, error) {
	entry, err := s.catalog.Resolve(s.settings.Image)
	if err != nil {
		return "", err
	}
	s.log.Info("resolved the image", "image", s.settings.Image, "digest", entry.Digest)
	return entry.Digest, s.settings.Production().Check(sandbox.Description{Mechanism: s.settings.Mechanism}, entry.Digest)
}

// localTenant owns the sandboxes that the command line starts for itself.
const localTenant = "local"

// provision starts a sandbox, which ends with the node.
func (s *session) provision(ctx context.Context, digest sandbox.Digest, variables map[string]string) (sandbox.Handle, error) {
	bar := newProgressBar()
	image, err := s.catalog.Install(ctx, s.node, digest, bar.update)
	bar.clear()
	if err != nil {
		return sandbox.Handle{}, err
	}
	spec := sandbox.Spec{
		EnvironmentID: uuid.NewString(), TenantID: localTenant, RunID: uuid.NewString(), LeaseEpoch: 1,
		ImageDigest: digest, Limits: s.settings.Limits, OnQuota: s.settings.OnQuota, Filter: s.settings.Process.InnerFilter,
		Egress: s.settings.GrantedEgress(),
	}
	if spec.Environment, err = s.variables.Build(spec.EnvironmentID, image, variables); err != nil {
		return sandbox.Handle{}, err
	}
	return s.node.Provision(ctx, spec)
}
