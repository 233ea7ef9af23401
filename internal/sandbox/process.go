package sandbox

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/egress"
)

// Processes is the port for programs that run beside a sandbox's commands, and
// outside their queue. They share its loopback and its limits, need no caller,
// and don't keep it from being idle, though each call but a read does. An unknown id is [ErrNotFound].
type Processes interface {
	// LaunchProcess returns once the program has started, or has failed to as a
	// command would. A known id starts nothing, and describes that process. While
	// an exclusive command waits or runs, it is [ErrConflict].
	LaunchProcess(ctx context.Context, handle Handle, process Process) (ProcessInfo, error)

	// Processes lists those that are alive or have lately ended, oldest first.
	Processes(ctx context.Context, handle Handle) ([]ProcessInfo, error)

	// ReadProcess returns a process's state, and a part of its output.
	ReadProcess(ctx context.Context, handle Handle, id string, read ProcessRead) (ProcessOutput, error)

	// WriteProcess returns once the sandbox has taken the input. One that has no
	// stdin, has ended, or takes nothing for [InputPatience] is [ErrConflict].
	WriteProcess(ctx context.Context, handle Handle, id string, input ProcessInput) error

	// SignalProcess signals the process's group. [SignalKill] instead ends all that
	// it has started, with [KilledCancelled], and waits for that. Signalling one
	// that has ended succeeds.
	SignalProcess(ctx context.Context, handle Handle, id string, signal Signal) error

	// ResizeProcess sets the size of a terminal. Any other process is [ErrConflict].
	ResizeProcess(ctx context.Context, handle Handle, id string, size TerminalSize) error
}

// Caps on processes.
const (
	// MaxLiveProcesses counts terminals and interpreters too. One more is [ErrConflict].
	MaxLiveProcesses = 64
	// MaxEndedProcesses is how many of a sandbox's are remembered, each for 10 minutes.
	MaxEndedProcesses = 256
	// ProcessOutputBytes is how much of its latest output the node keeps for each.
	ProcessOutputBytes   = 1 << 20
	MaxProcessInputBytes = 16 << 20
	MaxProcessTagBytes   = 128
	MaxTerminalSide      = 10_000
	// MaxProcessWait caps one read's wait.
	MaxProcessWait = time.Minute
	InputPatience  = 30 * time.Second
	// ReaderPatience is how long a process waits for a named reader that has stopped reading.
	ReaderPatience = 5 * time.Second
)

// ErrNotAlone is the refusal of an exclusive command.
func ErrNotAlone(processID string) error {
	return ErrConflict.Errorf("a command with an approval or the bridge must run alone, and the process %s is alive; "+
		"kill the sandbox's processes and delete its contexts first", processID)
}

// ProcessKind says what a process is for.
type ProcessKind string

// The kinds of process.
const (
	KindProgram ProcessKind = "program"
	// KindInterpreter is started only by the node, for a [CellContext].
	KindInterpreter ProcessKind = "interpreter"
	// KindFileTool is the guest's own file tool, run as the sandbox's user, and so there
	// on any image. Argv holds only its arguments.
	KindFileTool ProcessKind = "file_tool"
)

// Process is a program to run in the background.
type Process struct {
	ID string `json:"process_id"`
	// Kind defaults to [KindProgram].
	Kind ProcessKind `json:"kind,omitempty"`
	Argv []string    `json:"argv"`
	// WorkingDirectory is relative to the workspace or, unlike a command's, absolute.
	WorkingDirectory string            `json:"working_directory"`
	Environment      map[string]string `json:"environment,omitempty"`
	// Tag is the caller's own name for it, and need not be unique.
	Tag string `json:"tag,omitempty"`
	// Timeout, unless zero, kills it with [KilledTimeout]. So does RunDeadline.
	Timeout     time.Duration `json:"timeout"`
	RunDeadline time.Time     `json:"run_deadline,omitzero"`
	// Stdin keeps its input open. Otherwise it reads /dev/null.
	Stdin bool `json:"stdin,omitempty"`
	// Terminal, if set, gives it one in place of the three pipes. Its output is [Stdout].
	Terminal *TerminalSize `json:"terminal,omitempty"`
	// Network and Destinations are as for a [Command].
	Network      bool                 `json:"network"`
	Destinations []egress.Destination `json:"destinations,omitempty"`
	// Awaited holds its output for the first [ProcessRead.Reader], as if that had just read.
	Awaited bool `json:"awaited,omitempty"`
}

// Validate refuses a process that no sandbox could start.
func (p Process) Validate() error {
	argv := p.Argv
	switch {
	case p.Kind == KindFileTool:
		argv = append([]string{string(KindFileTool)}, argv...)
	case p.Kind != "" && p.Kind != KindProgram:
		return ErrRejected.Errorf("a caller can't start a process of the kind %.40q", p.Kind)
	}
	switch {
	case p.Timeout < 0:
		return ErrRejected.Errorf("the timeout is %s; it must be positive", p.Timeout)
	case len(p.Tag) > MaxProcessTagBytes:
		return ErrRejected.Errorf("the tag is over %d bytes; shorten it", MaxProcessTagBytes)
	}
	var size error
	if p.Terminal != nil {
		size = p.Terminal.Validate()
	}
	return firstError(validateID("process_id", p.ID), ValidateArgv(argv), ValidateProcessDirectory(p.WorkingDirectory), ValidateEnvironment(p.Environment), size)
}

// ValidateProcessDirectory refuses a path that is neither absolute nor contained in the workspace.
func ValidateProcessDirectory(path string) error {
	if !strings.HasPrefix(path, "/") {
		_, err := SplitDirectory(path)
		return err
	}
	if len(path) > MaxPathBytes || strings.ContainsRune(path, 0) {
		return ErrRejected.Errorf("the working directory %.200q is over %d bytes, or holds a NUL byte", path, MaxPathBytes)
	}
	return nil
}

// TerminalSize is in characters.
type TerminalSize struct {
	Columns int `json:"columns"`
	Rows    int `json:"rows"`
}

// Validate refuses a size that no terminal has.
func (s TerminalSize) Validate() error {
	if min(s.Columns, s.Rows) < 1 || max(s.Columns, s.Rows) > MaxTerminalSide {
		return ErrRejected.Errorf("the terminal has %d columns and %d rows; give each from 1 to %d", s.Columns, s.Rows, MaxTerminalSide)
	}
	return nil
}

// ProcessInfo describes a process.
type ProcessInfo struct {
	ID   string      `json:"process_id"`
	Kind ProcessKind `json:"kind"`
	// PID is its number inside the sandbox, on the guest's word. It is zero for a
	// program that could not be started.
	PID  int      `json:"pid"`
	Argv []string `json:"argv"`
	// WorkingDirectory is absolute.
	WorkingDirectory string `json:"working_directory"`
	// Environment is what its caller gave, and is dropped at its end.
	Environment map[string]string `json:"environment,omitempty"`
	Tag         string            `json:"tag,omitempty"`
	Terminal    *TerminalSize     `json:"terminal,omitempty"`
	Network     bool              `json:"network"`
	StartedAt   time.Time         `json:"started_at"`
	// OutputBytes counts all that it has written, to both streams. It is the offset of what comes next.
	OutputBytes int64 `json:"output_bytes"`
	// End is nil until the program itself has ended.
	End *ProcessEnd `json:"end,omitempty"`
	// Lingering says that the program has ended, and something that it started has not.
	Lingering bool `json:"lingering,omitempty"`
}

// Alive reports whether the program, or anything that it started, still runs.
func (p ProcessInfo) Alive() bool { return p.End == nil || p.Lingering }

// ProcessEnd is what became of a process.
type ProcessEnd struct {
	// ExitCode is as in a [Result]: nil exactly when KilledBy is set.
	ExitCode *int       `json:"exit_code"`
	KilledBy KillReason `json:"killed_by"`
	At       time.Time  `json:"at"`
	// OutputBytes is the offset at which it ended. Only what lingers writes past that.
	OutputBytes int64 `json:"output_bytes"`
}

// ProcessRead asks for output. Reading removes none.
type ProcessRead struct {
	// Offset counts the bytes of both streams, in the order in which they reached the node.
	Offset int64 `json:"offset"`
	// MaxBytes may be zero, to learn only the state.
	MaxBytes int64 `json:"max_bytes"`
	// Wait is how long to wait, while the program runs and has no output past Offset.
	// With UntilEnd, output doesn't cut it short.
	Wait     time.Duration `json:"wait"`
	UntilEnd bool          `json:"until_end,omitempty"`
	// Reader, if set, names a caller that wants every byte. Rather than drop output
	// past its Offset, the node holds the process up, for [ReaderPatience] after each
	// read. A read with Leave ends that.
	Reader string `json:"reader,omitempty"`
	Leave  bool   `json:"leave,omitempty"`
}

// Validate refuses a read that is out of range.
func (r ProcessRead) Validate() error {
	switch {
	case r.Offset < 0 || r.MaxBytes < 0:
		return ErrRejected.Errorf("the offset is %d and the size %d; neither may be negative", r.Offset, r.MaxBytes)
	case r.Wait < 0 || r.Wait > MaxProcessWait:
		return ErrRejected.Errorf("the wait is %s; give up to %s, and then ask again", r.Wait, MaxProcessWait)
	case len(r.Reader) > MaxProcessTagBytes:
		return ErrRejected.Errorf("the reader's name is over %d bytes", MaxProcessTagBytes)
	}
	return nil
}

// ProcessOutput is the answer to a [ProcessRead].
type ProcessOutput struct {
	Info ProcessInfo `json:"info"`
	// Skipped counts the bytes from the read's offset on that are no longer kept. Chunks follow them.
	Skipped int64   `json:"skipped,omitempty"`
	Chunks  []Chunk `json:"chunks"`
	// Next is the offset at which to read on.
	Next int64 `json:"next"`
}

// Complete reports whether the program has ended, and this holds the last of its output.
func (o ProcessOutput) Complete() bool { return o.Info.End != nil && o.Next >= o.Info.End.OutputBytes }

// Chunk is a piece of one stream. It may begin or end inside a character.
type Chunk struct {
	Stream Stream `json:"stream"`
	Data   []byte `json:"data"`
}

// ProcessInput is for a process's stdin, or its terminal.
type ProcessInput struct {
	Data []byte `json:"data,omitempty"`
	// Close ends the input after Data. A terminal refuses that: it takes Ctrl-D.
	Close bool `json:"close,omitempty"`
}

// Validate refuses input that is over the cap.
func (i ProcessInput) Validate() error {
	if len(i.Data) > MaxProcessInputBytes {
		return ErrRejected.Errorf("the input is over %s; send it in parts", Bytes(MaxProcessInputBytes))
	}
	return nil
}

// Signal is a signal's name, such as SIGTERM.
type Signal string

// The signals that Glovebox itself uses.
const (
	SignalInterrupt Signal = "SIGINT"
	SignalKill      Signal = "SIGKILL"
	SignalTerminate Signal = "SIGTERM"
)

// signalNumbers are Linux's, on every architecture that Glovebox runs on.
var signalNumbers = map[Signal]uint8{
	"SIGHUP": 1, SignalInterrupt: 2, "SIGQUIT": 3, SignalKill: 9, "SIGUSR1": 10, "SIGUSR2": 12, SignalTerminate: 15, "SIGCONT": 18, "SIGSTOP": 19,
}

// Number returns the signal's number on Linux, or refuses one that can't be sent.
func (s Signal) Number() (uint8, error) {
	if number, ok := signalNumbers[s]; ok {
		return number, nil
	}
	return 0, ErrRejected.Errorf("the signal is %.40q; choose from %s", s, slices.Sorted(maps.Keys(signalNumbers)))
}
