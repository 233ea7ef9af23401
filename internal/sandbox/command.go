package sandbox

import (
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/egress"
)

// Caps on one command.
const (
	MaxArgvBytes   = 64 << 10
	MaxStdinBytes  = 64 << 20
	MaxOutputBytes = 256 << 20
	// MinTimeToDeadline is the least time left in a run in which a command starts.
	MinTimeToDeadline = 5 * time.Second
)

// Command is one program to run.
type Command struct {
	ID string `json:"command_id"`
	// Argv[0] is absolute, or a bare name to look up on the image's PATH.
	Argv []string `json:"argv"`
	// WorkingDirectory is relative to the workspace; empty means its root.
	WorkingDirectory string `json:"working_directory"`
	// Environment is laid over the spec's, for this command alone.
	Environment map[string]string `json:"environment,omitempty"`
	// Timeout can only lower the spec's wall_clock_seconds. Zero leaves it.
	Timeout time.Duration `json:"timeout"`
	// RunDeadline, if set, is when the caller's whole job must be over.
	RunDeadline time.Time `json:"run_deadline,omitzero"`
	Stdin       []byte    `json:"stdin,omitempty"`
	// MaximumOutputBytes caps stdout and stderr together.
	MaximumOutputBytes int64 `json:"maximum_output_bytes"`
	// Network asks for the sandbox's egress, for this command alone. It is refused
	// where the sandbox has none.
	Network bool `json:"network"`
	// Destinations, if any, narrow that egress. Each must be among the sandbox's.
	Destinations []egress.Destination `json:"destinations,omitempty"`
	// Bridge lets the command call tools, through its events and the [Bridge] port.
	Bridge bool `json:"bridge,omitempty"`
	// Approved says that a person has granted this one command something.
	Approved bool `json:"approved,omitempty"`
	// Cell, if set, stands in place of Argv, WorkingDirectory and Stdin.
	Cell *Cell `json:"cell,omitempty"`
}

// Exclusive reports whether the command has a grant that no other process may
// borrow. While the sandbox has a live [Process], such a command is [ErrConflict].
func (c Command) Exclusive() bool { return c.Approved || c.Bridge }

// Validate refuses a command that no sandbox could run.
func (c Command) Validate() error {
	switch {
	case c.Timeout < 0:
		return ErrRejected.Errorf("the timeout is %s; it must be positive", c.Timeout)
	case c.MaximumOutputBytes < 1 || c.MaximumOutputBytes > MaxOutputBytes:
		return ErrRejected.Errorf("maximum_output_bytes is %s; it must be from 1B to %s", Bytes(c.MaximumOutputBytes), Bytes(MaxOutputBytes))
	}
	if c.Cell != nil {
		if len(c.Argv) > 0 || c.WorkingDirectory != "" || len(c.Stdin) > 0 || c.Exclusive() {
			return ErrRejected.Errorf("a cell takes no program, working directory, stdin, approval or bridge")
		}
		return firstError(validateID("command_id", c.ID), c.Cell.Validate(), ValidateEnvironment(c.Environment))
	}
	_, directory := SplitDirectory(c.WorkingDirectory)
	return firstError(validateID("command_id", c.ID), ValidateArgv(c.Argv), ValidateStdin(c.Stdin), directory, ValidateEnvironment(c.Environment))
}

// ValidateStdin refuses input that is over the cap.
func ValidateStdin(stdin []byte) error {
	if len(stdin) > MaxStdinBytes {
		return ErrRejected.Errorf("stdin is over %s; put the data in the workspace as a file", Bytes(MaxStdinBytes))
	}
	return nil
}

// ValidateArgv refuses arguments that name no program, or that execve could not carry.
func ValidateArgv(argv []string) error {
	if len(argv) == 0 || argv[0] == "" {
		return ErrRejected.Errorf("the command names no program")
	}
	total := 0
	for i, argument := range argv {
		if strings.ContainsRune(argument, 0) {
			return ErrRejected.Errorf("argument %d holds a NUL byte; pass binary data as a file or on stdin", i)
		}
		total += len(argument) + 1
	}
	if total > MaxArgvBytes {
		return ErrRejected.Errorf("the arguments are over %s; put the script or the data in a file", Bytes(MaxArgvBytes))
	}
	if program := argv[0]; strings.Contains(program, "/") && program[0] != '/' {
		return ErrRejected.Errorf("the program %.200q is a relative path; give it to an interpreter, as in [\"bash\", %.200q], or use %.200q",
			program, program, WorkspaceRoot+"/"+strings.TrimPrefix(program, "./"))
	}
	return nil
}

// EffectiveTimeout returns how long the command may run if it starts at now:
// the least of the sandbox's wall clock, the time to the run's deadline and the
// command's own timeout.
func (c Command) EffectiveTimeout(limits Limits, now time.Time) (time.Duration, error) {
	timeout := time.Duration(min(limits.WallClockSeconds, maxWallClockSeconds)) * time.Second
	if c.Timeout > 0 {
		timeout = min(timeout, c.Timeout)
	}
	if c.RunDeadline.IsZero() {
		return timeout, nil
	}
	left := c.RunDeadline.Sub(now)
	if left < MinTimeToDeadline {
		return 0, ErrRejected.Errorf("the run's deadline is under %s away, too close to start a command", MinTimeToDeadline)
	}
	return min(timeout, left), nil
}

// Stream names one of a command's outputs.
type Stream string

// A command's outputs.
const (
	Stdout Stream = "stdout"
	Stderr Stream = "stderr"
)

// Event is a piece of a command's output, or a call through its bridge. Events
// are numbered from 1, and keep their numbers when a caller attaches again.
type Event struct {
	Number int64  `json:"number"`
	Stream Stream `json:"stream"`
	Data   []byte `json:"data"`
	// Call, if set, stands in place of Stream and Data.
	Call *BridgeCall `json:"call,omitempty"`
}

// A Sink receives a command's events in order. It must not change their data.
// A slow sink delays only its own caller, never the command or a kill.
type Sink func(Event)
