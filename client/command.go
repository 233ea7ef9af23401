package client

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"
)

// ErrRunning means that a command or a cell has no result yet.
var ErrRunning = errors.New("the command is still running; attach to it, or ask again")

// Command is something to run. Set exactly one of Args, Shell and Python.
type Command struct {
	// Args is a program and its arguments, which no shell reads.
	Args []string
	// Shell is source text for bash, or for sh where there is no bash.
	Shell string
	// Python is source text for python3.
	Python string

	// Dir is the working directory, relative to the workspace.
	Dir string
	Env map[string]string
	// Stdin is sent whole, before the command starts. It may hold 64 MiB.
	Stdin []byte
	// Timeout can only lower the class's limit. It is rounded up to whole seconds.
	Timeout time.Duration
	// Network asks for the destinations that the policy allows.
	Network bool
	// PackageInstall asks for those of package registries too.
	PackageInstall bool
	// ApprovalID repeats a command that was an [ApprovalPendingError].
	ApprovalID string
	// Bridge, if set, lets the command call tools.
	Bridge *Bridge
	// InlineBytes lowers how much of each stream the result holds. It is at least 1024.
	InlineBytes int64

	// IdempotencyKey, if set, lets a program that has restarted call Run again and
	// get the first call's result, for as long as the sandbox keeps it. Run's own
	// retries need none.
	IdempotencyKey string

	// Stdout and Stderr, if set, get the output as it comes, from the goroutine
	// that called Run. They get all of it, even if the result has an excerpt.
	Stdout, Stderr io.Writer
	// Started, if set, gets the command's id, once and before any output.
	Started func(commandID string)
}

// Run runs a command once, and waits for its result. A command that exits with
// another code than zero, or meets a limit, is not an error. One that waits for a
// person is an [ApprovalPendingError].
//
// If ctx ends or a writer fails, Run takes up to five seconds more to kill the
// command. It returns that error and, if it could get it, the result so far. If
// the server can't be told, it kills the command 30 seconds after losing its caller.
func (s *Sandbox) Run(ctx context.Context, command Command) (*Result, error) {
	start := s.request(http.MethodPost, "commands").withJSON(struct {
		Args          []string          `json:"command,omitempty"`
		Shell         string            `json:"shell,omitzero"`
		Python        string            `json:"python,omitzero"`
		Dir           string            `json:"working_directory,omitzero"`
		Env           map[string]string `json:"env,omitempty"`
		Stdin         []byte            `json:"stdin_base64,omitempty"`
		Timeout       int64             `json:"timeout_seconds,omitzero"`
		Network       bool              `json:"network,omitzero"`
		Packages      bool              `json:"package_install,omitzero"`
		ApprovalID    string            `json:"approval_id,omitzero"`
		Bridge        *bridgeRequest    `json:"bridge,omitzero"`
		InlineBytes   int64             `json:"inline_bytes,omitzero"`
		Configuration string            `json:"configuration_id,omitzero"`
	}{
		command.Args, command.Shell, command.Python, command.Dir, command.Env, command.Stdin, wholeSeconds(command.Timeout),
		command.Network, command.PackageInstall, command.ApprovalID, command.Bridge.request(), command.InlineBytes, s.configuration,
	})
	return commands.run(ctx, s, start, command)
}

// Attach waits for the result of a command that was started elsewhere, and copies
// all of its output to the writers, which may be nil. Ending ctx only lets go, but
// a command with no caller is killed after 30 seconds.
func (s *Sandbox) Attach(ctx context.Context, commandID string, stdout, stderr io.Writer) (*Result, error) {
	return commands.attach(ctx, s, commandID, stdout, stderr)
}

// Result returns a command's result, or [ErrRunning], without waiting. The server
// keeps a result for up to ten minutes.
func (s *Sandbox) Result(ctx context.Context, commandID string) (*Result, error) {
	return commands.result(ctx, s, commandID)
}

// Cancel kills a command unless it has ended, and returns its result.
func (s *Sandbox) Cancel(ctx context.Context, commandID string) (*Result, error) {
	return commands.cancel(ctx, s, commandID)
}
