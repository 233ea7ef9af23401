package catalog

import (
	"context"
	"errors"
	"slices"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
)

// builtInTenant owns the built-ins. No credential names it.
const builtInTenant = ""

// A builtIn is a class, a policy and a configuration, all of one name.
type builtIn struct {
	name       string
	background bool
	workspace  WorkspaceMode
}

var builtIns = []builtIn{
	{DefaultConfiguration, false, Ephemeral},
	{"interactive", true, Ephemeral},
	{"assistant", true, Dedicated},
}

// IsBuiltIn reports whether every server has a configuration, a class and a policy of that name.
func IsBuiltIn(name string) bool {
	return slices.ContainsFunc(builtIns, func(b builtIn) bool { return b.name == name })
}

// seed publishes what the settings have changed. Earlier revisions stay, as a
// tenant's configuration may name them.
func (tx *change) seed(ctx context.Context) error {
	c := tx.catalog
	access, packageInstall, destinations := c.settings.BuiltInNetwork()
	network := NetworkSpec{Access: Access(access), PackageInstall: Access(packageInstall), Destinations: new(flatten(destinations))}
	for _, b := range builtIns {
		_, _, err := c.Classes().publish(ctx, tx, ClassSpec{Name: b.name, Workspace: b.workspace, NodePool: config.DefaultPool})
		// The settings have been checked, but for their image.
		if errors.Is(err, fault.Invalid) {
			return c.settings.Blame("image", err)
		} else if err != nil {
			return err
		}
		if _, _, err := c.Policies().publish(ctx, tx, PolicySpec{Name: b.name, Process: ProcessSpec{Background: b.background}, Network: network}); err != nil {
			return err
		}
		if _, err := tx.converge(ctx, ConfigurationSpec{ID: b.name, Class: b.name, Policy: b.name}); err != nil {
			return err
		}
	}
	return nil
}
