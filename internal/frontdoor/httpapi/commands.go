package httpapi

import (
	"cmp"
	"encoding/json"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// maxCommandBody holds the largest stdin in base64, and the rest of a command.
const maxCommandBody = 88 << 20

type commandRequest struct {
	Command          []string          `json:"command,omitempty" doc:"The program and its arguments. Give exactly one of command, shell and python."`
	Shell            *string           `json:"shell,omitempty" doc:"Source text for bash -c, or for sh -c where there is no bash."`
	Python           *string           `json:"python,omitempty" doc:"Source text for python3 -c."`
	WorkingDirectory string            `json:"working_directory,omitempty" doc:"Relative to the workspace."`
	TimeoutSeconds   *int64            `json:"timeout_seconds,omitempty" doc:"It can only lower the class's limit."`
	Stdin            *string           `json:"stdin,omitempty"`
	StdinBase64      []byte            `json:"stdin_base64,omitempty"`
	Env              map[string]string `json:"env,omitempty"`
	Network          bool              `json:"network,omitempty" doc:"Ask for the destinations that the policy allows."`
	ConfigurationID  string            `json:"configuration_id,omitempty" doc:"Only in a conversation: the configuration of its sandbox."`
}

func (commandRequest) advise(field string) string {
	if field == "command" {
		return `takes an array of strings, like ["python3", "script.py"]; give a command line as shell instead`
	}
	return ""
}

// commandState is all that is known of a command until it has a result.
type commandState struct {
	CommandID string `json:"command_id"`
	SandboxID string `json:"sandbox_id"`
	State     string `json:"state" doc:"running, which includes waiting for its turn, or finished."`
}

type finishedCommand struct {
	CommandResult
	SandboxID string `json:"sandbox_id"`
	State     string `json:"state" enum:"finished"`
}

type outputEvent struct {
	Text string `json:"text"`
	// An event may begin or end inside a character.
	Base64 []byte `json:"base64,omitempty"`
}

type commandParameters struct {
	CommandID string `path:"command_id" maxLength:"128"`
}

type commandEventParameters struct {
	CommandID   string `path:"command_id" maxLength:"128"`
	After       int64  `query:"after" minimum:"0" doc:"The id of the last event seen."`
	LastEventID int64  `header:"Last-Event-ID" minimum:"0" doc:"The same, as an EventSource sends it."`
}

const eventsDescription = "The events are started {command_id, sandbox_id}, then stdout and stderr {text, base64?} with ids, and last result or error."

func (a *api) addCommandRoutes() {
	finished, events := a.jsonContent(finishedCommand{})[jsonType], &huma.MediaType{Schema: &huma.Schema{Type: huma.TypeString}}
	answers := func(description string, content map[string]*huma.MediaType) func(*huma.Operation) {
		return func(operation *huma.Operation) {
			operation.Responses["200"] = &huma.Response{Description: description, Content: content}
		}
	}
	run := route{
		pattern: "POST /commands", id: "runCommand", summary: "Run a command", scope: auth.SandboxExecute, maxBody: maxCommandBody, invalid: fault.ToolInvalid,
		document: answers("The result or, with Accept: text/event-stream, events. "+eventsDescription, map[string]*huma.MediaType{jsonType: finished, eventStreamType: events}),
	}
	execute := run
	execute.pattern, execute.id = "POST "+conversationPath+"/execute-command", "executeCommand"
	for _, r := range append(bothWays(run), execute) {
		handleJSON(a, r, a.runCommand)
	}
	for _, r := range bothWays(route{
		pattern: "GET /commands/{command_id}", id: "getCommand", summary: "Read a command, without waiting", scope: auth.SandboxExecute,
		document: answers("Its state or, for 10 minutes after its end, its result.", map[string]*huma.MediaType{
			jsonType: {Schema: &huma.Schema{AnyOf: []*huma.Schema{finished.Schema, a.jsonContent(commandState{})[jsonType].Schema}}},
		}),
	}) {
		handle(a, r, a.getCommand)
	}
	for _, r := range bothWays(route{
		pattern: "GET /commands/{command_id}/events", id: "followCommand", summary: "Attach to a command's output", scope: auth.SandboxExecute,
		document: answers(eventsDescription, map[string]*huma.MediaType{eventStreamType: events}),
	}) {
		handle(a, r, a.followCommand)
	}
	for _, r := range bothWays(route{pattern: "POST /commands/{command_id}/cancel", id: "cancelCommand", summary: "Kill a command, and get its result", scope: auth.SandboxExecute}) {
		handleJSON(a, r, a.cancelCommand)
	}
}

func (a *api) runCommand(c *call, _ *nothing, body commandRequest) (*huma.StreamResponse, error) {
	address, err := c.addressWith(body.ConfigurationID)
	if err != nil {
		return nil, err
	}
	command := sandboxes.Command{
		Argv: body.Command, Shell: body.Shell, Python: body.Python, WorkingDirectory: workspacePath(body.WorkingDirectory),
		TimeoutSeconds: body.TimeoutSeconds, Stdin: body.StdinBase64, Environment: body.Env, Network: body.Network,
	}
	if body.Stdin != nil && body.StdinBase64 != nil {
		return nil, fault.ToolInvalid.Errorf("the request has both stdin and stdin_base64; give one").With("field", "stdin")
	} else if body.Stdin != nil {
		command.Stdin = []byte(*body.Stdin)
	}
	execution, err := a.Sandboxes.Run(c, c.caller, c.operation, address, command)
	if stored := c.operation.Reply(); err != nil && stored != nil {
		return streamed(c, func() error { return c.streamStored(stored.Body) })
	} else if err != nil {
		return nil, err
	}
	c.releaseBody()
	return streamed(c, func() error {
		defer execution.Close()
		if c.wantsEvents() {
			c.streamCommand(execution, 0)
			return nil
		}
		return c.respondWithResult(execution)
	})
}

func (a *api) getCommand(c *call, p *commandParameters) (*huma.StreamResponse, error) {
	return streamed(c, func() error {
		execution, err := a.Sandboxes.Attach(c, c.caller, c.address(), p.CommandID)
		if err != nil {
			return err
		}
		defer execution.Close()
		if execution.Finished() {
			return c.respondWithResult(execution)
		}
		c.respond(http.StatusOK, stateOf(execution))
		return nil
	})
}

func (a *api) followCommand(c *call, p *commandEventParameters) (*huma.StreamResponse, error) {
	return streamed(c, func() error {
		execution, err := a.Sandboxes.Attach(c, c.caller, c.address(), p.CommandID)
		if err != nil {
			return err
		}
		defer execution.Close()
		c.streamCommand(execution, cmp.Or(p.LastEventID, p.After))
		return nil
	})
}

func (a *api) cancelCommand(c *call, p *commandParameters, _ nothing) (*reply[finishedCommand], error) {
	execution, err := a.Sandboxes.Cancel(c, c.caller, c.address(), p.CommandID)
	if err != nil {
		return nil, err
	}
	defer execution.Close()
	return replyWith(await(execution, 0, nil))
}

func stateOf(execution *sandboxes.Execution) commandState {
	state := commandState{CommandID: execution.CommandID, SandboxID: execution.SandboxID, State: "running"}
	if execution.Finished() {
		state.State = "finished"
	}
	return state
}

func await(execution *sandboxes.Execution, after int64, sink sandbox.Sink) (finishedCommand, error) {
	result, err := execution.Wait(after, sink)
	finished := finishedCommand{CommandResult: NewCommandResult(execution.CommandID, result.Result), SandboxID: execution.SandboxID, State: "finished"}
	finished.Reset = result.Reset
	return finished, err
}

func (c *call) respondWithResult(execution *sandboxes.Execution) error {
	result, err := await(execution, 0, nil)
	if err == nil {
		c.respond(http.StatusOK, result)
	}
	return err
}

func (c *call) streamCommand(execution *sandboxes.Execution, after int64) {
	c.streamEvents(func(stream *eventStream) error {
		stream.send("started", 0, stateOf(execution))
		result, err := await(execution, after, func(event sandbox.Event) {
			stream.send(string(event.Stream), event.Number, outputEvent{Text: string(event.Data), Base64: unlessText(event.Data)})
		})
		if err == nil {
			stream.send("result", 0, result)
		}
		return err
	})
}

// streamStored makes events of a stored result, once its node no longer has the
// real ones. They have no ids, and the order between the two streams is lost.
func (c *call) streamStored(stored string) error {
	var result finishedCommand
	if err := json.Unmarshal([]byte(stored), &result); err != nil {
		return err
	}
	c.streamEvents(func(stream *eventStream) error {
		stream.send("started", 0, commandState{CommandID: result.CommandID, SandboxID: result.SandboxID, State: result.State})
		if result.Stdout != "" {
			stream.send("stdout", 0, outputEvent{Text: result.Stdout, Base64: result.StdoutBase64})
		}
		if result.Stderr != "" {
			stream.send("stderr", 0, outputEvent{Text: result.Stderr, Base64: result.StderrBase64})
		}
		stream.send("result", 0, result)
		return nil
	})
	return nil
}
