package httpapi

import (
	"cmp"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/jsonform"
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
	"github.com/glovebox-sh/glovebox/internal/control/tools"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// maxInputBody holds the largest input in base64.
const maxInputBody = 22 << 20

type processRequest struct {
	Command          []string              `json:"command,omitempty" doc:"The program and its arguments. Give one of command, shell and python or, with a terminal, none for a login shell."`
	Shell            *string               `json:"shell,omitempty" doc:"Source text for bash -c, or for sh -c where there is no bash."`
	Python           *string               `json:"python,omitempty" doc:"Source text for python3 -c."`
	WorkingDirectory string                `json:"working_directory,omitempty" doc:"Relative to the workspace, or absolute."`
	Env              map[string]string     `json:"env,omitempty"`
	Tag              string                `json:"tag,omitempty" doc:"The caller's own name for it, which need not be unique."`
	TimeoutSeconds   *int64                `json:"timeout_seconds,omitempty" doc:"The default is for as long as the sandbox lives."`
	Stdin            bool                  `json:"stdin,omitempty" doc:"Keep its stdin open for input. Otherwise it reads /dev/null."`
	Terminal         *sandbox.TerminalSize `json:"terminal,omitempty" doc:"Gives it a terminal, which takes input, and whose output is stdout."`
	Network          bool                  `json:"network,omitempty" doc:"Ask for the destinations that the policy allows without an approval."`
	Followed         bool                  `json:"followed,omitempty" doc:"Drop none of its output for 5 seconds, within which the caller attaches to its events."`
	ConfigurationID  string                `json:"configuration_id,omitempty" doc:"Only in a conversation: the configuration of its sandbox."`
}

func (processRequest) Advise(field string) string {
	switch field {
	case "command":
		return commandRequest{}.Advise(field)
	case "stdin":
		return "takes true or false; once the process has started, POST the text to its /input"
	case "terminal":
		return `takes an object, like {"columns": 80, "rows": 24}`
	}
	return ""
}

// process has nothing of its environment, whose values may be secret.
type process struct {
	tools.ProcessState
	SandboxID        string                `json:"sandbox_id"`
	Kind             sandbox.ProcessKind   `json:"kind" doc:"program, or one of Glovebox's own: interpreter or file_tool."`
	PID              int                   `json:"pid" doc:"Inside the sandbox. It is 0 for a program that could not be started."`
	Command          []string              `json:"command" nullable:"false"`
	WorkingDirectory string                `json:"working_directory"`
	Tag              string                `json:"tag"`
	Terminal         *sandbox.TerminalSize `json:"terminal,omitempty"`
	Network          bool                  `json:"network"`
	StartedAt        time.Time             `json:"started_at"`
	EndedAt          *time.Time            `json:"ended_at"`
	OutputBytes      int64                 `json:"output_bytes" doc:"All that it has written to both streams, and so the offset of what comes next."`
}

func presentProcess(info sandbox.ProcessInfo, sandboxID string) process {
	p := process{
		ProcessState: tools.StateOf(info), SandboxID: sandboxID, Kind: info.Kind, PID: info.PID, Command: info.Argv, WorkingDirectory: info.WorkingDirectory,
		Tag: info.Tag, Terminal: info.Terminal, Network: info.Network, StartedAt: info.StartedAt.UTC(), OutputBytes: info.OutputBytes,
	}
	if info.End != nil {
		p.EndedAt = new(info.End.At.UTC())
	}
	return p
}

type startedProcess struct {
	Location string `header:"Location"`
	Body     process
}

// ProcessPlace is the parameter of every route on a process that exists.
type ProcessPlace struct {
	ProcessID string `path:"process_id" maxLength:"128"`
}

type processParameters struct {
	ProcessPlace
	WaitSeconds int64 `query:"wait_seconds" minimum:"0" maximum:"60" doc:"How long to wait for it to finish."`
}

type outputParameters struct {
	ProcessPlace
	Offset      int64 `query:"offset" minimum:"0" doc:"In bytes, of both streams together."`
	MaxBytes    int64 `query:"max_bytes" minimum:"1" maximum:"1048576" default:"1048576"`
	WaitSeconds int64 `query:"wait_seconds" minimum:"0" maximum:"60" doc:"How long to wait, while it runs and has no output past the offset."`
}

type processEventParameters struct {
	ProcessPlace
	Resumption
}

type processOutput struct {
	Process      process       `json:"process"`
	SkippedBytes int64         `json:"skipped_bytes" doc:"The bytes from the offset on that are no longer kept. The chunks follow them."`
	Chunks       []outputChunk `json:"chunks" nullable:"false"`
	NextOffset   int64         `json:"next_offset"`
	Complete     bool          `json:"complete" doc:"The program has finished, and this holds the last of its output."`
}

type outputChunk struct {
	Stream sandbox.Stream `json:"stream" doc:"stdout or stderr."`
	Text   string         `json:"text"`
	Base64 []byte         `json:"base64,omitempty" doc:"Present only if the bytes are not UTF-8, as when a chunk begins or ends inside a character."`
}

type skippedEvent struct {
	Bytes int64 `json:"bytes"`
}

type inputRequest struct {
	Text   *string `json:"text,omitempty"`
	Base64 []byte  `json:"base64,omitempty" doc:"In place of text."`
	Close  bool    `json:"close,omitempty" doc:"End its input, after this. A terminal takes Ctrl-D instead."`
}

type inputReceipt struct {
	SizeBytes int `json:"size_bytes"`
}

type signalRequest struct {
	Signal sandbox.Signal `json:"signal" doc:"SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGSTOP or SIGCONT, for its process group; or SIGKILL, for all that it has started."`
}

func (a *api) addProcessRoutes() {
	const one = " /processes/{process_id}"
	for _, r := range executing(route{pattern: "POST /processes", id: "startProcess", summary: "Start a background process or a terminal", status: http.StatusCreated}) {
		handleJSON(a, r, a.startProcess)
	}
	for _, r := range executing(route{pattern: "GET /processes", id: "listProcesses", summary: "List the processes that are alive or have lately ended"}) {
		handle(a, r, a.listProcesses)
	}
	for _, r := range executing(route{pattern: "GET" + one, id: "getProcess", summary: "Read a process, or wait for its end"}) {
		handle(a, r, func(c *call, p *processParameters) (*reply[process], error) {
			return replyWith(a.awaitProcess(c, p.ProcessID, time.Duration(p.WaitSeconds)*time.Second))
		})
	}
	for _, r := range executing(route{pattern: "DELETE" + one, id: "killProcess", summary: "Kill a process, and all that it has started"}) {
		handle(a, r, func(c *call, p *ProcessPlace) (*nothing, error) {
			return nil, a.processes(c).Signal(c, p.ProcessID, sandbox.SignalKill)
		})
	}
	for _, r := range executing(route{pattern: "GET" + one + "/output", id: "readProcess", summary: "Read a process's output from an offset"}) {
		handle(a, r, a.readProcess)
	}
	for _, r := range executing(route{
		pattern: "GET" + one + "/events", id: "followProcess", summary: "Attach to a process's output",
		document: answers("The events are started, with the process; then stdout and stderr {text, base64?} and skipped {bytes}, whose ids are the offsets of their ends; "+
			"and last result, with the process, or error.", map[string]*huma.MediaType{eventStreamType: eventsContent()}),
	}) {
		handle(a, r, a.followProcess)
	}
	for _, r := range executing(route{pattern: "POST" + one + "/input", id: "writeProcess", summary: "Write to a process's stdin or terminal", maxBody: maxInputBody}) {
		handleJSON(a, r, a.writeProcess)
	}
	for _, r := range executing(route{pattern: "POST" + one + "/signal", id: "signalProcess", summary: "Signal a process"}) {
		handleJSON(a, r, func(c *call, p *ProcessPlace, body signalRequest) (*reply[process], error) {
			if err := tools.AtMostOnce(c, c.operation, func() error { return a.processes(c).Signal(c, p.ProcessID, body.Signal) }); err != nil {
				return nil, err
			}
			return replyWith(a.awaitProcess(c, p.ProcessID, 0))
		})
	}
	for _, r := range executing(route{pattern: "POST" + one + "/resize", id: "resizeProcess", summary: "Set the size of a terminal"}) {
		handleJSON(a, r, func(c *call, p *ProcessPlace, size sandbox.TerminalSize) (*reply[process], error) {
			if err := a.processes(c).Resize(c, p.ProcessID, size); err != nil {
				return nil, err
			}
			return replyWith(a.awaitProcess(c, p.ProcessID, 0))
		})
	}
}

// executing is [bothWays] for a route that has the scope of a command, and its class of error.
func executing(r route) []route {
	r.scope, r.invalid = auth.SandboxExecute, fault.ToolInvalid
	return bothWays(r)
}

func (a *api) processes(c *call) sandboxes.Processes {
	return a.Sandboxes.Processes(c.caller, c.address())
}

func (a *api) startProcess(c *call, _ *nothing, body processRequest) (*startedProcess, error) {
	address, addressErr := c.addressWith(body.ConfigurationID)
	timeout, err := tools.ProcessTimeout(body.TimeoutSeconds)
	if err := cmp.Or(addressErr, err); err != nil {
		return nil, err
	}
	info, err := a.Sandboxes.Processes(c.caller, address).Start(c, c.operation, sandboxes.Process{
		Argv: body.Command, Shell: body.Shell, Python: body.Python, WorkingDirectory: body.WorkingDirectory, Environment: body.Env, Tag: body.Tag,
		Timeout: timeout, Stdin: body.Stdin, Terminal: body.Terminal, Network: body.Network, Followed: body.Followed,
	})
	return &startedProcess{Location: "/v1/sandboxes/" + info.SandboxID + "/processes/" + info.ID, Body: presentProcess(info.ProcessInfo, info.SandboxID)}, err
}

func (a *api) listProcesses(c *call, _ *nothing) (*reply[list[process]], error) {
	found, err := a.processes(c).List(c)
	var all list[process]
	for _, info := range found {
		all.Items = append(all.Items, presentProcess(info.ProcessInfo, info.SandboxID))
	}
	return replyWith(all, err)
}

func (a *api) awaitProcess(c *call, id string, wait time.Duration) (process, error) {
	output, err := a.processes(c).Read(c, id, sandbox.ProcessRead{Wait: wait, UntilEnd: true})
	return presentProcess(output.Info, output.SandboxID), err
}

func (a *api) readProcess(c *call, p *outputParameters) (*reply[processOutput], error) {
	output, err := a.processes(c).Read(c, p.ProcessID, sandbox.ProcessRead{Offset: p.Offset, MaxBytes: p.MaxBytes, Wait: time.Duration(p.WaitSeconds) * time.Second})
	body := processOutput{Process: presentProcess(output.Info, output.SandboxID), SkippedBytes: output.Skipped, NextOffset: output.Next, Complete: output.Complete()}
	for _, chunk := range output.Chunks {
		body.Chunks = append(body.Chunks, outputChunk{chunk.Stream, string(chunk.Data), jsonform.UnlessText(chunk.Data)})
	}
	return replyWith(body, err)
}

func (a *api) followProcess(c *call, p *processEventParameters) (*huma.StreamResponse, error) {
	// A refusal must come before the events do, to have a status.
	last, err := a.processes(c).Read(c, p.ProcessID, sandbox.ProcessRead{Offset: p.seen()})
	if err != nil {
		return nil, err
	}
	return streamed(c, func() error {
		c.streamEvents(func(stream *eventStream) error {
			stream.send("started", 0, presentProcess(last.Info, last.SandboxID))
			err := a.processes(c).Follow(c, p.ProcessID, p.seen(), func(output sandboxes.ProcessOutput) error {
				last = output
				stream.sendOutput(output.ProcessOutput)
				return c.Err()
			})
			if err == nil {
				stream.send("result", 0, presentProcess(last.Info, last.SandboxID))
			}
			return err
		})
		return nil
	})
}

// sendOutput gives each event the offset of its end as its id.
func (s *eventStream) sendOutput(output sandbox.ProcessOutput) {
	offset := output.Next
	for _, chunk := range output.Chunks {
		offset -= int64(len(chunk.Data))
	}
	if output.Skipped > 0 {
		s.send("skipped", offset, skippedEvent{output.Skipped})
	}
	for _, chunk := range output.Chunks {
		offset += int64(len(chunk.Data))
		s.send(string(chunk.Stream), offset, outputOf(chunk.Data))
	}
}

func (a *api) writeProcess(c *call, p *ProcessPlace, body inputRequest) (*reply[inputReceipt], error) {
	input := sandbox.ProcessInput{Data: body.Base64, Close: body.Close}
	switch {
	case body.Text != nil && body.Base64 != nil:
		return nil, fault.ToolInvalid.Errorf("the request has both text and base64; give one").With("field", "text")
	case body.Text == nil && body.Base64 == nil && !body.Close:
		return nil, fault.ToolInvalid.Errorf("the request has no input; give text or base64, or set close to true").With("field", "text")
	case body.Text != nil:
		input.Data = []byte(*body.Text)
	}
	return replyWith(inputReceipt{len(input.Data)}, tools.AtMostOnce(c, c.operation, func() error { return a.processes(c).Write(c, p.ProcessID, input) }))
}
