package client

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"
)

const (
	// waitSeconds is below the minute after which proxies commonly cut a silent request.
	waitSeconds = 30
	// maxInputBytes is the most input that one request holds.
	maxInputBytes = 1 << 20
)

// ProcessSpec is something to run in the background. Set one of Args, Shell and
// Python, as in a [Command]. With a Terminal and none of them, it is a login shell.
type ProcessSpec struct {
	Args   []string `json:"command,omitempty"`
	Shell  string   `json:"shell,omitzero"`
	Python string   `json:"python,omitzero"`

	// Dir is the working directory, relative to the workspace or absolute.
	Dir string            `json:"working_directory,omitzero"`
	Env map[string]string `json:"env,omitempty"`
	// Tag is the caller's own name for it, and need not be unique.
	Tag string `json:"tag,omitzero"`
	// Timeout, if set, kills it. It is rounded up to whole seconds.
	Timeout time.Duration `json:"-"`
	// Stdin keeps its input open, for [Process.Input]. Otherwise it reads /dev/null.
	Stdin bool `json:"stdin,omitzero"`
	// Terminal, if set, gives it one, which takes input, and whose output is stdout.
	Terminal *TerminalSize `json:"terminal,omitzero"`
	// Network asks for the destinations that the policy allows without an approval.
	Network bool `json:"network,omitzero"`
	// Followed says that [Process.Follow] or [Process.Output] comes within five
	// seconds. That then misses none of the output, however fast it is written.
	Followed bool `json:"followed,omitzero"`
}

// TerminalSize is in characters.
type TerminalSize struct {
	Columns int `json:"columns"`
	Rows    int `json:"rows"`
}

// ProcessInfo describes a process.
type ProcessInfo struct {
	record `json:"-"`

	ID        string `json:"process_id"`
	SandboxID string `json:"sandbox_id"`
	// Kind is program, or one of Glovebox's own, such as interpreter.
	Kind string `json:"kind"`
	// PID is its number inside the sandbox.
	PID      int           `json:"pid"`
	Args     []string      `json:"command"`
	Dir      string        `json:"working_directory"`
	Tag      string        `json:"tag"`
	Terminal *TerminalSize `json:"terminal,omitzero"`

	// State is running or finished.
	State string `json:"state"`
	// ExitCode is -1 while it runs, and if KilledBy is set.
	ExitCode int `json:"exit_code"`
	// KilledBy is as in a [Result]. It is CANCELLED after [Process.Kill].
	KilledBy string `json:"killed_by"`
	// Lingering says that the program has finished, and something that it started has not.
	Lingering bool      `json:"lingering"`
	StartedAt time.Time `json:"started_at"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	// OutputBytes counts all that it has written, and so is the offset of what comes next.
	OutputBytes int64 `json:"output_bytes"`
}

func (p *ProcessInfo) read(text []byte) error {
	var wire struct {
		ProcessInfo

		ExitCode *int `json:"exit_code"`
	}
	err := unmarshal(text, &wire)
	*p = wire.ProcessInfo
	if p.ExitCode = -1; wire.ExitCode != nil {
		p.ExitCode = *wire.ExitCode
	}
	return err
}

// Process is a way to address a background process. It holds no state, and is safe
// for concurrent use. The process runs on whatever becomes of this program.
type Process struct {
	sandbox *Sandbox
	id      string
}

// Start starts a process, which runs beside the sandbox's commands until it ends, or
// the sandbox does. The policy must allow that, as the configuration "interactive" does.
// A program that can't be started has finished, with the exit code 126 or 127.
func (s *Sandbox) Start(ctx context.Context, spec ProcessSpec) (*Process, error) {
	info, err := fetch[ProcessInfo](ctx, s.client, s.request(http.MethodPost, "processes").withJSON(struct {
		ProcessSpec

		Timeout       int64  `json:"timeout_seconds,omitzero"`
		Configuration string `json:"configuration_id,omitzero"`
	}{spec, wholeSeconds(spec.Timeout), s.configuration}))
	if err != nil {
		return nil, err
	}
	// A conversation may go on to another sandbox.
	return s.client.Sandbox(info.SandboxID).Process(info.ID), nil
}

// Process addresses a process that was started elsewhere. It makes no request.
func (s *Sandbox) Process(id string) *Process { return &Process{sandbox: s, id: id} }

// Processes lists those that are alive or have ended in the last ten minutes, oldest first.
func (s *Sandbox) Processes(ctx context.Context) ([]ProcessInfo, error) {
	return collect(list[ProcessInfo](ctx, s.client, s.request(http.MethodGet, "processes")))
}

// ID returns the process's id, for [Sandbox.Process].
func (p *Process) ID() string { return p.id }

func (p *Process) request(method string, rest ...string) request {
	return p.sandbox.request(method, append([]string{"processes", p.id}, rest...)...)
}

// Get describes the process, without waiting.
func (p *Process) Get(ctx context.Context) (*ProcessInfo, error) {
	return fetch[ProcessInfo](ctx, p.sandbox.client, p.request(http.MethodGet))
}

// Wait waits for the program to finish. Ending ctx leaves it running.
func (p *Process) Wait(ctx context.Context) (*ProcessInfo, error) {
	for {
		info, err := fetch[ProcessInfo](ctx, p.sandbox.client, p.request(http.MethodGet).with("wait_seconds", strconv.Itoa(waitSeconds)))
		if err != nil || info.State != "running" {
			return info, err
		}
	}
}

// Signal sends a signal, such as "SIGTERM", to the process's group.
func (p *Process) Signal(ctx context.Context, name string) error {
	_, err := fetch[ProcessInfo](ctx, p.sandbox.client, p.request(http.MethodPost, "signal").withJSON(map[string]string{"signal": name}))
	return err
}

// Kill ends the process and all that it has started, and waits for that. Killing one that has ended is no error.
func (p *Process) Kill(ctx context.Context) error {
	return p.sandbox.client.perform(ctx, p.request(http.MethodDelete))
}

// Resize sets the size of the process's terminal.
func (p *Process) Resize(ctx context.Context, size TerminalSize) error {
	// A repeat is harmless, and a key would cost the server a record for each step of a drag.
	_, err := fetch[ProcessInfo](ctx, p.sandbox.client, p.request(http.MethodPost, "resize").withJSON(size).withoutKey())
	return err
}

// Input returns a writer to the process's stdin or terminal. Write returns once the
// sandbox has taken the bytes. It is never retried, so after a broken connection they
// may or may not have arrived. Close ends stdin; a terminal takes Ctrl-D instead.
func (p *Process) Input(ctx context.Context) io.WriteCloser {
	return inputWriter(func(part inputPart) error {
		_, err := fetch[struct{}](ctx, p.sandbox.client, p.request(http.MethodPost, "input").withJSON(part).withoutKey().onlyOnce())
		return err
	})
}

type inputPart struct {
	Data  []byte `json:"base64,omitempty"`
	Close bool   `json:"close,omitzero"`
}

type inputWriter func(inputPart) error

func (send inputWriter) Write(data []byte) (written int, _ error) {
	for part := range slices.Chunk(data, maxInputBytes) {
		if err := send(inputPart{Data: part}); err != nil {
			return written, err
		}
		written += len(part)
	}
	return written, nil
}

func (send inputWriter) Close() error { return send(inputPart{Close: true}) }
