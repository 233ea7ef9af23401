package sandboxes

import (
	"maps"
	"slices"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/catalog"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
)

// Terms are what a caller may ask of a new sandbox within its configuration. None
// of them can give it more than that does.
type Terms struct {
	// Timeout, unless zero, ends it sooner than its maximum lifetime would.
	Timeout time.Duration
	// Environment is for all that runs in it. It goes to the node, and is never stored.
	Environment map[string]string
	// Hosts, unless nil, are all that it may reach, each on the ports that its policy lists.
	Hosts []string
	// NeedsNetwork refuses a sandbox whose processes would have no network.
	NeedsNetwork bool
}

func (s *Service) checkTerms(t Terms) error {
	if t.Timeout < 0 {
		return errNegativeTimeout()
	}
	return invalid("env", s.config.Variables.CheckCaller(t.Environment))
}

// apply returns the snapshot that a sandbox gets under these terms.
func (t Terms) apply(snapshot catalog.Resolved) (_ catalog.Resolved, err error) {
	if err := checkCallerEnvironment(snapshot.Policy, t.Environment); err != nil {
		return snapshot, err
	}
	if t.Hosts != nil {
		if snapshot, err = snapshot.Only(t.Hosts); err != nil {
			return snapshot, err
		}
	}
	box := Sandbox{HasEgress: len(snapshot.Destinations()) > 0, Snapshot: snapshot}
	if !t.NeedsNetwork && len(t.Hosts) == 0 || box.AllowsBackgroundNetwork() {
		return snapshot, nil
	}
	if _, err := (Command{Network: true}).access(box); err != nil {
		return snapshot, err
	}
	return snapshot, fault.Forbidden.Errorf("under the policy %q a person must approve the network for each command, so a whole sandbox can't have it; "+
		"use a configuration whose policy allows it", snapshot.Policy.Name).With("field", "network")
}

// BackgroundDestinations returns what a process or a cell can reach, as host:port.
func (s Sandbox) BackgroundDestinations() []string {
	if access, err := (Command{Network: true}).access(s); err == nil && len(access.Approve) == 0 {
		return access.Destinations
	}
	return nil
}

func checkCallerEnvironment(policy catalog.Policy, variables map[string]string) error {
	if len(variables) > 0 && !policy.Environment.AllowCaller {
		return fault.Forbidden.Errorf("the policy %q lets no caller set variables; leave env out", policy.Name).With("field", "env")
	}
	return nil
}

// audit adds the terms to the details of a new sandbox's event, without the variables' values.
func (t Terms) audit(details map[string]any, snapshot catalog.Resolved) map[string]any {
	if t.Timeout > 0 {
		details["timeout_seconds"] = t.Timeout.Seconds()
	}
	if len(t.Environment) > 0 {
		details["env"], _ = within(slices.Sorted(maps.Keys(t.Environment)))
	}
	if t.Hosts != nil {
		details["destinations"], _ = within(snapshot.Destinations())
	}
	return details
}
