package cli

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/glovebox-sh/glovebox/client"
	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// A press of Tab gets a prompt answer, or none.
const (
	completionTimeout = 2 * time.Second
	maxCompletions    = 200
)

// addCompletions has Tab offer what each command and flag beneath root takes.
func addCompletions(root *cobra.Command) {
	sandboxes := fromServer(func(c *client.Client, ctx context.Context) iter.Seq2[*client.SandboxInfo, error] {
		return c.Sandboxes(ctx, nil)
	},
		func(s *client.SandboxInfo) string { return s.ID })
	artifacts := fromServer(func(c *client.Client, ctx context.Context) iter.Seq2[*client.Artifact, error] {
		return c.Artifacts(ctx, client.ArtifactFilter{})
	},
		func(a *client.Artifact) string { return a.ID })
	pending := fromServer(func(c *client.Client, ctx context.Context) iter.Seq2[*client.Approval, error] {
		return c.Approvals(ctx, "pending")
	},
		func(a *client.Approval) string { return a.ID })
	var kindNames []string
	for _, k := range kinds {
		kindNames = append(kindNames, k.singular)
	}
	firstArguments := map[string]cobra.CompletionFunc{
		"sandbox exec": sandboxes, "sandbox shell": sandboxes, "sandbox delete": sandboxes, "egress log": sandboxes,
		"artifact get": artifacts, "artifact import": artifacts, "artifact delete": artifacts,
		"approval get": pending, "approval approve": pending, "approval deny": pending, "approval cancel": pending,
		"get": among(kindNames...), "delete": among(kindNames...),
	}
	flags := map[string]cobra.CompletionFunc{
		"configuration": fromServer((*client.Client).Configurations, func(c *client.Configuration) string { return c.ID }),
		"mechanism":     among(sandbox.GVisor, sandbox.MicroVM, sandbox.Docker),
		"scope":         among(auth.Scopes()...),
	}
	for commands := root.Commands(); len(commands) > 0; commands = append(commands[1:len(commands):len(commands)], commands[0].Commands()...) {
		cmd := commands[0]
		if complete := firstArguments[strings.TrimPrefix(cmd.CommandPath(), root.Name()+" ")]; complete != nil {
			cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
				if len(args) > 0 {
					return nil, cobra.ShellCompDirectiveDefault
				}
				return complete(cmd, args, typed)
			}
		}
		for name, complete := range flags {
			_ = cmd.RegisterFlagCompletionFunc(name, complete) // Most commands have no such flag.
		}
	}
}

func among[T ~string](choices ...T) cobra.CompletionFunc {
	var names []string
	for _, choice := range choices {
		names = append(names, fmt.Sprint(choice))
	}
	return cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp)
}

// fromServer completes with the ids in one of a server's lists.
func fromServer[T any](list func(*client.Client, context.Context) iter.Seq2[T, error], idOf func(T) string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) (ids []string, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		var f serverFlags
		if flag := cmd.Flag("server"); flag != nil {
			f = serverFlags{url: flag.Value.String(), caFile: cmd.Flag("ca-file").Value.String()}
		}
		// A shell has nowhere to show an error.
		_ = f.call(ctx, func(ctx context.Context, c *client.Client, _ []string) error {
			for item, err := range list(c, ctx) {
				if err != nil || len(ids) == maxCompletions {
					return err
				}
				// A shell may expand what it is offered, so the server must not choose it freely.
				if id := idOf(item); strings.Trim(id, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-") == "" {
					ids = append(ids, id)
				}
			}
			return nil
		}, nil)
		return ids, cobra.ShellCompDirectiveNoFileComp
	}
}
