//go:build linux

package client_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/client"
)

// The server must list a destination under egress. Nothing connects to it.
func (w *world) testApprovals(t *testing.T) {
	ctx := t.Context()
	must(w.Apply(ctx, []byte("kind: Policy\nname: asking\nnetwork: {access: approval}\n---\nkind: Configuration\nname: asking\nclass: default\npolicy: asking\n"), client.ApplyOptions{}))(t)
	box := w.Sandbox(must(w.CreateSandbox(ctx, client.SandboxSpec{ConfigurationID: "asking"}))(t).ID)
	defer func() { succeed(t, box.Destroy(ctx)) }()
	ask := func(word string) (repeat client.Command) {
		repeat = client.Command{Args: []string{"echo", word}, Network: true}
		_, err := box.Run(ctx, repeat)
		pending, ok := errors.AsType[*client.ApprovalPendingError](err)
		if !ok {
			t.Fatalf("got %v, want a pending approval", err)
		}
		repeat.ApprovalID = pending.ApprovalID
		return repeat
	}
	yes, no, never := ask("yes"), ask("no"), ask("never")
	pending := each(t, w.Approvals(ctx, "pending"), func(a *client.Approval) string { return a.ID })
	equal(t, "the last that wait", pending[max(len(pending)-3, 0):], []string{yes.ApprovalID, no.ApprovalID, never.ApprovalID})

	impatient, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	fails(t, errorOf(w.AwaitApproval(impatient, yes.ApprovalID)), context.DeadlineExceeded)
	time.AfterFunc(100*time.Millisecond, func() { _, _ = w.Approve(ctx, yes.ApprovalID, "fine") }) // The next line shows the outcome.
	equal(t, "the state awaited", must(w.AwaitApproval(ctx, yes.ApprovalID))(t).State, "approved")
	result := must(box.Run(ctx, yes))(t)
	used := must(w.Approval(ctx, yes.ApprovalID))(t)
	equal(t, "the approval", []any{result.Stdout, used.UsedBy, used.DecisionReason, used.Reasons, used.UsedAt.After(used.DecidedAt), strings.Contains(string(used.Arguments), `["echo","yes"]`)},
		[]any{"yes\n", result.CommandID, "fine", []string{"network"}, true, true})
	fails(t, errorOf(box.Run(ctx, yes)), client.ErrApprovalInvalid)

	equal(t, "the state denied", must(w.Deny(ctx, no.ApprovalID, "not now"))(t).State, "denied")
	fails(t, errorOf(box.Run(ctx, no)), client.ErrApprovalDenied)
	fails(t, errorOf(w.Approve(ctx, no.ApprovalID, "")), client.ErrConflict)
	equal(t, "the state cancelled", must(w.CancelApproval(ctx, never.ApprovalID))(t).State, "cancelled")
	equal(t, "whether any state lists it", slices.Contains(each(t, w.Approvals(ctx, ""), func(a *client.Approval) string { return a.ID }), never.ApprovalID), true)
}
