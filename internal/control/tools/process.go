package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/artifact"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/jsonform"
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// ProcessState is what both a caller and a model are told of a process.
type ProcessState struct {
	ProcessID string              `json:"process_id"`
	State     string              `json:"state" doc:"running or finished."`
	ExitCode  *int                `json:"exit_code" doc:"Null while it runs, and when killed_by is set."`
	KilledBy  *sandbox.KillReason `json:"killed_by" doc:"As for a command. It is CANCELLED after a kill."`
	Lingering bool                `json:"lingering" doc:"The program has finished, and something that it started is still alive."`
}

// StateOf returns the public form of a process's state.
func StateOf(info sandbox.ProcessInfo) ProcessState {
	state := ProcessState{ProcessID: info.ID, State: "running", Lingering: info.Lingering}
	if end := info.End; end != nil {
		state.State, state.ExitCode, state.KilledBy = "finished", end.ExitCode, jsonform.NullIfEmpty(end.KilledBy)
	}
	return state
}

// maxProcessSeconds is ten years, which is past any sandbox's life, and within a [time.Duration].
const maxProcessSeconds = 10 * 365 * 24 * 60 * 60

// ProcessTimeout reads a process's timeout_seconds, which may be left out.
func ProcessTimeout(seconds *int64) (time.Duration, error) {
	if seconds == nil {
		return 0, nil
	} else if *seconds < 1 {
		return 0, invalid("timeout_seconds", "is %d; give a positive whole number, or leave it out for none", *seconds)
	}
	return time.Duration(min(*seconds, maxProcessSeconds)) * time.Second, nil
}

func (c *call) processes() sandboxes.Processes {
	return c.config.Sandboxes.Processes(c.Caller, c.Address)
}

// explainNoProcess tells a model what to do about an id that is unknown, or went with its sandbox.
func (c *call) explainNoProcess(id string, err error) error {
	if errors.Is(err, sandbox.ErrNotFound) || c.hasNoSandbox(err) {
		return fault.NotFound.Errorf("there is no process %.140q, or it ended long ago; sandbox.list_processes has those that there are", id)
	}
	return err
}

// hasNoSandbox reports whether an error only says that the conversation is between sandboxes.
func (c *call) hasNoSandbox(err error) bool {
	return c.unbegun(err) || c.box.ID == "" && errors.Is(err, fault.Code(sandbox.ErrGone))
}

func checkProcessID(id string) error {
	if id == "" {
		return invalid("process_id", "is missing; give the one from %s or sandbox.list_processes", startProcess)
	}
	return asArgument(fault.CheckName("process_id", id))
}

func checkWait(seconds int64) error {
	if most := int64(sandbox.MaxProcessWait.Seconds()); seconds < 0 || seconds > most {
		return invalid("wait_seconds", "is %d; give from 0 to %d, and then call again", seconds, most)
	}
	return nil
}

type startArguments struct {
	inBackground
	Command          []string `json:"command" doc:"The program and its arguments, which no shell reads, like [\"npm\", \"run\", \"dev\"]."`
	WorkingDirectory string   `json:"working_directory,omitempty" doc:"Relative to the workspace, which is the default."`
	TimeoutSeconds   *int64   `json:"timeout_seconds,omitempty" minimum:"1" doc:"When to kill it. The default is never."`
	WaitSeconds      *int64   `json:"wait_seconds,omitempty" minimum:"0" maximum:"60" doc:"How long to gather its first output, unless it ends sooner. The default is 1."`
	Network          bool     `json:"network,omitempty" doc:"Ask for the destinations that the policy allows."`

	timeout time.Duration
}

// Advise implements [jsonform.Adviser].
func (*startArguments) Advise(field string) string { return (*runArguments)(nil).Advise(field) }

func (a *startArguments) validate(c *call) (err error) {
	a.WorkingDirectory, a.WaitSeconds = relative(a.WorkingDirectory), cmp.Or(a.WaitSeconds, new(int64(1)))
	a.timeout, err = ProcessTimeout(a.TimeoutSeconds)
	return cmp.Or(checkProgram(a.Command), c.config.Sandboxes.Check(sandboxes.Command{Argv: a.Command, WorkingDirectory: a.WorkingDirectory}), err, checkWait(*a.WaitSeconds))
}

func (a *startArguments) execute(ctx context.Context, c *call) (any, error) {
	info, err := c.processes().Start(ctx, c.Operation, sandboxes.Process{
		Argv: a.Command, WorkingDirectory: a.WorkingDirectory, Timeout: a.timeout, Stdin: true, Network: a.Network,
	})
	if err != nil {
		return nil, err
	}
	return (&followArguments{ProcessID: info.ID, WaitSeconds: *a.WaitSeconds, UntilExit: true}).execute(ctx, c)
}

type followArguments struct {
	inBackground
	ProcessID   string `json:"process_id"`
	Offset      int64  `json:"offset,omitempty" minimum:"0" doc:"In bytes, of both streams together."`
	WaitSeconds int64  `json:"wait_seconds,omitempty" minimum:"0" maximum:"60" doc:"How long to wait, if there is no output past the offset."`
	UntilExit   bool   `json:"until_exit,omitempty" doc:"Spend wait_seconds on waiting for its end, even if there is output."`
}

type processText struct {
	ProcessState
	Stdout       string `json:"stdout"`
	StdoutBase64 []byte `json:"stdout_base64,omitempty" doc:"Present only if the bytes are not UTF-8."`
	Stderr       string `json:"stderr"`
	StderrBase64 []byte `json:"stderr_base64,omitempty"`
	SkippedBytes int64  `json:"skipped_bytes,omitempty" doc:"Output before this that is no longer kept."`
	NextOffset   int64  `json:"next_offset" doc:"Where to read on."`
	OutputBytes  int64  `json:"output_bytes" doc:"All that it has written so far. If this is past next_offset, there is more."`
	Labelled
}

func (a *followArguments) validate(*call) error {
	return cmp.Or(checkProcessID(a.ProcessID), checkOffset(a.Offset, math.MaxInt64), checkWait(a.WaitSeconds))
}

func (a *followArguments) execute(ctx context.Context, c *call) (any, error) {
	output, err := c.processes().Read(ctx, a.ProcessID, sandbox.ProcessRead{
		Offset: a.Offset, MaxBytes: int64(c.inline()), Wait: time.Duration(a.WaitSeconds) * time.Second, UntilEnd: a.UntilExit,
	})
	if err != nil {
		return nil, c.explainNoProcess(a.ProcessID, err)
	}
	return textOf(output.ProcessOutput), nil
}

func textOf(output sandbox.ProcessOutput) processText {
	streams := map[sandbox.Stream][]byte{}
	var last sandbox.Chunk
	for _, last = range output.Chunks {
		streams[last.Stream] = append(streams[last.Stream], last.Data...)
	}
	// A character that the limit has cut is left for the next read.
	if whole := sandbox.WholeCharacters(streams[last.Stream]); output.Next < output.Info.OutputBytes {
		if cut := len(streams[last.Stream]) - len(whole); cut <= len(last.Data) {
			streams[last.Stream], output.Next = whole, output.Next-int64(cut)
		}
	}
	stdout, stderr := streams[sandbox.Stdout], streams[sandbox.Stderr]
	return processText{
		ProcessState: StateOf(output.Info), SkippedBytes: output.Skipped, NextOffset: output.Next, OutputBytes: output.Info.OutputBytes, Labelled: Labelled{artifact.Untrusted},
		Stdout: string(stdout), StdoutBase64: jsonform.UnlessText(stdout), Stderr: string(stderr), StderrBase64: jsonform.UnlessText(stderr),
	}
}

type inputArguments struct {
	inBackground
	ProcessID string `json:"process_id"`
	Text      string `json:"text,omitempty" doc:"Up to 1 MiB."`
	Close     bool   `json:"close,omitempty" doc:"End its input, after the text."`
}

type inputTaken struct {
	SizeBytes int `json:"size_bytes"`
	Labelled
}

func (a *inputArguments) validate(*call) error {
	if a.Text == "" && !a.Close {
		return invalid("text", `is missing or empty; give some, like "yes\n", or set close to true`)
	}
	return cmp.Or(checkProcessID(a.ProcessID), checkText(&a.Text))
}

func (a *inputArguments) execute(ctx context.Context, c *call) (any, error) {
	err := AtMostOnce(ctx, c.Operation, func() error {
		return c.processes().Write(ctx, a.ProcessID, sandbox.ProcessInput{Data: []byte(a.Text), Close: a.Close})
	})
	return inputTaken{len(a.Text), Labelled{artifact.Internal}}, c.explainNoProcess(a.ProcessID, err)
}

type processListArguments struct{ inBackground }

type processList struct {
	Processes []listedProcess `json:"processes"`
	Truncated bool            `json:"truncated" doc:"There are more than a result can hold."`
	Labelled
}

type listedProcess struct {
	ProcessState
	Command string `json:"command" doc:"The start of its command line."`
}

func (*processListArguments) validate(*call) error { return nil }

func (*processListArguments) execute(ctx context.Context, c *call) (any, error) {
	all, err := c.processes().List(ctx)
	if err != nil && !c.hasNoSandbox(err) {
		return nil, err
	}
	ended := slices.DeleteFunc(slices.Clone(all), sandboxes.ProcessInfo.Alive)
	slices.Reverse(ended)
	// Someone other than the model may have chosen the commands.
	list, room := processList{Labelled: Labelled{artifact.Untrusted}}, c.inline()
	for _, info := range append(alive(all), ended...) {
		listed := listedProcess{StateOf(info.ProcessInfo), fmt.Sprintf("%.200s", strings.Join(info.Argv, " "))}
		if info.Kind == sandbox.KindInterpreter {
			listed.Command = "(a Python interpreter, for cells)"
		}
		room -= len(encode(listed))
		if list.Truncated = room < 0; list.Truncated {
			break
		}
		list.Processes = append(list.Processes, listed)
	}
	return list, nil
}

func alive(all []sandboxes.ProcessInfo) []sandboxes.ProcessInfo {
	return slices.DeleteFunc(all, func(info sandboxes.ProcessInfo) bool { return !info.Alive() })
}

type stopArguments struct {
	inBackground
	ProcessID string `json:"process_id,omitempty" doc:"Give this or all."`
	All       bool   `json:"all,omitempty"`
}

type stoppedProcesses struct {
	Stopped []string `json:"stopped" doc:"The ids of the processes, of which nothing is now alive."`
	Labelled
}

func (a *stopArguments) validate(*call) error {
	switch {
	case a.All == (a.ProcessID != ""):
		return invalid("process_id", `or all must be given, and not both; write {"process_id": "…"} or {"all": true}`)
	case a.All:
		return nil
	}
	return checkProcessID(a.ProcessID)
}

func (a *stopArguments) execute(ctx context.Context, c *call) (any, error) {
	result := stoppedProcesses{Labelled: Labelled{artifact.Internal}}
	if !a.All {
		result.Stopped = []string{a.ProcessID}
		return result, c.explainNoProcess(a.ProcessID, c.processes().Signal(ctx, a.ProcessID, sandbox.SignalKill))
	}
	all, err := c.processes().List(ctx)
	if err != nil && !c.hasNoSandbox(err) {
		return nil, err
	}
	for _, info := range alive(all) {
		if err := c.processes().Signal(ctx, info.ID, sandbox.SignalKill); err != nil {
			return nil, err
		}
		result.Stopped = append(result.Stopped, info.ID)
	}
	return result, nil
}
