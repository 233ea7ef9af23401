package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/glovebox-sh/glovebox/client"
)

func newSandboxCommand() *cobra.Command {
	group := commandGroup("sandbox", "Use a server's sandboxes")
	group.Long = "Use a server's sandboxes.\n\nSANDBOX is a sandbox's id, or " + conversationPrefix + "ID for the sandbox of a conversation."
	group.AddCommand(newCreateCommand(), newListCommand(), newExecCommand(), newShellCommand(), newCopyCommand(), onServer(&cobra.Command{
		Use: "delete SANDBOX...", Aliases: []string{"rm"}, Short: "Destroy sandboxes, and their workspaces", Args: rangeArgs(1, math.MaxInt),
	}, deleteSandboxes))
	return group
}

func newCreateCommand() *cobra.Command {
	var spec client.SandboxSpec
	var labels []string
	var asJSON bool
	cmd := &cobra.Command{
		Use: "create", Short: "Start a sandbox, and print its id", Args: exactArgs(0),
		Example: "  ID=$(glovebox sandbox create --configuration interactive --label job=report)",
	}
	textFlag(cmd.Flags(), &spec.ConfigurationID, "configuration", "make it from the configuration `ID` (default default)")
	textFlag(cmd.Flags(), &spec.ConversationID, "conversation", "make it the sandbox of the conversation `ID`, unless that has one")
	cmd.Flags().StringArrayVar(&labels, "label", nil, "label it, as `NAME=VALUE` (repeatable)")
	jsonFlag(cmd, &asJSON)
	return onServer(cmd, func(ctx context.Context, c *client.Client, _ []string) (err error) {
		if spec.Labels, err = parsePairs("--label", labels); err != nil {
			return err
		}
		created, err := c.CreateSandbox(ctx, spec)
		if err != nil {
			return err
		} else if asJSON {
			return printRecord(created)
		}
		_, err = fmt.Println(printable(created.ID))
		return err
	})
}

func newListCommand() *cobra.Command {
	var entries []string
	var asJSON bool
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List the live sandboxes, oldest first", Args: exactArgs(0)}
	cmd.Flags().StringArrayVar(&entries, "label", nil, "list only those with the label `NAME=VALUE` (repeatable)")
	jsonFlag(cmd, &asJSON)
	return onServer(cmd, func(ctx context.Context, c *client.Client, _ []string) error {
		labels, err := parsePairs("--label", entries)
		if err != nil {
			return err
		} else if len(labels) < len(entries) {
			return errors.New("--label: a name is given twice, and a sandbox has one value for each; list them one at a time")
		}
		return listSandboxes(ctx, c, labels, asJSON)
	})
}

func listSandboxes(ctx context.Context, c *client.Client, labels map[string]string, asJSON bool) error {
	return printList(c.Sandboxes(ctx, labels), asJSON, "ID\tSTATE\tCONFIGURATION\tOWNER\tCONVERSATION\tCREATED\tLABELS", func(s *client.SandboxInfo) []string {
		var pairs []string
		for _, name := range slices.Sorted(maps.Keys(s.Labels)) {
			pairs = append(pairs, name+"="+s.Labels[name])
		}
		return []string{s.ID, s.State, s.ConfigurationID, s.Owner, s.ConversationID, humanize.Time(s.CreatedAt), strings.Join(pairs, ",")}
	})
}

// deleteSandboxes carries on past a refusal that is about one sandbox alone.
func deleteSandboxes(ctx context.Context, c *client.Client, names []string) error {
	return deleteEach(names, func(name string) error { return sandboxNamed(c, name).Destroy(ctx) })
}
