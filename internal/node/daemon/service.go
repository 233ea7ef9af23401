package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/datadir"
	"github.com/glovebox-sh/glovebox/internal/node/image"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/tlsfiles"
	"github.com/glovebox-sh/glovebox/internal/wire/nodewire"
)

// RunService runs the node that a settings file describes. A dataDir or an id
// that is not empty wins over the file's.
func RunService(configFile, dataDir, id string) error {
	settings, err := loadService(configFile, id)
	if err != nil {
		return err
	}
	if dataDir = cmp.Or(dataDir, settings.DataDir); dataDir == "" {
		if dataDir, err = datadir.Default(); err != nil {
			return err
		}
	}
	d := &daemon{settings: settings.ForNode(dataDir)}
	d.settings.NodeID = settings.Node.ID
	// The confined process has no environment, and may look like root, so it
	// couldn't work out the default directory.
	if err := confine(d.settings, []string{"--config", configFile, "--data-dir", dataDir, "--id", settings.Node.ID}); err != nil {
		return err
	}
	if err := d.connect(settings); err != nil {
		return err
	}
	return d.run()
}

func loadService(path, id string) (*config.Settings, error) {
	// The confined process reads it again.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("the settings file %q is not a regular file; check the path", path)
	}
	var overrides []config.Override
	if id != "" {
		overrides = append(overrides, config.Override{Setting: "node.id", Origin: "--id", Apply: func(s *config.Settings) { s.Node.ID = id }})
	}
	settings, err := config.Load(path, overrides...)
	if err != nil {
		return nil, err
	}
	return settings, settings.CheckNodeService()
}

// connect reads the node's secrets, and makes its ties to control.
func (d *daemon) connect(settings *config.Settings) error {
	own := settings.Node
	if err := cmp.Or(
		settings.Blame("node.credential_file", checkHidden(own.CredentialFile)),
		settings.Blame("node.tls.key_file", checkHidden(own.TLS.KeyFile)),
	); err != nil {
		return err
	}
	credential, err := nodewire.ReadCredential(own.CredentialFile)
	if err != nil {
		return settings.Blame("node.credential_file", err)
	}
	serverTLS, err := tlsfiles.Server(own.TLS.CertificateFile, own.TLS.KeyFile)
	if err != nil {
		return settings.Blame("node.tls", err)
	}
	clientTLS, err := tlsfiles.Client(own.ControlCAFile)
	if err != nil {
		return settings.Blame("node.control_ca_file", err)
	}
	d.judge = nodewire.DialJudge(own.ControlURL, clientTLS, own.ID, credential)
	d.serve = func(ctx context.Context, node sandbox.Node, shutdown func() error) error {
		listener, err := net.Listen("tcp", own.Listen)
		if err != nil {
			return errors.Join(settings.Blame("node.listen", fmt.Errorf("%w; choose another node.listen", err)), shutdown())
		}
		d.log.Info("listening", "node", own.ID, "address", listener.Addr().String(), "mechanisms", settings.Offered())
		return nodewire.ServeTLS(ctx, listener, serverTLS, credential, node, shutdown, d.log)
	}
	return nil
}

// checkHidden refuses a secret that a sandbox could read. One that doesn't exist
// is for its reader to explain.
func checkHidden(path string) error {
	switch shown, err := image.HostShows(path); {
	case errors.Is(err, os.ErrNotExist):
		return nil
	case err != nil:
		return fmt.Errorf("can't tell whether sandboxes would see %q (%w); check the path", path, err)
	case shown:
		return fmt.Errorf("the host image shows %q to sandboxes; move it to a place like /etc/glovebox", path)
	}
	return nil
}
