package store

import (
	"context"
	"fmt"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Bridge is a command that may call tools.
type Bridge struct {
	SandboxID, CommandID string
	// Place is where the command can be run again. See [ConversationPlace].
	Place string
	// Script is a digest of what runs, for whom and where.
	Script string
	// JournalID names its calls. A command that resumes a suspended one shares them.
	JournalID string
	// Terms and Suspension are JSON, for the service. The second is empty unless
	// the command was killed to wait for a person.
	Terms, Suspension string
	Finished          bool
	CreatedAt         time.Time
}

// ConversationPlace is the place of a conversation's commands.
func ConversationPlace(tenant, owner, id string) string {
	return fmt.Sprintf("%q %q conversation %q", tenant, owner, id)
}

// JournalLock names the lock of a journal, and of its bridges.
func JournalLock(id string) string { return "journal/" + id }

const bridgeColumns = `sandbox_id, command_id, place, script, journal_id, terms, suspension, finished, created_at`

func (b *Bridge) fields() []any {
	return []any{&b.SandboxID, &b.CommandID, &b.Place, &b.Script, &b.JournalID, &b.Terms, &b.Suspension, &b.Finished, (*stamp)(&b.CreatedAt)}
}

// AddBridge stores a bridge, unless its command has one.
func (q Queries) AddBridge(ctx context.Context, b Bridge) error {
	return q.do(ctx, `INSERT INTO bridges (`+bridgeColumns+`) VALUES (`+placeholders(1, len(b.fields()))+`) ON CONFLICT DO NOTHING`, b.fields()...)
}

// Bridge returns a command's bridge.
func (q Queries) Bridge(ctx context.Context, sandboxID, commandID string) (Bridge, error) {
	return one(ctx, q, (*Bridge).fields, `SELECT `+bridgeColumns+` FROM bridges WHERE sandbox_id = $1 AND command_id = $2`, sandboxID, commandID)
}

// SaveBridge stores how a bridge has ended.
func (q Queries) SaveBridge(ctx context.Context, b Bridge) error {
	return q.do(ctx, `UPDATE bridges SET suspension = $3, finished = $4 WHERE sandbox_id = $1 AND command_id = $2`, b.SandboxID, b.CommandID, b.Suspension, b.Finished)
}

// BridgeCall is an entry of a journal.
type BridgeCall struct {
	ID, JournalID, Script string
	// Digest stands for the ordinal, the tool and the arguments.
	Digest string
	// These name the last command that made the call, and when.
	SandboxID, CommandID string
	EnteredAt            time.Time

	ApprovalID string
	// Suspended marks a call at which a script has had to wait for a person.
	Suspended bool
	// Relayed says that the command's caller may answer.
	Relayed bool
	// BusyUntil is how long the replica that is making the call is left to it.
	BusyUntil time.Time
	Answer    *sandbox.BridgeAnswer
}

const bridgeCallColumns = `id, journal_id, script, sandbox_id, command_id, entered_at, approval_id, suspended, relayed, busy_until, answer, digest`

func (c *BridgeCall) fields() []any {
	return []any{
		&c.ID, &c.JournalID, &c.Script, &c.SandboxID, &c.CommandID, (*stamp)(&c.EnteredAt),
		&c.ApprovalID, &c.Suspended, &c.Relayed, (*stamp)(&c.BusyUntil),
		asJSON{&c.Answer},
		&c.Digest,
	}
}

// SaveBridgeCall adds or replaces an entry.
func (q Queries) SaveBridgeCall(ctx context.Context, c BridgeCall) error {
	return q.do(ctx, `INSERT INTO bridge_calls (`+bridgeCallColumns+`) VALUES (`+placeholders(1, len(c.fields()))+`) ON CONFLICT (id) DO UPDATE SET
		sandbox_id = $4, command_id = $5, entered_at = $6, approval_id = $7, suspended = $8, relayed = $9, busy_until = $10, answer = $11`, c.fields()...)
}

// BridgeCall returns an entry.
func (q Queries) BridgeCall(ctx context.Context, id string) (BridgeCall, error) {
	return one(ctx, q, (*BridgeCall).fields, `SELECT `+bridgeCallColumns+` FROM bridge_calls WHERE id = $1`, id)
}

// FindBridgeCall returns a journal's entry with a digest.
func (q Queries) FindBridgeCall(ctx context.Context, journalID, digest string) (BridgeCall, error) {
	return one(ctx, q, (*BridgeCall).fields, `SELECT `+bridgeCallColumns+` FROM bridge_calls WHERE journal_id = $1 AND digest = $2`, journalID, digest)
}

// SuspendedCalls returns the calls at which a script has had to wait, the latest first.
func (q Queries) SuspendedCalls(ctx context.Context, script string) ([]BridgeCall, error) {
	return all(ctx, q, (*BridgeCall).fields, `SELECT `+bridgeCallColumns+` FROM bridge_calls WHERE script = $1 AND suspended ORDER BY entered_at DESC LIMIT $2`,
		script, sandbox.MaxBridgeCalls)
}

// DeleteJournal deletes a journal's calls.
func (q Queries) DeleteJournal(ctx context.Context, id string) error {
	return q.do(ctx, `DELETE FROM bridge_calls WHERE journal_id = $1`, id)
}

// DeleteJournalsOf deletes the journals of a conversation's scripts.
func (q Queries) DeleteJournalsOf(ctx context.Context, tenant, owner, conversationID string) error {
	return q.do(ctx, `DELETE FROM bridge_calls WHERE journal_id IN (SELECT journal_id FROM bridges WHERE place = $1)`, ConversationPlace(tenant, owner, conversationID))
}

// PurgeBridges deletes some of the bridges from before a time, and reports whether it found any.
func (q Queries) PurgeBridges(ctx context.Context, before time.Time) (bool, error) {
	return q.changeOne(ctx, `DELETE FROM bridges WHERE (sandbox_id, command_id) IN
		(SELECT sandbox_id, command_id FROM bridges WHERE created_at < $1 LIMIT `+purgeBatch+`)`, stamp(before))
}

// PurgeJournals deletes some of the journals with a call from before a time, each
// whole, as a script that found a part of one would repeat the rest.
func (q Queries) PurgeJournals(ctx context.Context, before time.Time) (bool, error) {
	return q.changeOne(ctx, `DELETE FROM bridge_calls WHERE journal_id IN (SELECT journal_id FROM bridge_calls WHERE entered_at < $1 LIMIT 64)`, stamp(before))
}
