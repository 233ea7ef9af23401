package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/glovebox-sh/glovebox/client"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// A kind is a sort of thing that `get` and `delete` know.
type kind struct {
	singular, plural string
	list             func(ctx context.Context, c *client.Client, asJSON bool) error
	show             func(ctx context.Context, c *client.Client, name string, asJSON bool) error
	// remove is nil for what can't be deleted.
	remove func(c *client.Client, ctx context.Context, name string) error
}

var kinds = []kind{
	{"class", "classes", listClasses, shown("Class", (*client.Client).GetClass), (*client.Client).DeleteClass},
	{"policy", "policies", listPolicies, shown("Policy", (*client.Client).GetPolicy), (*client.Client).DeletePolicy},
	{
		"configuration", "configurations", listConfigurations, shown("Configuration", (*client.Client).GetConfiguration),
		func(c *client.Client, ctx context.Context, id string) error {
			return c.DeleteConfiguration(ctx, id, "")
		},
	},
	{
		"sandbox", "sandboxes",
		func(ctx context.Context, c *client.Client, asJSON bool) error {
			return listSandboxes(ctx, c, nil, asJSON)
		},
		shown("", func(c *client.Client, ctx context.Context, name string) (*client.SandboxInfo, error) {
			return sandboxNamed(c, name).Get(ctx)
		}),
		func(c *client.Client, ctx context.Context, name string) error {
			return sandboxNamed(c, name).Destroy(ctx)
		},
	},
	{
		"event", "events",
		func(ctx context.Context, c *client.Client, asJSON bool) error {
			return printTrail(ctx, c.Events, asJSON)
		},
		func(ctx context.Context, c *client.Client, name string, asJSON bool) error {
			return printTrail(ctx, sandboxNamed(c, name).Events, asJSON)
		},
		nil,
	},
}

func kindNames() (names []string) {
	for _, k := range kinds {
		names = append(names, k.plural)
	}
	return names
}

func kindNamed(name string) (kind, error) {
	i := slices.IndexFunc(kinds, func(k kind) bool { return strings.EqualFold(name, k.singular) || strings.EqualFold(name, k.plural) })
	if i < 0 {
		return kind{}, fmt.Errorf("there is no kind %.40q; choose from %s", name, strings.Join(kindNames(), ", "))
	}
	return kinds[i], nil
}

func newGetCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "get KIND [NAME]",
		Short: "List or print a server's classes, policies, configurations, sandboxes or events",
		Long: `List a server's classes, policies, configurations, sandboxes or events, or print one.

A class, a policy or a configuration is printed as YAML that apply reads. For
events, NAME is a sandbox.`,
		Example: "  glovebox get configurations\n  glovebox get class analysis@2\n  glovebox get events $ID",
		Args:    rangeArgs(1, 2), ValidArgs: kindNames(),
	}
	jsonFlag(cmd, &asJSON)
	return onServer(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		k, err := kindNamed(args[0])
		if err != nil {
			return err
		} else if len(args) == 1 {
			return k.list(ctx, c, asJSON)
		}
		return k.show(ctx, c, args[1], asJSON)
	})
}

func newDeleteCommand() *cobra.Command {
	return onServer(&cobra.Command{
		Use:   "delete KIND NAME",
		Short: "Delete a server's class, policy, configuration or sandbox",
		Long: `Delete a server's class, policy, configuration or sandbox.

For a class or a policy, NAME@2 is one revision and NAME is all of them.`,
		Args: exactArgs(2),
	}, func(ctx context.Context, c *client.Client, args []string) error {
		k, err := kindNamed(args[0])
		if err != nil {
			return err
		} else if k.remove == nil {
			return fmt.Errorf("%s can't be deleted; they go when the server's retention ends", k.plural)
		}
		return k.remove(c, ctx, args[1])
	})
}

// shown returns a kind's show. Without a document's kind, it prints all that the server said.
func shown[T record](documentKind string, get func(*client.Client, context.Context, string) (T, error)) func(context.Context, *client.Client, string, bool) error {
	return func(ctx context.Context, c *client.Client, name string, asJSON bool) error {
		found, err := get(c, ctx, name)
		if err != nil {
			return err
		} else if asJSON {
			return printRecord(found)
		}
		node, err := yamlOf(found.JSON())
		if err != nil {
			return err
		} else if documentKind != "" {
			node = documentOf(documentKind, node)
		}
		return printYAML(node)
	}
}

// age says when a tenant made something.
func age(at time.Time, builtIn bool) string {
	if builtIn {
		return "built in"
	}
	return humanize.Time(at)
}

func listClasses(ctx context.Context, c *client.Client, asJSON bool) error {
	return printList(c.Classes(ctx, ""), asJSON, "NAME\tIMAGE\tCPU\tMEMORY\tDISK\tWORKSPACE\tCREATED", func(class *client.Class) []string {
		limits := class.Limits
		return []string{
			reference(class.Name, class.Revision), class.Image, fmt.Sprintf("%dm", limits.CPUMillicores), sandbox.Bytes(limits.MemoryBytes).String(),
			sandbox.Bytes(limits.WorkspaceBytes).String(), class.Workspace, age(class.CreatedAt, class.BuiltIn),
		}
	})
}

func listPolicies(ctx context.Context, c *client.Client, asJSON bool) error {
	return printList(c.Policies(ctx, ""), asJSON, "NAME\tNETWORK\tDESTINATIONS\tBACKGROUND\tCREATED", func(p *client.Policy) []string {
		destinations := strings.Join(p.Network.Destinations, ",")
		if count := len(p.Network.Destinations); count > 2 {
			destinations = fmt.Sprintf("%s and %d more", p.Network.Destinations[0], count-1)
		}
		return []string{reference(p.Name, p.Revision), p.Network.Access, destinations, strconv.FormatBool(p.Process.Background), age(p.CreatedAt, p.BuiltIn)}
	})
}

func listConfigurations(ctx context.Context, c *client.Client, asJSON bool) error {
	return printList(c.Configurations(ctx), asJSON, "NAME\tCLASS\tPOLICY\tIDLE\tLIFETIME\tUPDATED", func(c *client.Configuration) []string {
		return []string{c.ID, c.Class, c.Policy, sandbox.Duration(c.IdleTimeout).String(), sandbox.Duration(c.MaximumLifetime).String(), age(c.UpdatedAt, c.BuiltIn)}
	})
}
