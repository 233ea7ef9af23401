package cli

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/glovebox-sh/glovebox/client"
)

func newApprovalCommand() *cobra.Command {
	group := commandGroup("approval", "Decide on calls that wait for a person")
	group.Long = `Decide on calls that wait for a person.

An approval covers one call, with those exact arguments, once. Deciding takes a
key with the scope approval.decide.`
	group.AddCommand(newApprovalListCommand(),
		onApproval("get ID", "Show a call in full, and what has become of it", (*client.Client).Approval),
		newDecisionCommand("approve ID", "Let a call be made, once", (*client.Client).Approve),
		newDecisionCommand("deny ID", "Refuse a call", (*client.Client).Deny),
		onApproval("cancel ID", "Withdraw an approval that has not been used", (*client.Client).CancelApproval))
	return group
}

// onApproval returns a command that acts on one approval, and then shows it.
func onApproval(use, summary string, act func(*client.Client, context.Context, string) (*client.Approval, error)) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{Use: use, Short: summary, Args: exactArgs(1)}
	jsonFlag(cmd, &asJSON)
	return onServer(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		approval, err := act(c, ctx, args[0])
		if err != nil {
			return err
		} else if asJSON {
			return printRecord(approval)
		}
		return printApproval(approval)
	})
}

func newDecisionCommand(use, summary string, decide func(*client.Client, context.Context, string, string) (*client.Approval, error)) *cobra.Command {
	var reason string
	cmd := onApproval(use, summary, func(c *client.Client, ctx context.Context, id string) (*client.Approval, error) {
		return decide(c, ctx, id, reason)
	})
	textFlag(cmd.Flags(), &reason, "reason", "record this `TEXT`, which the caller can read")
	return cmd
}

func newApprovalListCommand() *cobra.Command {
	state, asJSON := "pending", false
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List the calls that wait, oldest first", Args: exactArgs(0)}
	cmd.Flags().Func("state", "list those in `STATE`: pending, approved, denied, expired, cancelled or all (default pending)", func(text string) error {
		if !slices.Contains([]string{"pending", "approved", "denied", "expired", "cancelled", "all"}, text) {
			return errors.New("there is no such state; choose from pending, approved, denied, expired, cancelled, all")
		}
		if state = text; text == "all" {
			state = ""
		}
		return nil
	})
	jsonFlag(cmd, &asJSON)
	return onServer(cmd, func(ctx context.Context, c *client.Client, _ []string) error {
		approvals, err := collect(c.Approvals(ctx, state))
		if err != nil {
			return err
		} else if asJSON {
			return printRecords(approvals)
		}
		rows := [][]string{{"ID", "STATE", "OWNER", "CREATED", "TOOL", "DESTINATIONS", "ARGUMENTS"}}
		for _, a := range approvals {
			rows = append(rows, []string{
				printable(a.ID), stateOf(a), printable(a.Owner), humanize.Time(a.CreatedAt), printable(a.Tool),
				abridged(destinationsOf(a.Destinations)), abridged(visibleJSON(a.Arguments)),
			})
		}
		return printRows(rows)
	})
}

// printApproval leaves nothing out of what is approved.
func printApproval(a *client.Approval) error {
	var rows [][]string
	add := func(name, value string) {
		if value != "" {
			rows = append(rows, []string{name, printable(value)})
		}
	}
	addTime := func(name string, at time.Time) {
		if !at.IsZero() {
			add(name, at.Local().Format(time.RFC3339))
		}
	}
	add("id", a.ID)
	add("state", stateOf(a))
	add("owner", a.Owner)
	add("sandbox", a.SandboxID)
	add("conversation", a.ConversationID)
	add("run", a.RunID)
	addTime("created", a.CreatedAt)
	addTime("expires", a.ExpiresAt)
	addTime("decided", a.DecidedAt)
	add("decided by", a.DecidedBy)
	add("reason", a.DecisionReason)
	addTime("used", a.UsedAt)
	add("used by", a.UsedBy)
	add("needed for", strings.Join(a.Reasons, ", "))
	add("destinations", destinationsOf(a.Destinations))
	add("tool", a.Tool)

	var arguments map[string]jsontext.Value
	if err := json.Unmarshal(a.Arguments, &arguments); err != nil {
		return fmt.Errorf("the call's arguments can't be read (%w); see them with --json", err)
	}
	// The caller chose these names. The indent keeps them from passing for ours.
	for _, name := range slices.Sorted(maps.Keys(arguments)) {
		rows = append(rows, []string{"  " + printable(name), visibleJSON(arguments[name])})
	}
	return printRows(rows)
}

// printRows is for cells that are printable already.
func printRows(rows [][]string) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}

func stateOf(a *client.Approval) string {
	if !a.UsedAt.IsZero() {
		return printable(a.State) + " (used)"
	}
	return printable(a.State)
}

func destinationsOf(destinations []string) string {
	if len(destinations) == 0 {
		return "none"
	}
	return printable(strings.Join(destinations, ","))
}

// visibleJSON returns a value on one line, in which a terminal acts on nothing.
func visibleJSON(text []byte) string {
	value := jsontext.Value(slices.Clone(text))
	if err := value.Format(); err != nil {
		return printable(string(text))
	}
	return escapeInvisible(string(value))
}

// abridged keeps one row of a list from pushing the others off the screen, and says so.
func abridged(cell string) string {
	const mostShown = 300
	characters := []rune(cell)
	if len(characters) <= mostShown {
		return cell
	}
	return fmt.Sprintf("[%d characters are not shown: see `glovebox approval get`] %s…", len(characters)-mostShown, string(characters[:mostShown]))
}

// runApproved is [client.Sandbox.Run], which waits for a person if the command needs one.
func runApproved(ctx context.Context, c *client.Client, box *client.Sandbox, command client.Command) (*client.Result, error) {
	result, err := box.Run(ctx, command)
	pending, waits := errors.AsType[*client.ApprovalPendingError](err)
	if !waits {
		return result, err
	}
	id := pending.ApprovalID
	if pending.Suspended {
		return nil, fmt.Errorf("the command needs the approval %s, so its run was suspended and the sandbox destroyed; the run's worker must claim it again", id)
	}
	say("waiting for approval to reach %s; give it with `glovebox approval approve %s`", abridged(destinationsOf(pending.Destinations)), id)
	if _, err := c.AwaitApproval(ctx, id); err != nil {
		// Nobody should be left to decide on a command that will never be repeated.
		withdrawing, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		_, _ = c.CancelApproval(withdrawing, id) // Failing that, it expires.
		return nil, err
	}
	// The server says what any other outcome means.
	command.ApprovalID = id
	return box.Run(ctx, command)
}
