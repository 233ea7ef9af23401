package httpapi

import (
	"errors"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
	"github.com/glovebox-sh/glovebox/internal/control/tools"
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
	PackageInstall   bool              `json:"package_install,omitempty" doc:"Ask for the network, with the destinations that are marked package_install."`
	ApprovalID       string            `json:"approval_id,omitempty" doc:"To repeat a command that was answered 202. All else must be as it was."`
	InlineBytes      int64             `json:"inline_bytes,omitempty" doc:"It lowers how much of each stream the result holds, to no less than 1024."`
	Bridge           *tools.Bridge     `json:"bridge,omitempty" doc:"Lets the command call tools. {} gives it Glovebox's own."`
	ConfigurationID  string            `json:"configuration_id,omitempty" doc:"Only in a conversation: the configuration of its sandbox."`
}

func (commandRequest) Advise(field string) string {
	switch field {
	case "command":
		return `takes an array of strings, like ["python3", "script.py"]; give a command line as shell instead`
	case "bridge":
		return `takes an object; give {} for Glovebox's own tools, or add yours, like {"tools": [{"name": "search"}]}`
	}
	return ""
}

// commandState is all that is known of a command until it has a result.
type commandState struct {
	CommandID string `json:"command_id"`
	SandboxID string `json:"sandbox_id"`
	State     string `json:"state" doc:"running, which includes waiting for its turn, or finished."`
}

// CommandPlace is the parameters of every route on a command that exists.
type CommandPlace struct {
	CommandID   string `path:"command_id" maxLength:"128"`
	InlineBytes int64  `query:"inline_bytes" minimum:"1024" doc:"It lowers how much of each stream the result holds."`
}

type callParameters struct {
	CommandID string `path:"command_id" maxLength:"128"`
	CallID    string `path:"call_id" maxLength:"128"`
}

type commandEventParameters struct {
	CommandPlace
	Resumption
}

const eventsDescription = "The events are started {command_id, sandbox_id}, then stdout and stderr {text, base64?} with ids, and last result, suspended or error. " +
	"With a bridge there are also waiting {call_id, call, arguments, approval_id} and call {call_id, call, arguments}."

func (a *api) addCommandRoutes() {
	finished, events := a.jsonContent(tools.Finished{})[jsonType], eventsContent()
	answersOrWaits := func(description string, content map[string]*huma.MediaType) func(*huma.Operation) {
		return func(operation *huma.Operation) {
			answers(description, content)(operation)
			a.documentPending(operation)
		}
	}
	run := route{
		pattern: "POST /commands", id: "runCommand", summary: "Run a command", scope: auth.SandboxExecute, maxBody: maxCommandBody, invalid: fault.ToolInvalid,
		document: answersOrWaits("The result or, with Accept: text/event-stream, events. "+eventsDescription, map[string]*huma.MediaType{jsonType: finished, eventStreamType: events}),
	}
	execute := run
	execute.pattern, execute.id = "POST "+conversationPath+"/execute-command", "executeCommand"
	for _, r := range append(bothWays(run), execute) {
		handleJSON(a, r, a.runCommand)
	}
	for _, r := range bothWays(route{
		pattern: "GET /commands/{command_id}", id: "getCommand", summary: "Read a command, without waiting", scope: auth.SandboxExecute,
		document: answersOrWaits("Its state or, for 10 minutes after its end, its result.", map[string]*huma.MediaType{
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
	for _, r := range bothWays(route{
		pattern: "PUT /commands/{command_id}/calls/{call_id}", id: "answerCall", summary: "Answer a script's call of a declared tool",
		scope: auth.SandboxExecute, maxBody: 2 * tools.MaxResultBytes,
	}) {
		handleJSON(a, r, func(c *call, p *callParameters, answer tools.CallAnswer) (*nothing, error) {
			return nil, a.Tools.Answer(c, c.caller, c.address(), p.CommandID, p.CallID, answer)
		})
	}
}

func (a *api) runCommand(c *call, _ *nothing, body commandRequest) (*huma.StreamResponse, error) {
	address, err := c.addressWith(body.ConfigurationID)
	if err != nil {
		return nil, err
	}
	command := sandboxes.Command{
		Argv: body.Command, Shell: body.Shell, Python: body.Python, WorkingDirectory: sandboxes.Relative(body.WorkingDirectory),
		TimeoutSeconds: body.TimeoutSeconds, Stdin: body.StdinBase64, Environment: body.Env, Network: body.Network, PackageInstall: body.PackageInstall,
	}
	if body.Stdin != nil && body.StdinBase64 != nil {
		return nil, fault.ToolInvalid.Errorf("the request has both stdin and stdin_base64; give one").With("field", "stdin")
	} else if body.Stdin != nil {
		command.Stdin = []byte(*body.Stdin)
	}
	if body.Bridge != nil && len(body.Bridge.Tools) > 0 && !c.wantsEvents() {
		return nil, fault.ToolInvalid.Errorf("bridge.tools are called through events; send Accept: %s", eventStreamType).With("field", "bridge.tools")
	}
	request := c.toolRequest(address, body.InlineBytes)
	request.Bridge = body.Bridge
	running, err := a.Tools.Start(c, request, command, body.ApprovalID)
	c.releaseBody()
	return streamed(c, func() error {
		if stored := c.operation.Reply(); err != nil && stored != nil {
			return c.streamStored(stored.Body)
		} else if err != nil {
			return err
		}
		defer running.Close()
		if c.wantsEvents() {
			c.streamCommand(running, 0)
			return nil
		}
		return c.respondWith(running.Wait(c, nil))
	})
}

func (a *api) getCommand(c *call, p *CommandPlace) (*huma.StreamResponse, error) {
	return streamed(c, func() error {
		running, err := a.Tools.Attach(c, c.toolRequest(c.address(), p.InlineBytes), tools.KindCommand, p.CommandID)
		if err != nil {
			return err
		}
		defer running.Close()
		if running.Finished() {
			return c.respondWith(running.Wait(c, nil))
		}
		return c.respondWith(stateOf(running), nil)
	})
}

func (a *api) followCommand(c *call, p *commandEventParameters) (*huma.StreamResponse, error) {
	return streamed(c, func() error {
		running, err := a.Tools.Attach(c, c.toolRequest(c.address(), p.InlineBytes), tools.KindCommand, p.CommandID)
		if err != nil {
			return err
		}
		defer running.Close()
		c.streamCommand(running, p.seen())
		return nil
	})
}

func (a *api) cancelCommand(c *call, p *CommandPlace, _ nothing) (*reply[tools.Finished], error) {
	running, err := a.Tools.Cancel(c, c.toolRequest(c.address(), p.InlineBytes), tools.KindCommand, p.CommandID)
	if err != nil {
		return nil, err
	}
	defer running.Close()
	result, err := running.Wait(c, nil)
	// One that was suspended is as dead as this caller wants it.
	if _, suspended := errors.AsType[*tools.Pending](err); suspended {
		err = nil
	}
	return replyWith(result, err)
}

func stateOf(running *tools.Running) commandState {
	state := commandState{CommandID: running.CommandID, SandboxID: running.Sandbox.ID, State: "running"}
	if running.Finished() {
		state.State = "finished"
	}
	return state
}

func (c *call) respondWith(body any, err error) error {
	if err == nil {
		c.respond(http.StatusOK, body)
	}
	return err
}
