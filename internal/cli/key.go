package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/glovebox-sh/glovebox/client"
	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/plane"
	"github.com/glovebox-sh/glovebox/internal/frontdoor/httpapi"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

func newKeyCommand(global *globalFlags) *cobra.Command {
	var asJSON bool
	list := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List a tenant's API keys", Args: exactArgs(0)}
	jsonFlag(list, &asJSON)
	revoke := &cobra.Command{Use: "revoke ID", Short: "End an API key", Args: exactArgs(1)}

	group := commandGroup("key", "Manage API keys")
	group.Long = `Manage API keys.

With no server named, these open the database themselves, whether or not a server
is running. With one named, they need a key with the scope admin.`
	group.AddCommand(newKeyCreateCommand(global),
		withKeyring(list, global, func(ctx context.Context, keys keyring, _ []string) error { return listKeys(ctx, keys, asJSON) }),
		withKeyring(revoke, global, func(ctx context.Context, keys keyring, args []string) error { return keys.revoke(ctx, args[0]) }))
	return group
}

func withKeyring(cmd *cobra.Command, global *globalFlags, action func(context.Context, keyring, []string) error) *cobra.Command {
	var tenant string
	textFlag(cmd.Flags(), &tenant, "tenant", "work in the tenant `NAME` (only, and always, with no server)")
	return hereOrOnServer(cmd, global, func(ctx context.Context, s *session, args []string) error {
		if tenant == "" {
			return errors.New("no tenant is named; give --tenant NAME, or name a server with --server")
		}
		if err := s.openData(); err != nil {
			return err
		}
		db, err := plane.OpenStore(ctx, s.settings, s.data)
		if err != nil {
			return err
		}
		defer db.Close()
		if err = action(ctx, storedKeys{auth.NewKeys(db), auth.Operator(tenant)}, args); err == nil && s.settings.AuthMode == config.DevAuth {
			say("auth_mode is dev, in which keys have no effect; serve with auth_mode: token, and give this command the same --config")
		}
		return err
	}, func(ctx context.Context, c *client.Client, args []string) error {
		if tenant != "" {
			return errors.New("--tenant: a server takes the tenant from the credential; leave it out, or name no server with --server or " + serverVariable)
		}
		return action(ctx, servedKeys{c}, args)
	})
}

func newKeyCreateCommand(global *globalFlags) *cobra.Command {
	var request auth.KeyRequest
	var asJSON bool
	cmd := &cobra.Command{
		Use: "create", Short: "Make an API key, and print its secret", Args: exactArgs(0),
		Example: "  export " + keyVariable + "=$(glovebox key create --config control.yaml --tenant acme --scope admin)",
	}
	flags := cmd.Flags()
	textFlag(flags, &request.Owner, "owner", "share the sandboxes and conversations of the owner `NAME` (default "+auth.DefaultOwner+")")
	textFlag(flags, &request.Name, "name", "describe it with this `TEXT`")
	flags.Func("scope", fmt.Sprintf("give it a `SCOPE` of %s (repeatable; default all but the last four)", auth.Scopes()), func(text string) error {
		request.Scopes = append(request.Scopes, auth.Scope(text))
		return nil
	})
	flags.Func("expires", "end it after this `TIME`, like 90d (default never)", func(text string) error {
		var life sandbox.Duration
		err := life.UnmarshalText([]byte(text))
		request.ExpiresAt = new(time.Now().Add(time.Duration(life)))
		return err
	})
	jsonFlag(cmd, &asJSON)
	return withKeyring(cmd, global, func(ctx context.Context, keys keyring, _ []string) error {
		key, secret, err := keys.create(ctx, request)
		if err != nil {
			return err
		} else if asJSON {
			return printJSON(struct {
				httpapi.Key
				Secret string `json:"secret"`
			}{key, secret})
		}
		if isTerminal(os.Stderr) {
			say("made the key %s; its secret is never shown again", key.ID)
		}
		_, err = fmt.Println(printable(secret))
		return err
	})
}

func listKeys(ctx context.Context, keys keyring, asJSON bool) error {
	found, err := keys.list(ctx)
	if err != nil {
		return err
	}
	slices.SortStableFunc(found, func(a, b httpapi.Key) int { return a.CreatedAt.Compare(b.CreatedAt) })
	if asJSON {
		return printItems(found)
	}
	return printTable(found, "ID\tNAME\tOWNER\tCREATED\tEXPIRES\tSCOPES", func(key httpapi.Key) []string {
		end := "never"
		if key.RevokedAt != nil {
			end = "revoked"
		} else if key.ExpiresAt != nil {
			end = humanize.Time(*key.ExpiresAt)
		}
		return []string{key.ID, key.Name, key.Owner, humanize.Time(key.CreatedAt), end, strings.Join(key.Scopes, ",")}
	})
}
