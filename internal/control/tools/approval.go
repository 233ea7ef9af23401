package tools

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/approvals"
	"github.com/glovebox-sh/glovebox/internal/control/jsonform"
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
	"github.com/glovebox-sh/glovebox/internal/control/store"
)

// Pending is the outcome of a call that waits for a person. All that it says is public.
type Pending struct {
	ApprovalID   string          `json:"approval_id" doc:"Once it is approved, repeat the call as it was, with this id."`
	State        approvals.State `json:"state" doc:"pending or, if the same call has a yes that it has not used, approved."`
	ExpiresAt    time.Time       `json:"expires_at"`
	Reasons      []string        `json:"reasons" doc:"network, package_install or tool."`
	Destinations []string        `json:"destinations"`
	Suspended    bool            `json:"suspended" doc:"The run's lease has been released, and its sandboxes destroyed."`
	Result       *Finished       `json:"result,omitempty" doc:"What a script had done, when it was killed to wait."`
}

func (p *Pending) Error() string { return "the call waits for the approval " + p.ApprovalID }

func pendingOn(approval approvals.Approval) *Pending {
	return &Pending{ApprovalID: approval.ID, State: approval.State, ExpiresAt: approval.ExpiresAt, Reasons: approval.Reasons, Destinations: approval.Destinations}
}

// approve redeems an approval or, given no id, asks for one. While that is
// pending, a run under a lease is suspended.
func (c *call) approve(ctx context.Context, id string, wanted approvals.Call) (approval approvals.Approval, err error) {
	if id != "" {
		approval, err = c.config.Approvals.Redeem(ctx, c.Caller, id, c.Operation.ID(), wanted)
	} else {
		approval, err = c.config.Approvals.Request(ctx, c.Caller, c.Operation.ID(), wanted)
	}
	if err != nil || id != "" && approval.State == approvals.Approved {
		return approval, err
	}
	pending := pendingOn(approval)
	if pending.Suspended, err = c.config.Sandboxes.Suspend(ctx, c.box.Record, approval.ID); err != nil {
		return approvals.Approval{}, err
	}
	return approvals.Approval{}, pending
}

// forApproval describes a call. It is approved only with the same exact values, in the same place and image.
func (c *call) forApproval(tool string, shown []byte, exact ...any) approvals.Call {
	return approvals.Call{
		Tool: tool, Arguments: shown, Digest: digestOf(placeOf(c.box), c.box.Snapshot.Class.ImageDigest, tool, exact),
		SandboxID: c.box.ID, ConversationID: c.box.ConversationID, RunID: c.box.RunID,
	}
}

// placeOf names what a call can be repeated in: that outlasts the sandbox, where anything does.
func placeOf(box sandboxes.Sandbox) string {
	switch {
	case box.Leased:
		return fmt.Sprintf("%q %q run %q", box.Tenant, box.Owner, box.RunID)
	case box.ConversationID != "":
		return store.ConversationPlace(box.Tenant, box.Owner, box.ConversationID)
	}
	return box.ID
}

// digestOf takes values whose text came from JSON, and so survives it.
func digestOf(values ...any) string { return fmt.Sprintf("%x", sha256.Sum256(encode(values))) }

func encode(value any) []byte {
	var text bytes.Buffer
	if err := jsonform.Write(&text, value); err != nil {
		panic(err) // The types are ours.
	}
	return bytes.TrimSpace(text.Bytes())
}
