package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/glovebox-sh/glovebox/client"
	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/tlsfiles"
)

const (
	serverVariable = "GLOVEBOX_SERVER"
	caVariable     = "GLOVEBOX_CA_FILE"
	// keyVariable has no flag, since any user can read a process's arguments.
	keyVariable = "GLOVEBOX_API_KEY"
)

// localFlags are the root's, which mean nothing to a client.
var localFlags = []string{"config", "data-dir", "verbose"}

const notForClients = "it is for work on this machine, and this command calls a server"

var errCAWithoutServer = errors.New("--ca-file is for a server, and none is named; give --server, or leave it out")

// A serverAction is what a command does as a client.
type serverAction func(ctx context.Context, c *client.Client, args []string) error

// serverFlags say which server a command calls.
type serverFlags struct{ url, caFile string }

func (f *serverFlags) register(cmd *cobra.Command, otherwise string) {
	textFlag(cmd.Flags(), &f.url, "server", "call the server at `URL`, with $"+keyVariable+" (default $"+serverVariable+", or "+otherwise+")")
	textFlag(cmd.Flags(), &f.caFile, "ca-file", "trust the certificate authorities in this PEM `FILE` (default $"+caVariable+")")
}

func (f *serverFlags) named() bool { return f.url != "" || os.Getenv(serverVariable) != "" }

// onServer makes cmd a client's command.
func onServer(cmd *cobra.Command, action serverAction) *cobra.Command {
	var f serverFlags
	f.register(cmd, "http://"+config.DefaultListen)
	// A hidden flag of the same name refuses each, and keeps it out of the help.
	refusal := errors.New(notForClients + "; leave it out")
	var dataDir string
	for _, name := range localFlags {
		if name == "data-dir" {
			textFlag(cmd.Flags(), &dataDir, name, "")
		} else {
			cmd.Flags().BoolFunc(name, "", func(string) error { return refusal })
		}
		cmd.Flags().Lookup(name).Hidden = true
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if f.named() || !slices.Contains(privateSubjects, cmd.Parent().Name()) {
			if dataDir != "" {
				return fmt.Errorf("--data-dir: %w", refusal)
			}
		} else if c, err := connectNearby(cmd.Context(), dataDir); err != nil {
			return err
		} else if c != nil {
			return action(cmd.Context(), c, args)
		}
		return f.call(cmd.Context(), action, args)
	}
	return cmd
}

// hereOrOnServer makes cmd a client's command if a server is named, and otherwise this machine's.
func hereOrOnServer(cmd *cobra.Command, global *globalFlags, here func(context.Context, *session, []string) error, there serverAction) *cobra.Command {
	var f serverFlags
	f.register(cmd, "none")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if f.named() {
			if i := slices.IndexFunc(localFlags, cmd.Flags().Changed); i >= 0 {
				return fmt.Errorf("--%s: %s; leave it out, or name no server with --server or %s", localFlags[i], notForClients, serverVariable)
			}
			return f.call(cmd.Context(), there, args)
		}
		if f.caFile != "" {
			return errCAWithoutServer
		}
		s, err := global.newSession()
		if err != nil {
			return err
		}
		return here(cmd.Context(), s, args)
	}
	return cmd
}

func (f *serverFlags) call(ctx context.Context, action serverAction, args []string) error {
	c, err := f.connect()
	if err != nil {
		return err
	}
	err = action(ctx, c, args)
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("the certificate of %s is not trusted (%w); check the address, or name its authority with --ca-file or %s", c.URL(), untrusted.Err, caVariable)
	} else if errors.Is(err, client.ErrUnauthenticated) && os.Getenv(keyVariable) == "" {
		return fmt.Errorf("%s needs a credential; put an API key or a token in %s", c.URL(), keyVariable)
	}
	return err
}

func (f *serverFlags) connect() (*client.Client, error) {
	options := []client.Option{client.WithAPIKey(os.Getenv(keyVariable))}
	if caFile := cmp.Or(f.caFile, os.Getenv(caVariable)); caFile != "" {
		trust, err := tlsfiles.Client(caFile)
		if err != nil {
			return nil, err
		}
		transport := http.DefaultTransport.(*http.Transport).Clone()
		transport.TLSClientConfig, transport.MaxIdleConnsPerHost = trust, parallelTransfers
		options = append(options, client.WithHTTPClient(&http.Client{Transport: transport}))
	}
	if f.url == "" {
		return client.FromEnvironment(options...)
	}
	return client.New(f.url, options...)
}

// sandboxNamed reads a SANDBOX argument.
func sandboxNamed(c *client.Client, name string) *client.Sandbox {
	if id, ok := strings.CutPrefix(name, conversationPrefix); ok {
		return c.Conversation(id)
	}
	return c.Sandbox(name)
}
