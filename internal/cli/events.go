package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/glovebox-sh/glovebox/client"
	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/internal/control/audit"
)

const followInterval = time.Second

// A trail is the audit events of a sandbox, or of all that the caller may see.
type trail func(context.Context, client.EventQuery) iter.Seq2[*client.Event, error]

func printTrail(ctx context.Context, events trail, asJSON bool) error {
	for event, err := range events(ctx, client.EventQuery{}) {
		if err != nil {
			return err
		}
		if err := printEvent(event, asJSON, describeEvent); err != nil {
			return err
		}
	}
	return nil
}

// printEvent prints one line, as a trail may be too long to hold and may never end.
func printEvent(event *client.Event, asJSON bool, describe func(*client.Event) string) error {
	line := string(event.JSON())
	if !asJSON {
		line = fmt.Sprintf("%s  %s  %s", event.At.Local().Format(time.RFC3339), cmp.Or(event.SandboxID, "-"), describe(event))
	}
	_, err := fmt.Println(escapeInvisible(strings.ReplaceAll(line, "\n", " ")))
	return err
}

func describeEvent(event *client.Event) string {
	var details strings.Builder
	_ = encodeJSON(&details, event.Details, "") // They came from JSON.
	return fmt.Sprintf("%s  %s  %s", event.Type, printable(cmp.Or(event.Actor, "-")), strings.TrimSpace(details.String()))
}

func newEgressLogCommand() *cobra.Command {
	var follow, asJSON bool
	cmd := &cobra.Command{
		Use:   "log [SANDBOX]",
		Short: "Print what a server's sandboxes tried to reach",
		Long: `Print the egress decisions in a server's audit trail, oldest first: those of one
sandbox, or of all that you may see. A gap says that some are missing.`,
		Args: rangeArgs(0, 1),
	}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on printing new ones, until interrupted")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, one event to a line")
	return onServer(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		log := egressLog{events: c.Events, asJSON: asJSON, after: map[string]string{}}
		if len(args) == 1 {
			log.events = sandboxNamed(c, args[0]).Events
		}
		for {
			if err := log.printNew(ctx); err != nil || !follow {
				return err
			}
			select {
			case <-time.After(followInterval):
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	})
}

// egressLog merges the decisions and the gaps, as a query takes only one type.
type egressLog struct {
	events trail
	asJSON bool
	// after holds, by type, the id of the last event printed.
	after map[string]string
}

func (l egressLog) unseen(ctx context.Context, eventType string) iter.Seq2[*client.Event, error] {
	return l.events(ctx, client.EventQuery{Type: eventType, After: l.after[eventType]})
}

func (l egressLog) printNew(ctx context.Context) error {
	gaps, err := collect(l.unseen(ctx, audit.Gap))
	if err != nil {
		return err
	}
	for decision, err := range l.unseen(ctx, audit.Egress) {
		if err != nil {
			return err
		}
		var earlier int
		for earlier < len(gaps) && precedes(gaps[earlier], decision) {
			earlier++
		}
		if err := cmp.Or(l.print(gaps[:earlier]...), l.print(decision)); err != nil {
			return err
		}
		gaps = gaps[earlier:]
	}
	return l.print(gaps...)
}

// precedes compares ids, which are decimal numbers.
func precedes(a, b *client.Event) bool {
	return cmp.Or(cmp.Compare(len(a.ID), len(b.ID)), cmp.Compare(a.ID, b.ID)) < 0
}

func (l egressLog) print(events ...*client.Event) error {
	for _, event := range events {
		if err := printEvent(event, l.asJSON, describeEgress); err != nil {
			return err
		}
		l.after[event.Type] = event.ID
	}
	return nil
}

func describeEgress(event *client.Event) string {
	var known struct {
		Details struct {
			Host, Address string
			Port          int
			Outcome       egress.Outcome
			Reason        egress.Reason
			Dropped       int64
		}
	}
	if json.Unmarshal(event.JSON(), &known) != nil {
		return describeEvent(event)
	}
	d := known.Details
	switch {
	case event.Type == audit.Gap && d.Dropped > 0:
		return fmt.Sprintf("gap: %d decisions are missing, as the sandbox made too many", d.Dropped)
	case event.Type == audit.Gap:
		return fmt.Sprintf("gap: decisions may be missing (%s)", d.Reason)
	}
	line := egress.Decision{Host: d.Host, Port: d.Port, Outcome: d.Outcome, Reason: d.Reason}.String()
	if d.Address != "" {
		line += " [" + d.Address + "]"
	}
	return line
}
