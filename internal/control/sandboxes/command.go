package sandboxes

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/environment"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Command is a caller's command. It has exactly one of Argv, Shell and Python.
type Command struct {
	Argv []string
	// Shell and Python are source text that the caller has said is such.
	Shell, Python    *string
	WorkingDirectory string
	// TimeoutSeconds, if set, can only lower the class's.
	TimeoutSeconds *int64
	Stdin          []byte
	Environment    map[string]string
	Network        bool
	// PackageInstall asks for the network, with the destinations that are marked so.
	PackageInstall bool
	Bridge         bool
}

// argv returns what runs, and the field that it came from.
func (c Command) argv(shell string) ([]string, string) {
	switch {
	case c.Shell != nil:
		return []string{shell, "-c", *c.Shell}, "shell"
	case c.Python != nil:
		return []string{"python3", "-c", *c.Python}, "python"
	}
	return c.Argv, "command"
}

// invalid blames an error, if there is one, on a field.
func invalid(field string, err error) error {
	if err == nil {
		return nil
	}
	return fault.ToolInvalid.Errorf("%s: %v", field, err).With("field", field)
}

// Check refuses what no sandbox would run, before one is started for it.
func (s *Service) Check(c Command) error {
	argv, field := c.argv("bash")
	switch {
	case c.Shell != nil && c.Python != nil, field != "command" && c.Argv != nil:
		return fault.ToolInvalid.Errorf("the request has more than one of command, shell and python; give one").With("field", field)
	case len(argv) == 0:
		return fault.ToolInvalid.Errorf(`command is missing or empty; give an array like ["python3", "script.py"], or source text as shell or python`).With("field", field)
	}
	_, directory := sandbox.SplitDirectory(c.WorkingDirectory)
	var timeout error
	if c.TimeoutSeconds != nil && *c.TimeoutSeconds < 1 {
		timeout = fault.ToolInvalid.Errorf("timeout_seconds is %d; give a positive whole number, or leave it out", *c.TimeoutSeconds).With("field", "timeout_seconds")
	}
	return cmp.Or(
		invalid(field, sandbox.ValidateArgv(argv)),
		invalid("working_directory", directory),
		timeout,
		invalid("stdin", sandbox.ValidateStdin(c.Stdin)),
		invalid("env", s.config.Variables.CheckCaller(c.Environment)),
	)
}

// forNode applies a sandbox's policy to a command that has been checked.
func (c Command) forNode(ctx context.Context, id string, box live) (sandbox.Command, error) {
	policy := box.Snapshot.Policy
	if err := checkCallerEnvironment(policy, c.Environment); err != nil {
		return sandbox.Command{}, err
	}
	command := sandbox.Command{
		ID: id, WorkingDirectory: c.WorkingDirectory, Environment: maps.Clone(c.Environment), RunDeadline: box.Run.Deadline,
		Stdin: c.Stdin, MaximumOutputBytes: int64(policy.Output.MaximumBytes), Network: c.Network || c.PackageInstall, Bridge: c.Bridge,
	}
	maps.DeleteFunc(command.Environment, func(name, _ string) bool { return environment.Synthesized(name) })
	if c.TimeoutSeconds != nil {
		command.Timeout = time.Duration(min(*c.TimeoutSeconds, box.Snapshot.Class.Limits.WallClockSeconds)) * time.Second
	}
	shell := "sh"
	if c.Shell != nil {
		if image, err := box.node.Image(ctx, box.Snapshot.Class.ImageDigest); err != nil {
			return command, err
		} else if image.HasBash {
			shell = "bash"
		}
	}
	command.Argv, _ = c.argv(shell)
	return command, nil
}

// maxAuditedArgvBytes caps the part of a command's arguments that its event holds.
const maxAuditedArgvBytes = 8 << 10

// audited describes a command without its input or the values of its variables.
func audited(command sandbox.Command) map[string]any {
	details := map[string]any{
		"command_id": command.ID, "working_directory": cmp.Or(command.WorkingDirectory, "."), "network": command.Network, "stdin_bytes": len(command.Stdin),
	}
	if command.Bridge {
		details["bridge"] = true
	}
	if len(command.Environment) > 0 {
		details["env"], _ = within(slices.Sorted(maps.Keys(command.Environment)))
	}
	details["argv"], details["argv_truncated"] = within(command.Argv)
	return details
}

// within returns the start of a list that fits in an event, and whether that is less than all.
func within(list []string) (start []string, truncated bool) {
	room := maxAuditedArgvBytes
	for _, item := range list {
		if len(item) >= room {
			return append(start, item[:room]), true
		}
		start, room = append(start, item), room-len(item)-1
	}
	return start, false
}
