package sandboxes

import (
	"context"
	"errors"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/store"
)

// Destroy ends a sandbox, and succeeds on one that has ended. If it is its
// conversation's latest, the persistent workspace goes too.
func (s *Service) Destroy(ctx context.Context, caller auth.Principal, address Address) error {
	if err := caller.Require(auth.SandboxManage); err != nil {
		return err
	}
	if address.ConversationID != "" {
		return s.clearConversation(ctx, caller, address.ConversationID, func(c *Change, conversation store.Conversation) error {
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

// DeleteConversation destroys a conversation's sandbox and workspace, and forgets it.
func (s *Service) DeleteConversation(ctx context.Context, caller auth.Principal, id string) error {
	if err := caller.Require(auth.SandboxManage); err != nil {
		return err
	}
	return s.clearConversation(ctx, caller, id, func(c *Change, conversation store.Conversation) error {
		c.Note("conversation.deleted", map[string]any{"conversation_id": id})
		return c.DeleteConversation(ctx, conversation)
	})
}

// clearConversation ends a conversation's sandbox and drops its workspace, and
// gives what is left to finish.
func (s *Service) clearConversation(ctx context.Context, caller auth.Principal, id string, finish func(*Change, store.Conversation) error) error {
	return s.Change(ctx, caller, func(c *Change) error {
		conversation, err := findConversation(ctx, c.Queries, caller, id)
		if err != nil {
			return err
		}
		// The record of a sandbox that ended long ago has been purged.
		if err := endingIf(ctx, &Record{ID: conversation.SandboxID}, because(EndDestroyed))(c); err != nil && !errors.Is(err, store.ErrNoRecord) {
			return err
		}
		if conversation, err = findConversation(ctx, c.Queries, caller, id); err != nil {
			return err
		}
		if err := c.dropWorkspace(ctx, &conversation, EndDestroyed); err != nil {
			return err
		}
		return finish(c, conversation)
	})
}
