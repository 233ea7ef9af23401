package e2b

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"maps"
	"slices"
	"strconv"
	"time"

	"connectrpc.com/connect"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/idempotency"
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

func (d *door) addProcessRoutes() {
	const service, scope = "/process.Process/", auth.SandboxExecute
	keepalive := &processReply{processEvent{Keepalive: &empty{}}}
	handleStream(d, service+"Start", scope, keepalive, d.startProcess)
	handleStream(d, service+"Connect", scope, keepalive, d.connectToProcess)
	handleUnary(d, service+"List", scope, d.listProcesses)
	handleUnary(d, service+"Update", scope, d.resizeProcess)
	handleUnary(d, service+"SendInput", scope, d.sendInput)
	handleUnary(d, service+"CloseStdin", scope, d.closeStdin)
	handleUnary(d, service+"SendSignal", scope, d.sendSignal)
	d.handleRPC(service+"StreamInput", scope, connect.NewClientStreamHandlerSimple(service+"StreamInput",
		func(ctx context.Context, stream *connect.ClientStream[inputEvent]) (*empty, error) {
			c := rpcCall(ctx)
			return &empty{}, c.rpcError(d.streamInput(c, stream))
		}, rpcOptions()))
}

func (d *door) processes(c *call) sandboxes.Processes {
	return d.Sandboxes.Processes(c.Caller, c.address)
}

// sandboxOf returns the token's sandbox, unless that has ended. The SDKs have no way to
// ask for the network, so a process or a cell does whenever the sandbox's answer is yes.
func (d *door) sandboxOf(c *call) (sandboxes.Sandbox, error) {
	return d.Sandboxes.Live(c, c.Caller, c.address.SandboxID)
}

type processConfig struct {
	Cmd  string            `json:"cmd"`
	Args []string          `json:"args"`
	Envs map[string]string `json:"envs"`
	Cwd  string            `json:"cwd,omitempty"`
}

type terminal struct {
	Size struct {
		Cols int `json:"cols"`
		Rows int `json:"rows"`
	} `json:"size"`
}

func (t terminal) size() sandbox.TerminalSize {
	return sandbox.TerminalSize{Columns: t.Size.Cols, Rows: t.Size.Rows}
}

type startRequest struct {
	Process processConfig `json:"process"`
	PTY     *terminal     `json:"pty"`
	Tag     string        `json:"tag"`
	// Stdin is open unless it is said not to be.
	Stdin *bool `json:"stdin"`
}

// terminalDefaults are the variables that the SDKs add for a terminal, unasked. Under a policy
// that lets no caller set any, a terminal does without them rather than being refused.
var terminalDefaults = map[string]string{"TERM": "xterm-256color", "LANG": "C.UTF-8", "LC_ALL": "C.UTF-8"}

func (d *door) startProcess(c *call, request *startRequest, send func(*processReply) error) error {
	config := request.Process
	directory, err := locate(config.Cwd)
	if err != nil {
		return err
	}
	box, err := d.sandboxOf(c)
	if err != nil {
		return err
	}
	process := sandboxes.Process{
		Argv: append([]string{config.Cmd}, config.Args...), WorkingDirectory: directory.forControl(), Environment: config.Envs, Tag: request.Tag,
		Stdin: request.Stdin == nil || *request.Stdin, Network: box.AllowsBackgroundNetwork(), Followed: true,
	}
	if request.PTY != nil {
		process.Terminal = new(request.PTY.size())
		if !box.Snapshot.Policy.Environment.AllowCaller {
			maps.DeleteFunc(process.Environment, func(name, value string) bool { return value != "" && terminalDefaults[name] == value })
		}
	}
	if _, limited := c.Deadline(); limited {
		milliseconds, _ := strconv.ParseInt(c.Request.Header.Get("Connect-Timeout-Ms"), 10, 64) // The library has checked it.
		process.Timeout = time.Duration(max(milliseconds, 1)) * time.Millisecond
	}
	info, err := d.processes(c).Start(c, idempotency.Once(), process)
	if err != nil {
		return err
	}
	return d.follow(c, info.ID, 0, send)
}

// selector names a process, by one of the two.
type selector struct {
	PID int    `json:"pid"`
	Tag string `json:"tag"`
}

type selection struct {
	Process selector `json:"process"`
}

// running returns the callers' programs that have not ended, oldest first.
func (d *door) running(c *call) ([]sandboxes.ProcessInfo, error) {
	all, err := d.processes(c).List(c)
	return slices.DeleteFunc(all, func(p sandboxes.ProcessInfo) bool { return p.End != nil || p.Kind != sandbox.KindProgram }), err
}

// find returns the id of a running process: with a tag, the latest.
func (d *door) find(c *call, wanted selector) (string, error) {
	running, err := d.running(c)
	if err != nil {
		return "", err
	}
	for _, p := range slices.Backward(running) {
		if wanted.Tag != "" && p.Tag == wanted.Tag || wanted.Tag == "" && p.PID == wanted.PID {
			return p.ID, nil
		}
	}
	name := "pid " + strconv.Itoa(wanted.PID)
	if wanted.Tag != "" {
		name = "tag " + quoted(wanted.Tag)
	}
	return "", fault.NotFound.Errorf("no command or terminal with the %s is running; commands.list shows those that are", name)
}

// withProcess does something to a running process.
func (d *door) withProcess(c *call, wanted selector, do func(id string) error) (*empty, error) {
	id, err := d.find(c, wanted)
	if err != nil {
		return nil, err
	}
	return &empty{}, do(id)
}

func (d *door) connectToProcess(c *call, request *selection, send func(*processReply) error) error {
	_, err := d.withProcess(c, request.Process, func(id string) error { return d.follow(c, id, sandboxes.FromNow, send) })
	return err
}

type listedProcess struct {
	Config processConfig `json:"config"`
	PID    int           `json:"pid"`
	Tag    string        `json:"tag,omitempty"`
}

type processList struct {
	Processes []listedProcess `json:"processes"`
}

func (d *door) listProcesses(c *call, _ *empty) (*processList, error) {
	running, err := d.running(c)
	var list processList
	for _, p := range running {
		if len(p.Argv) > 0 {
			config := processConfig{Cmd: p.Argv[0], Args: p.Argv[1:], Envs: p.Environment, Cwd: underHome(p.WorkingDirectory)}
			list.Processes = append(list.Processes, listedProcess{Config: config, PID: p.PID, Tag: p.Tag})
		}
	}
	return &list, err
}

type resizeRequest struct {
	Process selector `json:"process"`
	PTY     terminal `json:"pty"`
}

func (d *door) resizeProcess(c *call, request *resizeRequest) (*empty, error) {
	return d.withProcess(c, request.Process, func(id string) error { return d.processes(c).Resize(c, id, request.PTY.size()) })
}

// input has one of the two.
type input struct {
	Stdin []byte `json:"stdin"`
	PTY   []byte `json:"pty"`
}

func (i input) forControl() sandbox.ProcessInput {
	return sandbox.ProcessInput{Data: append(i.Stdin, i.PTY...)}
}

type inputRequest struct {
	Process selector `json:"process"`
	Input   input    `json:"input"`
}

func (d *door) sendInput(c *call, request *inputRequest) (*empty, error) {
	return d.withProcess(c, request.Process, func(id string) error { return d.processes(c).Write(c, id, request.Input.forControl()) })
}

func (d *door) closeStdin(c *call, request *selection) (*empty, error) {
	return d.withProcess(c, request.Process, func(id string) error { return d.processes(c).Write(c, id, sandbox.ProcessInput{Close: true}) })
}

// inputEvent has one of the three.
type inputEvent struct {
	Start *selection `json:"start"`
	Data  *struct {
		Input input `json:"input"`
	} `json:"data"`
	Keepalive *empty `json:"keepalive"`
}

func (d *door) streamInput(c *call, stream *connect.ClientStream[inputEvent]) (err error) {
	var id string
	for err == nil && stream.Receive() {
		switch event := stream.Msg(); {
		case event.Start != nil:
			id, err = d.find(c, event.Start.Process)
		case event.Data != nil && id == "":
			err = fault.Invalid.Errorf("input came before the start event; name the process first")
		case event.Data != nil:
			// The stream may outlast the key that obtained its token.
			if _, err = d.byToken(c.Request); err == nil {
				err = d.processes(c).Write(c, id, event.Data.Input.forControl())
			}
		}
		c.ReleaseBody()
	}
	return cmp.Or(err, stream.Err())
}

type signalRequest struct {
	Process selector `json:"process"`
	// Signal is a name or a number.
	Signal jsontext.Value `json:"signal"`
}

var signals = map[string]sandbox.Signal{
	`"SIGNAL_SIGKILL"`: sandbox.SignalKill, "9": sandbox.SignalKill, `"SIGNAL_SIGTERM"`: sandbox.SignalTerminate, "15": sandbox.SignalTerminate,
}

func (d *door) sendSignal(c *call, request *signalRequest) (*empty, error) {
	signal, known := signals[string(request.Signal)]
	if !known {
		return nil, fault.Field("signal", "is %.40q; give SIGNAL_SIGTERM or SIGNAL_SIGKILL", request.Signal)
	}
	return d.withProcess(c, request.Process, func(id string) error { return d.processes(c).Signal(c, id, signal) })
}
