package tools

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"errors"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/control/approvals"
	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/idempotency"
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// RelayedCall is a script's call of a tool that its caller declared. All that it says is public.
type RelayedCall struct {
	// CallID is the same each time that the call comes, to another hold or after a suspension.
	CallID    string         `json:"call_id"`
	Ordinal   int64          `json:"ordinal"`
	Call      string         `json:"call"`
	Arguments jsontext.Value `json:"arguments"`
}

// WaitingCall is a call that waits for a person.
type WaitingCall struct {
	RelayedCall
	ApprovalID string `json:"approval_id"`
}

// relay passes a call to the command's caller, once it is approved, and waits for the answer.
func (c *scriptCall) relay(ctx context.Context, tool DeclaredTool) (none sandbox.BridgeAnswer, err error) {
	relayed := RelayedCall{CallID: c.entry.ID, Ordinal: c.request.Ordinal, Call: tool.Name, Arguments: c.request.Arguments}
	if tool.RequiresApproval {
		if err := c.awaitApproval(ctx, relayed); errors.Is(err, fault.ApprovalDenied) || errors.Is(err, fault.ApprovalInvalid) {
			return c.bridge.settle(ctx, c.entry.ID, c.answerOf(nil, err))
		} else if err != nil {
			return none, err
		}
	}
	var first bool
	if c.entry, err = c.bridge.edit(ctx, c.entry.ID, func(entry *store.BridgeCall) { first, entry.Relayed = !entry.Relayed, true }); err != nil {
		return none, err
	}
	if first {
		c.pipeline.record(tool.Name, nil, map[string]any{"call_id": c.entry.ID})
	}
	if c.entry.Answer == nil {
		c.follower.Call(relayed)
	}
	for c.entry.Answer == nil {
		if err := c.poll(ctx); err != nil {
			return none, err
		}
	}
	return *c.entry.Answer, nil
}

// awaitApproval holds the command until a person has said yes, and suspends it
// if that takes too long.
func (c *scriptCall) awaitApproval(ctx context.Context, relayed RelayedCall) error {
	// The entry's id stands for the arguments, and for this one call among others like it.
	wanted := c.pipeline.forApproval(relayed.Call, relayed.Arguments, c.entry.ID)
	wanted.Reasons = []string{"tool"}
	service, caller := c.call.config.Approvals, c.bridge.caller
	// A yes serves one command. If that got no answer, the next must ask again, as the tool may have acted.
	use := idempotency.Derive(c.CommandID, c.entry.ID)
	approval, err := service.Redeem(ctx, caller, c.entry.ApprovalID, use, wanted)
	if errors.Is(err, fault.NotFound) || errors.Is(err, fault.ApprovalInvalid) {
		if approval, err = service.Request(ctx, caller, use, wanted); err == nil {
			approval, err = service.Redeem(ctx, caller, approval.ID, use, wanted)
		}
	}
	if err != nil || approval.State == approvals.Approved {
		return err
	}
	// From here on the script can be resumed, whatever ends it.
	if c.entry, err = c.bridge.edit(ctx, c.entry.ID, func(entry *store.BridgeCall) { entry.ApprovalID, entry.Suspended = approval.ID, true }); err != nil {
		return err
	}
	if err := c.Hold(ctx, c.request.Ordinal); err != nil {
		return err
	}
	c.follower.Waiting(WaitingCall{relayed, approval.ID})
	for deadline := c.entry.EnteredAt.Add(c.bridge.terms.approvalWait()); store.Now().Before(deadline); {
		if err := c.poll(ctx); err != nil || c.entry.Answer != nil {
			return err
		}
		switch latest, err := service.Redeem(ctx, caller, approval.ID, use, wanted); {
		case err == nil && latest.State == approvals.Pending, errors.Is(err, fault.Unavailable):
		case errors.Is(err, fault.ApprovalInvalid) && fault.Public(err).Details["state"] == approvals.Approved:
			// The same script, in another of the run's sandboxes, has had the yes, and will record the answer.
		default:
			return err
		}
	}
	return c.suspend(ctx, approval)
}

// suspend notes why the command is killed, and kills it.
func (c *scriptCall) suspend(ctx context.Context, approval approvals.Approval) error {
	err := c.bridge.update(ctx, func(q store.Queries, current store.Bridge) error {
		if current.Finished {
			return errOver
		}
		current.Suspension = cmp.Or(current.Suspension, string(encode(pendingOn(approval))))
		return q.SaveBridge(ctx, current)
	})
	if err != nil {
		return err
	}
	return cmp.Or(c.Kill(ctx), errOver)
}

// CallAnswer is a caller's answer to a [RelayedCall].
type CallAnswer struct {
	Result jsontext.Value `json:"result,omitzero" doc:"Any JSON, up to 1 MiB. The default is null."`
	Error  *string        `json:"error,omitempty" doc:"In place of a result: why the tool failed."`
}

// Caps on a [CallAnswer]. A longer error is cut.
const (
	MaxResultBytes = 1 << 20
	maxErrorBytes  = 8 << 10
)

// toolFailed is the code that a script gets with its caller's error.
const toolFailed = "ToolError"

// Answer records the answer to a relayed call, for whichever hold is waiting for
// it. The first stands. It is kept even if the command has been suspended meanwhile.
func (p *Pipeline) Answer(ctx context.Context, caller auth.Principal, address sandboxes.Address, commandID, callID string, given CallAnswer) error {
	answer := sandbox.BridgeAnswer{Result: encode(given.Result)}
	switch err := caller.Require(auth.SandboxExecute); {
	case err != nil:
		return err
	case given.Error != nil && string(answer.Result) != "null":
		return fault.Field("error", "can't go with result; give one of them")
	case len(answer.Result) > MaxResultBytes:
		return fault.TooLarge.Errorf("result is over %s; put large data in the workspace as a file", sandbox.Bytes(MaxResultBytes)).With("field", "result")
	case given.Error != nil:
		answer = sandbox.BridgeAnswer{ErrorCode: toolFailed, ErrorMessage: strings.ToValidUTF8((*given.Error)[:min(len(*given.Error), maxErrorBytes)], "")}
	}
	box, err := p.config.Sandboxes.Locate(ctx, caller, address)
	if err != nil {
		return err
	}
	bridge, err := p.loadBridge(ctx, box.ID, commandID)
	if err != nil {
		return err
	}
	entry, err := p.config.Store.BridgeCall(ctx, callID)
	if err == nil && entry.JournalID == bridge.JournalID && entry.Relayed {
		if _, err = bridge.settle(ctx, callID, answer); !errors.Is(err, errOver) {
			return err
		}
	} else if err != nil && !errors.Is(err, store.ErrNoRecord) {
		return err
	}
	return fault.NotFound.Errorf("the command has no open call %.140q; it may have ended", callID)
}
