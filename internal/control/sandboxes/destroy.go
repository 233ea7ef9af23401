package sandboxes

import (
	"context"
	"errors"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/store"
)

// Destroy ends a sandbox, and succeeds on one that has ended. If it is its
// conversation's latest, the persistent workspace goes too.
func (s *Service) Destroy(ctx context.Context, caller auth.Principal, address Address) error {
	if err := caller.Require(auth.SandboxManage); err != nil {
		return err
	}
	if address.ConversationID != "" {
		return s.Change(ctx, caller, func(c *Change) error {
			conversation, err := c.clearConversation(ctx, address.ConversationID)
			if err != nil {
				return err
			}
			return c.SaveConversation(ctx, conversation)
		})
	}
	record, err := s.find(ctx, caller, address)
	if err != nil {
		return err
	}
	return s.Change(ctx, caller, func(c *Change) error {
		if err := endingIf(ctx, &record, because(EndDestroyed))(c); err != nil {
			return err
		}
		return c.editConversation(ctx, record, func(conversation *store.Conversation) error {
			return c.dropWorkspace(ctx, conversation, EndDestroyed)
		})
	})
}

// DeleteConversation destroys a conversation's sandbox, workspace and claimed
// artifacts, and forgets it.
func (s *Service) DeleteConversation(ctx context.Context, caller auth.Principal, id string) error {
	if err := caller.Require(auth.SandboxManage); err != nil {
		return err
	}
	return s.Change(ctx, caller, func(c *Change) error {
		claims, err := c.ExpireClaims(ctx, caller.Tenant, caller.Owner, id)
		if err != nil {
			return err
		}
		conversation, err := c.clearConversation(ctx, id)
		// Claims need no record of their conversation, which may have had no sandbox, or been purged.
		if onlyClaims := claims > 0 && errors.Is(err, fault.NotFound); err != nil && !onlyClaims {
			return err
		}
		// Its id may be used again, for a conversation that must inherit nothing.
		approvals, err := c.CancelApprovalsOf(ctx, caller.Tenant, caller.Owner, id)
		if err := errors.Join(err, c.DeleteJournalsOf(ctx, caller.Tenant, caller.Owner, id)); err != nil {
			return err
		}
		c.Note("conversation.deleted", map[string]any{"conversation_id": id, "artifacts": claims, "approvals": approvals})
		return c.DeleteConversation(ctx, conversation)
	})
}

// clearConversation ends a conversation's sandbox and drops its workspace. It
// returns what is left, to be saved or deleted.
func (c *Change) clearConversation(ctx context.Context, id string) (store.Conversation, error) {
	conversation, err := findConversation(ctx, c.Queries, c.actor, id)
	if err != nil {
		return conversation, err
	}
	// The record of a sandbox that ended long ago has been purged.
	if err := endingIf(ctx, &Record{ID: conversation.SandboxID}, because(EndDestroyed))(c); err != nil && !errors.Is(err, store.ErrNoRecord) {
		return conversation, err
	}
	if conversation, err = findConversation(ctx, c.Queries, c.actor, id); err == nil {
		err = c.dropWorkspace(ctx, &conversation, EndDestroyed)
	}
	return conversation, err
}
