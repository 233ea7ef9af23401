package sandboxes

import (
	"slices"

	"github.com/glovebox-sh/glovebox/internal/control/catalog"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
)

// Access is a policy's answer to what a command asks of the network.
type Access struct {
	// Destinations, as host:port, are all that the command may reach.
	Destinations []string
	// Approve names what a person must approve first: network, package_install or both.
	Approve []string
}

func (c Command) access(box Sandbox) (access Access, _ error) {
	policy, held := box.Snapshot.Policy, box.Snapshot.HeldPackages
	switch {
	case !c.Network && !c.PackageInstall:
		return access, nil
	case policy.Network.Access != catalog.Allow && policy.Network.Access != catalog.Approval:
		return access, fault.Forbidden.Errorf("the policy %q denies the network; use a configuration whose policy allows it, or start the service with --allow HOST:PORT", policy.Name).With("field", "network")
	case c.PackageInstall && policy.Network.PackageInstall != catalog.Allow && policy.Network.PackageInstall != catalog.Approval:
		return access, fault.Forbidden.Errorf("the policy %q denies package installs; ask for the network alone, or use a policy with network.package_install", policy.Name).With("field", "package_install")
	case !box.HasEgress:
		return access, fault.Forbidden.Errorf("the policy %q allows the network, but no destination has the operator's yes too, or the sandbox was made without any; the operator must list one under egress", policy.Name).With("field", "network")
	}
	if access.Destinations = box.Snapshot.Destinations(); policy.Network.Access == catalog.Approval {
		access.Approve = []string{"network"}
	}
	// Where there is nothing else to reach, asking for the network can only mean packages.
	if len(held) > 0 && (c.PackageInstall || len(held) == len(access.Destinations)) {
		access.Approve = append(access.Approve, "package_install")
	} else {
		access.Destinations = slices.DeleteFunc(access.Destinations, func(d string) bool { return slices.Contains(held, d) })
	}
	return access, nil
}
