package store

import (
	"context"
	"fmt"
	"time"
)

// Approval is the record of a call that a person must decide on.
type Approval struct {
	ID, Tenant, Owner string
	Tool, Digest      string
	// Arguments is JSON text.
	Arguments                        string
	Reasons, Destinations            []string
	SandboxID, ConversationID, RunID string
	CreatedAt, ExpiresAt             time.Time

	State                     string
	DecidedAt                 time.Time
	DecidedBy, DecisionReason string
	UsedAt                    time.Time
	UsedBy                    string
	// ClosedAt is zero while it may yet be used.
	ClosedAt time.Time
}

const approvalColumns = `id, tenant, owner, tool, digest, arguments, reasons, destinations, sandbox_id, conversation_id, run_id,
	created_at, expires_at, state, decided_at, decided_by, decision_reason, used_at, used_by, closed_at`

func (a *Approval) fields() []any {
	return []any{
		&a.ID, &a.Tenant, &a.Owner, &a.Tool, &a.Digest, &a.Arguments,
		asJSON{&a.Reasons},
		asJSON{&a.Destinations},
		&a.SandboxID, &a.ConversationID, &a.RunID, (*stamp)(&a.CreatedAt), (*stamp)(&a.ExpiresAt),
		&a.State, (*stamp)(&a.DecidedAt), &a.DecidedBy, &a.DecisionReason, (*stamp)(&a.UsedAt), &a.UsedBy, (*stamp)(&a.ClosedAt),
	}
}

// AddApproval stores a new approval.
func (q Queries) AddApproval(ctx context.Context, a Approval) error {
	return q.do(ctx, `INSERT INTO approvals (`+approvalColumns+`) VALUES (`+placeholders(1, len(a.fields()))+`)`, a.fields()...)
}

// SaveApproval stores what has become of an approval. Its call never changes.
func (q Queries) SaveApproval(ctx context.Context, a Approval) error {
	return q.do(ctx, `UPDATE approvals SET state = $2, decided_at = $3, decided_by = $4, decision_reason = $5, used_at = $6, used_by = $7, closed_at = $8 WHERE id = $1`,
		a.ID, a.State, stamp(a.DecidedAt), a.DecidedBy, a.DecisionReason, stamp(a.UsedAt), a.UsedBy, stamp(a.ClosedAt))
}

// CancelApprovalsOf cancels those of a conversation that could yet be used, and counts them.
func (q Queries) CancelApprovalsOf(ctx context.Context, tenant, owner, conversationID string) (int64, error) {
	return q.exec(ctx, `UPDATE approvals SET state = 'cancelled', closed_at = $4
		WHERE tenant = $1 AND owner = $2 AND conversation_id = $3 AND closed_at = 0 AND expires_at > $4`, tenant, owner, conversationID, stamp(Now()))
}

// Approval returns an approval of any tenant.
func (q Queries) Approval(ctx context.Context, id string) (Approval, error) {
	return one(ctx, q, (*Approval).fields, `SELECT `+approvalColumns+` FROM approvals WHERE id = $1`, id)
}

// ApprovalState returns only the state, for a caller that asks often.
func (q Queries) ApprovalState(ctx context.Context, id string) (string, error) {
	return one(ctx, q, column[string], `SELECT state FROM approvals WHERE id = $1`, id)
}

// ApprovalFilter picks among a tenant's approvals.
type ApprovalFilter struct {
	Tenant string
	// Owner and State narrow the list, if they are set.
	Owner, State string
	// Now is when State is judged. One that has lapsed by then counts as expired.
	Now         time.Time
	NewestFirst bool
}

// Approvals returns a page of approvals, by id.
func (q Queries) Approvals(ctx context.Context, filter ApprovalFilter, page Page) ([]Approval, error) {
	var where conditions
	where.add("tenant = %s", filter.Tenant)
	ending := page.byID(&where, filter.NewestFirst)
	where.addIfSet("owner = %s", filter.Owner)
	if filter.State == "expired" {
		where.add("(state = %s OR closed_at = 0 AND expires_at <= %s)", filter.State, stamp(filter.Now))
	} else if filter.State != "" {
		where.add("state = %s AND (closed_at <> 0 OR expires_at > %s)", filter.State, stamp(filter.Now))
	}
	return all(ctx, q, (*Approval).fields, fmt.Sprintf(`SELECT %s FROM approvals WHERE %s %s`, approvalColumns, where, ending), where.args...)
}

// ApprovalRef names an approval, without the bulk of its call.
type ApprovalRef struct{ ID, Tenant, Digest string }

func (r *ApprovalRef) fields() []any { return []any{&r.ID, &r.Tenant, &r.Digest} }

// OpenApprovals returns those of an owner's that are pending, or approved and unused, at a time.
func (q Queries) OpenApprovals(ctx context.Context, tenant, owner string, now time.Time) ([]ApprovalRef, error) {
	return all(ctx, q, (*ApprovalRef).fields, `SELECT id, tenant, digest FROM approvals
		WHERE tenant = $1 AND owner = $2 AND closed_at = 0 AND expires_at > $3`, tenant, owner, stamp(now))
}

// LapsedApprovals returns some of those that are open past their expiry.
func (q Queries) LapsedApprovals(ctx context.Context, now time.Time) ([]ApprovalRef, error) {
	return all(ctx, q, (*ApprovalRef).fields, `SELECT id, tenant, digest FROM approvals WHERE closed_at = 0 AND expires_at <= $1 LIMIT 100`, stamp(now))
}

// TrimApprovals deletes an owner's closed approvals, but for the last keep.
func (q Queries) TrimApprovals(ctx context.Context, tenant, owner string, keep int) error {
	return q.do(ctx, `DELETE FROM approvals WHERE tenant = $1 AND owner = $2 AND closed_at BETWEEN 1 AND
		(SELECT closed_at FROM approvals WHERE tenant = $1 AND owner = $2 ORDER BY closed_at DESC LIMIT 1 OFFSET $3)`, tenant, owner, keep)
}

// PurgeApprovals deletes some of the approvals that were closed before a time, and reports whether it found any.
func (q Queries) PurgeApprovals(ctx context.Context, before time.Time) (bool, error) {
	return q.changeOne(ctx, `DELETE FROM approvals WHERE id IN (SELECT id FROM approvals WHERE closed_at BETWEEN 1 AND $1 LIMIT `+purgeBatch+`)`, stamp(before))
}

// Notice is what one webhook has still to be told of one approval.
type Notice struct {
	ApprovalID, Webhook string
	// Attempts counts those that were begun.
	Attempts int64
	DueAt    time.Time
}

func (n *Notice) fields() []any {
	return []any{&n.ApprovalID, &n.Webhook, &n.Attempts, (*stamp)(&n.DueAt)}
}

// AddNotice stores a new notice.
func (q Queries) AddNotice(ctx context.Context, n Notice) error {
	return q.do(ctx, `INSERT INTO notices (approval_id, webhook, attempts, due_at) VALUES ($1, $2, $3, $4)`, n.fields()...)
}

// DueNotices returns those that have been due for longest, up to a number for each webhook.
func (q Queries) DueNotices(ctx context.Context, now time.Time, each int) ([]Notice, error) {
	return all(ctx, q, (*Notice).fields, `SELECT approval_id, webhook, attempts, due_at FROM
		(SELECT *, ROW_NUMBER() OVER (PARTITION BY webhook ORDER BY due_at) AS place FROM notices WHERE due_at <= $1) AS due
		WHERE place <= $2 ORDER BY due_at`, stamp(now), each)
}

// MoveNotice sets a notice's attempts and its time, unless someone else has since it was read.
func (q Queries) MoveNotice(ctx context.Context, from Notice, attempts int64, dueAt time.Time) (bool, error) {
	return q.changeOne(ctx, `UPDATE notices SET attempts = $5, due_at = $6
		WHERE approval_id = $1 AND webhook = $2 AND attempts = $3 AND due_at = $4`, append(from.fields(), attempts, stamp(dueAt))...)
}

// DropNotice deletes a notice.
func (q Queries) DropNotice(ctx context.Context, n Notice) error {
	return q.do(ctx, `DELETE FROM notices WHERE approval_id = $1 AND webhook = $2`, n.ApprovalID, n.Webhook)
}

// DropNotices deletes every notice of an approval.
func (q Queries) DropNotices(ctx context.Context, approvalID string) error {
	return q.do(ctx, `DELETE FROM notices WHERE approval_id = $1`, approvalID)
}
