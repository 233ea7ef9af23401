package cli

import (
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/plane"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

func newKeyCommand(global *globalFlags) *cobra.Command {
	var tenant string
	var request auth.KeyRequest
	var asJSON bool
	create := &cobra.Command{
		Use: "create", Short: "Make an API key", Args: exactArgs(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := global.newSession()
			if err != nil {
				return err
			}
			if err := s.openData(); err != nil {
				return err
			}
			db, err := plane.OpenStore(cmd.Context(), s.settings, s.data)
			if err != nil {
				return err
			}
			defer db.Close()
			key, text, err := auth.NewKeys(db).Create(cmd.Context(), auth.Operator(tenant), uuid.NewString(), request)
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(map[string]string{"id": key.ID, "secret": text.Reveal()})
			}
			_, err = fmt.Println(text.Reveal())
			return err
		},
	}
	flags := create.Flags()
	textFlag(flags, &tenant, "tenant", "make it for the tenant `NAME`")
	textFlag(flags, &request.Owner, "owner", "make it for the owner `NAME`")
	textFlag(flags, &request.Name, "name", "describe it with this `TEXT`")
	flags.Func("scope", "give it this `SCOPE` (repeatable)", func(text string) error {
		request.Scopes = append(request.Scopes, auth.Scope(text))
		return nil
	})
	flags.Func("expires", "end it after this `TIME`, like 90d", func(text string) error {
		var life sandbox.Duration
		err := life.UnmarshalText([]byte(text))
		request.ExpiresAt = new(time.Now().Add(time.Duration(life)))
		return err
	})
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	group := commandGroup("key", "Manage API keys")
	group.AddCommand(create)
	return group
}
