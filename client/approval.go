package client

import (
	"context"
	"encoding/json"
	"iter"
	"net/http"
	"time"
)

// Approval is a call that a person must decide on, and what has become of it. It
// covers that one call, with those exact arguments, once.
type Approval struct {
	record `json:"-"`

	ID string `json:"id"`
	// State is pending, approved, denied, expired or cancelled. One that has been used stays approved.
	State string `json:"state"`
	Owner string `json:"owner"`
	Tool  string `json:"tool"`
	// Arguments is a JSON object. A model may have written it, so show it as text.
	Arguments json.RawMessage `json:"arguments"`
	// Reasons says what needs the yes: network, package_install or tool.
	Reasons []string `json:"reasons"`
	// Destinations, as host:port, are all that the call could reach.
	Destinations   []string  `json:"destinations"`
	SandboxID      string    `json:"sandbox_id"`
	ConversationID string    `json:"conversation_id"`
	RunID          string    `json:"run_id"`
	CreatedAt      time.Time `json:"created_at"`
	// ExpiresAt is when it must have been both approved and used.
	ExpiresAt      time.Time `json:"expires_at"`
	DecidedAt      time.Time `json:"decided_at,omitzero"`
	DecidedBy      string    `json:"decided_by"`
	DecisionReason string    `json:"decision_reason"`
	UsedAt         time.Time `json:"used_at,omitzero"`
	// UsedBy is the id of the command, or of the bridge's call, that used it.
	UsedBy string `json:"used_by"`
}

// Approvals lists the caller's approvals or, with the scope approval.decide, the
// tenant's, oldest first. An empty state means any.
func (c *Client) Approvals(ctx context.Context, state string) iter.Seq2[*Approval, error] {
	return list[Approval](ctx, c, newRequest(http.MethodGet, "approvals").with("state", state))
}

// Approval describes an approval as it stands.
func (c *Client) Approval(ctx context.Context, id string) (*Approval, error) {
	return fetch[Approval](ctx, c, newRequest(http.MethodGet, "approvals", id))
}

// AwaitApproval waits until an approval is no longer pending, or ctx ends. A
// denial is not an error: look at the State, or repeat the call to get one.
func (c *Client) AwaitApproval(ctx context.Context, id string) (*Approval, error) {
	for {
		// A server that is shutting down answers at once.
		soonest := time.After(time.Second)
		// Proxies often cut a request that is silent for 30 seconds.
		approval, err := fetch[Approval](ctx, c, newRequest(http.MethodGet, "approvals", id).with("wait_seconds", "25"))
		if err != nil || approval.State != "pending" {
			return approval, err
		}
		if !await(ctx, soonest) {
			return nil, ctx.Err()
		}
	}
}

// Approve lets the call be made. It takes the scope approval.decide, and the reason
// may be empty. Repeating a decision succeeds; any other change of mind is [ErrConflict].
func (c *Client) Approve(ctx context.Context, id, reason string) (*Approval, error) {
	return c.decide(ctx, id, "approve", reason)
}

// Deny is the opposite of [Client.Approve]. The caller is told the reason.
func (c *Client) Deny(ctx context.Context, id, reason string) (*Approval, error) {
	return c.decide(ctx, id, "deny", reason)
}

func (c *Client) decide(ctx context.Context, id, verdict, reason string) (*Approval, error) {
	return fetch[Approval](ctx, c, newRequest(http.MethodPost, "approvals", id, verdict).withJSON(map[string]string{"reason": reason}))
}

// CancelApproval withdraws an approval that is pending, or approved and not yet used.
func (c *Client) CancelApproval(ctx context.Context, id string) (*Approval, error) {
	return fetch[Approval](ctx, c, newRequest(http.MethodPost, "approvals", id, "cancel"))
}
