package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox-sh/glovebox/client"
)

const (
	// inlineBytes is how much of one text a result holds.
	inlineBytes = 32 << 10
	// approvalPatience is far below the 60 s after which clients commonly give up,
	// since the model can tell the user nothing until it is over.
	approvalPatience = 20 * time.Second
)

// call has no error of the protocol's, which a model would never see.
func (a *Adapter) call(ctx context.Context, name string, request *sdk.CallToolRequest) *sdk.CallToolResult {
	progress := startProgress(ctx, request)
	defer progress.stop()
	call := client.ToolCall{Name: name, Arguments: request.Params.Arguments, InlineBytes: inlineBytes}
	if len(call.Arguments) == 0 || string(call.Arguments) == "null" {
		call.Arguments = json.RawMessage("{}")
	}
	r, err := a.perform(ctx, call, progress)
	if err != nil {
		return failure(err)
	}
	return r.forModel()
}

func (a *Adapter) perform(ctx context.Context, call client.ToolCall, progress *progress) (*result, error) {
	c, err := a.Connect(ctx)
	if err != nil {
		return nil, err
	}
	r := &result{}
	err = a.attempt(ctx, c, call, r)
	if pending, ok := errors.AsType[*client.ApprovalPendingError](err); ok {
		progress.announce("Waiting for approval: " + a.approveCommand(pending))
		if a.awaitDecision(ctx, c, pending) {
			progress.announce(working)
			// If the answer was no, the server's refusal says so best.
			if call.Arguments, err = withApproval(call.Arguments, pending.ApprovalID); err == nil {
				err = a.attempt(ctx, c, call, r)
			}
		}
	}
	if pending, ok := errors.AsType[*client.ApprovalPendingError](err); ok {
		return nil, fmt.Errorf("nothing has run yet: this call needs the user's approval, for %s; ask them to run `%s`, and then repeat the call unchanged, with \"approval_id\": %q",
			strings.Join(append(pending.Reasons, pending.Destinations...), ", "), a.approveCommand(pending), pending.ApprovalID)
	} else if err != nil {
		return nil, err
	}
	switch withoutDots(call.Name) {
	case exportTool:
		a.deliver(ctx, c, r)
	case cellTool:
		showFigures(ctx, c, r)
	}
	return r, nil
}

// attempt makes the call once, and fills in its result.
func (a *Adapter) attempt(ctx context.Context, c *client.Client, call client.ToolCall, r *result) error {
	if a.Prepare != nil && usesWorkspace(call) {
		if copied, err := a.Prepare(ctx, c); err != nil {
			return err
		} else if copied {
			r.notes = append(r.notes, a.Inputs)
		}
	}
	reply, err := c.Conversation(a.Conversation).WithConfiguration(a.Configuration).CallTool(ctx, call)
	if err != nil {
		return err
	}
	return json.Unmarshal(reply, &r.fields)
}

func usesWorkspace(call client.ToolCall) bool {
	var export struct{ Path string }
	switch withoutDots(call.Name) {
	case readArtifactTool:
		return false
	case exportTool:
		return json.Unmarshal(call.Arguments, &export) == nil && export.Path != ""
	}
	return true
}

// awaitDecision reports whether an approval has stopped being pending, in the time that it is given.
func (a *Adapter) awaitDecision(ctx context.Context, c *client.Client, pending *client.ApprovalPendingError) bool {
	ctx, cancel := context.WithTimeout(ctx, approvalPatience)
	defer cancel()
	if a.stopping != nil {
		defer context.AfterFunc(a.stopping, cancel)()
	}
	_, err := c.AwaitApproval(ctx, pending.ApprovalID)
	return err == nil
}

func (a *Adapter) approveCommand(pending *client.ApprovalPendingError) string {
	return "glovebox approval approve " + pending.ApprovalID + a.CommandFlags
}

func withApproval(arguments json.RawMessage, id string) (_ json.RawMessage, err error) {
	fields := map[string]json.RawMessage{}
	if err := json.Unmarshal(arguments, &fields); err != nil {
		return nil, err
	}
	fields["approval_id"] = encode(id)
	return encode(fields), nil
}
