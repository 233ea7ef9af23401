package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/glovebox-sh/glovebox/client"
	"github.com/glovebox-sh/glovebox/internal/control/catalog"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/frontdoor/mcp"
)

// forgetTimeout bounds the removal of a conversation, whose sandbox would in any case end when idle.
const forgetTimeout = 10 * time.Second

// privateFlags are those that shape a private server.
var privateFlags = append([]string{"image", "mechanism", "allow"}, localFlags...)

type mcpFlags struct {
	conversation, configuration, out string
	inputs                           []string
	server                           serverFlags
}

func newMCPCommand(global *globalFlags) *cobra.Command {
	var f mcpFlags
	cmd := &cobra.Command{
		Use:   "mcp",
		Short: "Give a model its tools, over MCP on stdin and stdout",
		Long: `Give a model its tools, over MCP on stdin and stdout. An MCP client runs this.

It calls the server that is named, or else starts a private one, which opens no
port. The model has one workspace, which is removed at the end unless
--conversation names it.`,
		Example: `  glovebox mcp --in sales.csv --out results
  glovebox mcp --configuration interactive
  glovebox mcp --conversation thesis --configuration assistant
  glovebox mcp --server https://glovebox.example.com`,
		Args: exactArgs(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !f.server.named() {
				return f.servePrivately(cmd.Context(), global)
			}
			if i := slices.IndexFunc(privateFlags, cmd.Flags().Changed); i >= 0 {
				return fmt.Errorf("--%s: it is for a private server, and this command calls another; leave it out, or name no server with --server or %s", privateFlags[i], serverVariable)
			}
			return f.serveFromServer(cmd.Context())
		},
	}
	flags := cmd.Flags()
	textFlag(flags, &f.conversation, "conversation", "work in the conversation `ID`, and keep it (default a new one)")
	textFlag(flags, &f.configuration, "configuration", "make the sandbox from the configuration `ID`; interactive adds cells and processes, and assistant also keeps its files")
	flags.StringArrayVar(&f.inputs, "in", nil, "copy the file or folder at `PATH` into the workspace (repeatable)")
	textFlag(flags, &f.out, "out", "save exports in `DIR`, never overwriting (a private server's default is exports, in the data directory)")
	f.server.register(cmd, "a private one")
	registerSandboxFlags(cmd, &global.overrides)
	registerAllow(cmd, &global.overrides)
	return cmd
}

func (f *mcpFlags) serveFromServer(ctx context.Context) error {
	adapter, err := f.newAdapter(unknownBounds())
	if err != nil {
		return err
	}
	c, err := f.server.connect()
	if err != nil {
		return err
	}
	adapter.CommandFlags = " --server " + shellWord(c.URL())
	return f.serve(ctx, adapter, func(context.Context) (*client.Client, error) { return c, nil })
}

func (f *mcpFlags) servePrivately(ctx context.Context, global *globalFlags) (err error) {
	switch {
	case runtime.GOOS != "linux":
		return fmt.Errorf("sandboxes need Linux, so here this command is only a client; run `glovebox serve` on Linux, and name it with --server or %s", serverVariable)
	case f.server.caFile != "":
		return errCAWithoutServer
	case f.configuration != "" && !catalog.IsBuiltIn(f.configuration):
		return fmt.Errorf("a private server has no configuration %.140q; choose default, interactive or assistant, or name a server that has it", f.configuration)
	}
	s, err := global.newSession()
	if err != nil {
		return err
	}
	adapter, err := f.newAdapter(localBounds(s.settings))
	if err != nil {
		return err
	}
	server, err := s.newPrivateServer(f.conversation)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.close()) }()
	// A private server's artifacts can be fetched only while it runs.
	if adapter.Save == nil {
		adapter.Save = saveIn(filepath.Join(string(s.data), exportsDirectory))
	}
	adapter.CommandFlags = " --data-dir " + shellWord(string(s.data))
	server.warm()
	return f.serve(ctx, adapter, server.connect)
}

// newAdapter checks the flags, and changes nothing.
func (f *mcpFlags) newAdapter(b bounds) (*mcp.Adapter, error) {
	for flag, id := range map[string]string{"--conversation": f.conversation, "--configuration": f.configuration} {
		if err := fault.CheckName(flag, id); err != nil && id != "" {
			return nil, err
		}
	}
	a := &mcp.Adapter{Conversation: f.conversation, Configuration: f.configuration}
	if a.Conversation == "" {
		a.Conversation = "mcp-" + strings.ToLower(rand.Text())
	}
	if len(f.inputs) > 0 {
		in, err := newInputs(f.inputs, b, client.SandboxSpec{ConversationID: a.Conversation, ConfigurationID: a.Configuration})
		if err != nil {
			return nil, err
		}
		a.Inputs, a.Prepare = in.description, in.prepare
	}
	if f.out == "" {
		return a, nil
	}
	out, err := filepath.Abs(f.out)
	a.Save = saveIn(out)
	return a, errors.Join(err, checkDestination(f.out))
}

func saveIn(directory string) func(context.Context, *client.Client, string) (string, error) {
	return func(ctx context.Context, c *client.Client, id string) (string, error) {
		if err := os.MkdirAll(directory, 0o777); err != nil {
			return "", err
		}
		return saveArtifact(ctx, c, id, directory)
	}
}

func (f *mcpFlags) serve(ctx context.Context, adapter *mcp.Adapter, connect func(context.Context) (*client.Client, error)) error {
	var used atomic.Bool
	adapter.Connect = func(ctx context.Context) (*client.Client, error) {
		c, err := connect(ctx)
		used.CompareAndSwap(false, err == nil)
		return c, err
	}
	if isTerminal(os.Stdin) {
		say("waiting for an MCP client's messages on stdin; put this command in a client's settings, or press Ctrl-D")
	}
	err := adapter.ServeStream(ctx, os.Stdin, os.Stdout)
	if f.conversation == "" && used.Load() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), forgetTimeout)
		defer cancel()
		if err := adapter.Forget(ctx); err != nil {
			say("can't remove the conversation %s, whose sandbox will end when idle: %v", adapter.Conversation, err)
		}
	}
	return err
}

var plainWordPattern = regexp.MustCompile(`^[\w/.:@-]+$`)

// shellWord quotes text for a command line that a user may paste.
func shellWord(text string) string {
	if plainWordPattern.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
