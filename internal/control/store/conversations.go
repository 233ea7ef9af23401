package store

import (
	"context"
	"time"
)

// Conversation is what outlives a conversation's sandboxes.
type Conversation struct {
	Tenant, Owner, ID string
	ConfigurationID   string
	// SandboxID names the latest sandbox, whose record may have been purged.
	SandboxID string
	// NodeID and VolumeID are set while it has a persistent workspace.
	NodeID, VolumeID string
	// Reset is what has been lost, until a result says so.
	Reset string
	// IdleSince is zero while it has a live sandbox.
	IdleSince time.Time
}

const conversationColumns = `tenant, owner, id, configuration_id, sandbox_id, node_id, volume_id, reset, idle_since`

func (c *Conversation) fields() []any {
	return []any{&c.Tenant, &c.Owner, &c.ID, &c.ConfigurationID, &c.SandboxID, &c.NodeID, &c.VolumeID, &c.Reset, (*stamp)(&c.IdleSince)}
}

// Conversation returns an owner's conversation.
func (q Queries) Conversation(ctx context.Context, tenant, owner, id string) (Conversation, error) {
	return one(ctx, q, (*Conversation).fields, `SELECT `+conversationColumns+` FROM conversations WHERE tenant = $1 AND owner = $2 AND id = $3`, tenant, owner, id)
}

// SaveConversation stores a conversation, new or changed.
func (q Queries) SaveConversation(ctx context.Context, c Conversation) error {
	return q.do(ctx, `INSERT INTO conversations (`+conversationColumns+`) VALUES (`+placeholders(1, len(c.fields()))+`)
		ON CONFLICT (tenant, owner, id) DO UPDATE
		SET configuration_id = $4, sandbox_id = $5, node_id = $6, volume_id = $7, reset = $8, idle_since = $9`, c.fields()...)
}

// DeleteConversation forgets a conversation.
func (q Queries) DeleteConversation(ctx context.Context, c Conversation) error {
	return q.do(ctx, `DELETE FROM conversations WHERE tenant = $1 AND owner = $2 AND id = $3`, c.Tenant, c.Owner, c.ID)
}

// IdleConversations returns some of those that have a volume, and no sandbox since a time.
func (q Queries) IdleConversations(ctx context.Context, since time.Time) ([]Conversation, error) {
	return all(ctx, q, (*Conversation).fields, `SELECT `+conversationColumns+` FROM conversations
		WHERE volume_id <> '' AND idle_since > 0 AND idle_since < $1 LIMIT `+purgeBatch, stamp(since))
}

// CountWorkspaces counts a tenant's persistent workspaces, with those being made.
func (q Queries) CountWorkspaces(ctx context.Context, tenant string) (int64, error) {
	return one(ctx, q, column[int64], `SELECT (SELECT COUNT(*) FROM conversations WHERE tenant = $1 AND volume_id <> '')
		+ (SELECT COUNT(*) FROM sandboxes WHERE tenant = $1 AND ended_at = 0 AND volume_is_new)`, tenant)
}

// PurgeConversations deletes some of those that have no volume, and no sandbox
// since a time. It reports whether it found any.
func (q Queries) PurgeConversations(ctx context.Context, since time.Time) (bool, error) {
	const forgotten = `volume_id = '' AND idle_since > 0 AND idle_since < $1`
	// The second test spares one that gets a sandbox while the first is being made.
	return q.changeOne(ctx, `DELETE FROM conversations WHERE (tenant, owner, id) IN
		(SELECT tenant, owner, id FROM conversations WHERE `+forgotten+` LIMIT `+purgeBatch+`) AND `+forgotten, stamp(since))
}

// DiscardVolume notes that a node must erase a volume.
func (q Queries) DiscardVolume(ctx context.Context, nodeID, volumeID string) error {
	return q.do(ctx, `INSERT INTO discarded_volumes (node_id, volume_id) VALUES ($1, $2) ON CONFLICT DO NOTHING`, nodeID, volumeID)
}

// DiscardedVolumes returns some of the volumes that a node has yet to erase.
func (q Queries) DiscardedVolumes(ctx context.Context, nodeID string) ([]string, error) {
	return all(ctx, q, column[string], `SELECT volume_id FROM discarded_volumes WHERE node_id = $1 LIMIT `+purgeBatch, nodeID)
}

// ForgetVolume notes that a node has erased a discarded volume.
func (q Queries) ForgetVolume(ctx context.Context, nodeID, volumeID string) error {
	return q.do(ctx, `DELETE FROM discarded_volumes WHERE node_id = $1 AND volume_id = $2`, nodeID, volumeID)
}
