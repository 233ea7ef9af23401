package sandboxes

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/catalog"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Address names a sandbox: by its id, or as the latest of one of the caller's conversations.
type Address struct {
	SandboxID      string
	ConversationID string
	// ConfigurationID, if set, is that of the sandbox which a conversation gets if it needs one.
	ConfigurationID string
}

// Get returns a sandbox, which may have ended.
func (s *Service) Get(ctx context.Context, caller auth.Principal, address Address) (Sandbox, error) {
	if err := caller.Require(auth.SandboxRead); err != nil {
		return Sandbox{}, err
	}
	record, err := s.find(ctx, caller, address)
	if err != nil {
		return Sandbox{}, err
	}
	return withSnapshot(record)
}

// Locate returns the sandbox at an address, which may have ended, to a service that
// has checked the caller's scope. It starts none: a conversation without a live one
// has no record, and the snapshot that its next would get.
func (s *Service) Locate(ctx context.Context, caller auth.Principal, address Address) (box Sandbox, err error) {
	if err := (Request{ConversationID: address.ConversationID, ConfigurationID: address.ConfigurationID}).validate(); err != nil {
		return box, err
	}
	record, err := s.find(ctx, caller, address)
	if address.ConversationID != "" && (errors.Is(err, fault.NotFound) || err == nil && record.State == store.Ended) {
		// The conversation outlasts its sandbox's record.
		var conversation store.Conversation
		if conversation, err = findConversation(ctx, s.db.Queries, caller, address.ConversationID); err != nil && !errors.Is(err, fault.NotFound) {
			return box, err
		}
		box.Snapshot, err = s.config.Catalog.Resolve(ctx, caller.Tenant, cmp.Or(address.ConfigurationID, conversation.ConfigurationID, catalog.DefaultConfiguration))
		// Its configuration may have been deleted, which must not put its artifacts out of reach.
		if errors.Is(err, fault.NotFound) && address.ConfigurationID == "" {
			box.Snapshot, err = s.config.Catalog.Resolve(ctx, caller.Tenant, catalog.DefaultConfiguration)
		}
		return box, err
	} else if err != nil {
		return box, err
	}
	return withSnapshot(record)
}

// Relative takes a path as a command in the sandbox might print it.
func Relative(path string) string {
	if path == sandbox.WorkspaceRoot || path == sandbox.WorkspaceRoot+"/" {
		return "."
	}
	return strings.TrimPrefix(path, sandbox.WorkspaceRoot+"/")
}

// List returns a page of the caller's live sandboxes that have all of the labels, oldest first.
func (s *Service) List(ctx context.Context, caller auth.Principal, labels map[string]string, page store.Page) ([]Sandbox, error) {
	return s.Search(ctx, caller, store.SandboxFilter{Labels: labels}, page)
}

// Search is [Service.List] for any filter. It sets the tenant and the owner itself.
func (s *Service) Search(ctx context.Context, caller auth.Principal, filter store.SandboxFilter, page store.Page) ([]Sandbox, error) {
	if err := caller.Require(auth.SandboxRead); err != nil {
		return nil, err
	}
	if err := checkLabels(filter.Labels); err != nil {
		return nil, err
	}
	filter.Tenant, filter.Owner = caller.Tenant, visibleOwner(caller)
	records, err := s.db.LiveSandboxes(ctx, filter, page)
	list := make([]Sandbox, len(records))
	for i := 0; err == nil && i < len(records); i++ {
		list[i], err = withSnapshot(records[i])
	}
	return list, err
}

// visibleOwner returns the owner whose things a caller sees, or nothing for them all.
func visibleOwner(caller auth.Principal) string {
	if caller.SeesAllOwners() {
		return ""
	}
	return caller.Owner
}

// find returns a record that the caller may see. It doesn't wait for a sweep to
// end one whose lease or lifetime is over.
func (s *Service) find(ctx context.Context, caller auth.Principal, address Address) (Record, error) {
	id := address.SandboxID
	if address.ConversationID != "" {
		conversation, err := findConversation(ctx, s.db.Queries, caller, address.ConversationID)
		if err != nil {
			return Record{}, err
		}
		id = conversation.SandboxID
	}
	record, err := s.db.Sandbox(ctx, id)
	mine := record.Tenant == caller.Tenant && (record.Owner == caller.Owner || caller.SeesAllOwners())
	if caller.SandboxID != "" {
		mine = record.ID == caller.SandboxID
	}
	switch {
	case errors.Is(err, store.ErrNoRecord), err == nil && !mine:
		return Record{}, fault.NotFound.Errorf("there is no sandbox %.140q; check the id, and the credential", id)
	case err == nil && record.State != store.Ended && certainlyDue(record) != "":
		return s.endIf(ctx, record, certainlyDue)
	}
	return record, err
}

func findConversation(ctx context.Context, q store.Queries, caller auth.Principal, id string) (store.Conversation, error) {
	conversation, err := q.Conversation(ctx, caller.Tenant, caller.Owner, id)
	if errors.Is(err, store.ErrNoRecord) {
		return conversation, fault.NotFound.Errorf("there is no conversation %.140q; a command or an upload begins one", id)
	}
	return conversation, err
}
