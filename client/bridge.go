package client

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"
)

// Bridge lets a command call tools: all of Glovebox's but sandbox.run_command, and
// the caller's own. A Python script does so after `import glovebox`.
type Bridge struct {
	Tools []BridgeTool
	// ApprovalWait lowers the five minutes that a call waits for a person. After
	// it the command is killed, and Run returns an [ApprovalPendingError]. When the
	// same command runs again, the calls that it had made are answered from a record.
	ApprovalWait time.Duration
	// Waiting, if set, gets the id of each approval that a call begins to wait for.
	Waiting func(approvalID string)
}

// BridgeTool is a tool of the caller's own.
type BridgeTool struct {
	Name             string `json:"name"`
	RequiresApproval bool   `json:"requires_approval,omitzero"`
	// Handle answers a call, on a goroutine of its own. The script gets the result
	// as JSON, or the error's text. Its context ends with the command.
	Handle func(ctx context.Context, call BridgeCall) (result any, err error) `json:"-"`
}

// BridgeCall is a script's call of a [BridgeTool].
type BridgeCall struct {
	// ID stays the same if the call comes again, as it does when its command was
	// suspended before the answer was in.
	ID   string `json:"call_id"`
	Name string `json:"call"`
	// Arguments is a JSON object that untrusted code wrote.
	Arguments json.RawMessage `json:"arguments"`
}

type bridgeRequest struct {
	Tools        []BridgeTool `json:"tools,omitempty"`
	ApprovalWait int64        `json:"approval_wait_seconds,omitzero"`
}

func (b *Bridge) request() *bridgeRequest {
	if b == nil {
		return nil
	}
	return &bridgeRequest{b.Tools, wholeSeconds(b.ApprovalWait)}
}

// answerer answers one command's calls. After a lost connection the server tells
// again of all that is open, and each is handled once.
type answerer struct {
	client *Client
	bridge *Bridge
	ctx    context.Context
	// failed is told when an answer can't be delivered, as the script would wait for ever.
	failed func(error)

	seen     map[string]bool
	handlers sync.WaitGroup
}

func (a *answerer) handle(command commandState, event streamEvent) error {
	news, err := decode[struct {
		BridgeCall

		ApprovalID string `json:"approval_id"`
	}](a.client, event.data)
	if err != nil {
		return err
	}
	key := news.ID + news.ApprovalID
	if a.seen[key] {
		return nil
	}
	if a.seen[key] = true; event.name == "call" {
		a.handlers.Go(func() { a.answer(command, news.BridgeCall) })
	} else if a.bridge.Waiting != nil {
		a.bridge.Waiting(news.ApprovalID)
	}
	return nil
}

// maxBridgeResultBytes is the server's cap.
const maxBridgeResultBytes = 1 << 20

func (a *answerer) answer(command commandState, call BridgeCall) {
	var reply struct {
		Result json.RawMessage `json:"result,omitzero"`
		Error  *string         `json:"error,omitzero"`
	}
	var err error
	if reply.Result, err = a.call(call); err != nil && a.ctx.Err() != nil {
		return
	} else if err != nil {
		reply.Error = new(string([]rune(err.Error()))) // Runes make it UTF-8.
	}
	// What has been done must be recorded, even if the command has just been suspended.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(a.ctx), time.Minute)
	defer cancel()
	r := a.client.Sandbox(command.SandboxID).request(http.MethodPut, "commands", command.CommandID, "calls", call.ID).withJSON(reply)
	if err := a.client.perform(ctx, r); err != nil && !errors.Is(err, ErrNotFound) {
		a.failed(err)
	}
}

func (a *answerer) call(call BridgeCall) (json.RawMessage, error) {
	i := slices.IndexFunc(a.bridge.Tools, func(tool BridgeTool) bool { return tool.Name == call.Name && tool.Handle != nil })
	if i < 0 {
		return nil, errors.New("the caller has declared this tool, and has no handler for it")
	}
	result, err := a.bridge.Tools[i].Handle(a.ctx, call)
	if err != nil {
		return nil, err
	}
	text, err := marshal(result)
	if len(text) > maxBridgeResultBytes {
		return nil, errors.New("the tool's result is over 1MiB; ask for less")
	}
	return text, err
}
