package sandboxes

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/catalog"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/idempotency"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Request is all that a caller may say about a new sandbox.
type Request struct {
	// ConfigurationID defaults to the conversation's, or else to the built-in default.
	ConfigurationID string
	Labels          map[string]string
	ConversationID  string
	RunID           string
	LeaseEpoch      int64
	Terms           Terms
}

// Caps on a sandbox's labels.
const (
	maxLabels     = 32
	maxLabelBytes = 512
)

func (r Request) validate() error {
	switch {
	case r.ConversationID != "" && r.RunID != "":
		return fault.Field("run_id", "can't go with conversation_id; give one of them")
	case r.RunID != "" && r.LeaseEpoch < 1:
		return fault.Field("lease_epoch", "is missing or below 1; claim the run's lease, and give its epoch")
	case r.RunID == "" && r.LeaseEpoch != 0:
		return fault.Field("run_id", "is missing; lease_epoch goes with it")
	}
	for _, id := range [][2]string{{"configuration_id", r.ConfigurationID}, {"conversation_id", r.ConversationID}, {"run_id", r.RunID}} {
		if err := fault.CheckName(id[0], id[1]); err != nil && id[1] != "" {
			return err
		}
	}
	return checkLabels(r.Labels)
}

func checkLabels(labels map[string]string) error {
	if len(labels) > maxLabels {
		return fault.Field("labels", "has %d entries; give at most %d", len(labels), maxLabels)
	}
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		if fault.CheckName("", name) != nil {
			return fault.Field("labels", "has the name %.140q; use 1 to 128 letters, digits or ._:@-, beginning with a letter or digit", name)
		}
		if err := fault.CheckText("labels."+name, labels[name], maxLabelBytes); err != nil {
			return err
		}
	}
	return nil
}

// Create starts a sandbox. For a conversation that has a live one, it returns
// that, and created is false.
func (s *Service) Create(ctx context.Context, caller auth.Principal, operation *idempotency.Operation, request Request) (_ Sandbox, created bool, err error) {
	if err := caller.Require(auth.SandboxManage); err != nil {
		return Sandbox{}, false, err
	}
	record, created, err := s.createOnce(ctx, caller, operation, request)
	if err != nil {
		return Sandbox{}, false, err
	}
	if record.State == store.Ended && record.Deadline.IsZero() {
		// It was ended before it could start.
		return Sandbox{}, false, cmp.Or(checkLease(ctx, s.db.Queries, record), errGone(record))
	}
	if ctx.Err() != nil && !operation.Repeatable() && request.ConversationID == "" {
		// Nobody will ever learn its id.
		tidying, cancel := cleanup(ctx)
		defer cancel()
		_, err := s.endIf(tidying, record, because(EndDestroyed))
		return Sandbox{}, false, cmp.Or(err, ctx.Err())
	}
	box, err := withSnapshot(record)
	return box, created, err
}

// createOnce names the sandbox after the operation. It takes another name only
// after an attempt that is known to have failed.
func (s *Service) createOnce(ctx context.Context, caller auth.Principal, operation *idempotency.Operation, request Request) (_ Record, created bool, err error) {
	id := cmp.Or(operation.Target(), operation.ID())
	if operation.Repeatable() {
		switch earlier, err := s.db.Sandbox(ctx, id); {
		case errors.Is(err, store.ErrNoRecord):
		case err != nil:
			return Record{}, false, err
		case earlier.EndReason != EndFailed:
			earlier, err = s.start(ctx, earlier, request.Terms.Environment)
			return earlier, true, err
		default:
			if err := operation.Aim(ctx, idempotency.NewID()); err != nil {
				return Record{}, false, err
			}
			id = operation.Target()
		}
	}
	return s.create(ctx, caller, id, request)
}

// errRaced means that a conversation changed between being read and being locked.
var errRaced = fault.Unavailable.Errorf("the conversation keeps changing; try again")

// create returns the started sandbox with an id, or else the conversation's.
func (s *Service) create(ctx context.Context, caller auth.Principal, id string, request Request) (record Record, created bool, err error) {
	if err := cmp.Or(request.validate(), s.checkTerms(request.Terms)); err != nil {
		return record, false, err
	}
	for range 5 {
		if record, err = s.findOrAdmit(ctx, caller, id, request); !errors.Is(err, errRaced) {
			break
		}
	}
	if err == nil {
		record, err = s.start(ctx, record, request.Terms.Environment)
	}
	return record, record.ID == id, err
}

func (s *Service) findOrAdmit(ctx context.Context, caller auth.Principal, id string, request Request) (Record, error) {
	conversation := store.Conversation{Tenant: caller.Tenant, Owner: caller.Owner, ID: request.ConversationID}
	if conversation.ID != "" {
		if record, err := s.sandboxOf(ctx, caller, &conversation, request.ConfigurationID); err != nil || record.ID != "" {
			return record, err
		}
	}
	snapshot, err := s.config.Catalog.Resolve(ctx, caller.Tenant, cmp.Or(request.ConfigurationID, conversation.ConfigurationID, catalog.DefaultConfiguration))
	if err == nil {
		snapshot, err = request.Terms.apply(snapshot)
	}
	if err != nil {
		return Record{}, err
	}
	record, err := s.newRecord(caller, id, request, snapshot, conversation)
	if err != nil {
		return record, err
	}
	err = s.Change(ctx, caller, func(c *Change) error {
		if earlier, err := c.Sandbox(ctx, id); !errors.Is(err, store.ErrNoRecord) {
			record = earlier
			return err
		}
		if err := cmp.Or(checkLease(ctx, c.Queries, record), c.join(ctx, conversation, record), s.checkQuota(ctx, c.Queries, record)); err != nil {
			return err
		}
		c.noteOf(record, "sandbox.created", request.Terms.audit(map[string]any{
			"configuration_id": record.ConfigurationID, "image_digest": snapshot.Class.ImageDigest, "policy_digest": snapshot.Policy.Digest, "run_id": record.RunID,
		}, snapshot))
		return c.AddSandbox(ctx, record)
	})
	return record, err
}

// sandboxOf reads a conversation, and returns its live sandbox or the zero record.
func (s *Service) sandboxOf(ctx context.Context, caller auth.Principal, conversation *store.Conversation, configurationID string) (none Record, _ error) {
	found, err := s.db.Conversation(ctx, conversation.Tenant, conversation.Owner, conversation.ID)
	if errors.Is(err, store.ErrNoRecord) {
		return none, nil
	}
	if *conversation = found; err != nil || !found.IdleSince.IsZero() {
		return none, err
	}
	record, err := s.find(ctx, caller, Address{SandboxID: found.SandboxID})
	if err == nil && record.State == store.Running {
		err = s.confirm(ctx, record)
	}
	switch {
	case errors.Is(err, fault.Code(sandbox.ErrGone)), err == nil && record.State == store.Ended:
		return none, errRaced
	case err == nil && configurationID != "" && configurationID != record.ConfigurationID:
		return none, fault.Conflict.Errorf("the conversation's sandbox has the configuration %q, not %q; delete that sandbox first, or leave configuration_id out",
			record.ConfigurationID, configurationID)
	}
	return record, err
}

// confirm asks the node whether a sandbox still lives, which also keeps it from
// being found idle just now. Once a command or a body is on its way, it is too
// late to turn to a new sandbox.
func (s *Service) confirm(ctx context.Context, record Record) error {
	node, err := s.config.Nodes.Client(record.NodeID)
	if err == nil {
		_, err = node.Workspace(handleOf(record)).Stat(ctx, ".")
	}
	return s.learn(ctx, record, err)
}

func (s *Service) newRecord(caller auth.Principal, id string, request Request, snapshot catalog.Resolved, conversation store.Conversation) (Record, error) {
	resolved, err := json.Marshal(snapshot)
	now := store.Now()
	record := Record{
		ID: id, Tenant: caller.Tenant, Owner: caller.Owner, ConversationID: request.ConversationID, Labels: request.Labels,
		RunID: cmp.Or(request.RunID, idempotency.NewID()), LeaseEpoch: max(request.LeaseEpoch, 1), Leased: request.RunID != "",
		ConfigurationID: snapshot.ConfigurationID, FromBuiltIn: snapshot.BuiltIn, Resolved: string(resolved), HasEgress: sandbox.Spec{Egress: snapshot.Egress}.HasEgress(),
		IdleTimeout: time.Duration(snapshot.IdleTimeout), MaximumLifetime: time.Duration(snapshot.MaximumLifetime),
		State: store.Starting, Reset: conversation.Reset, CreatedAt: now, ActiveAt: now, HasVariables: len(request.Terms.Environment) > 0,
	}
	if timeout := request.Terms.Timeout; timeout > 0 {
		record.TimeoutAt = now.Add(timeout)
	}
	persistent := conversation.ID != "" && snapshot.Class.Workspace != catalog.Ephemeral
	if persistent && conversation.VolumeID != "" {
		if pool := snapshot.Class.NodePool; s.config.Nodes.Excludes(pool, conversation.NodeID) {
			return record, fault.Conflict.Errorf("the conversation's workspace is on a node outside the pool %q; use a configuration of that node's pool, or delete the conversation's sandbox and its files", pool)
		}
		record.NodeID, record.VolumeID = conversation.NodeID, conversation.VolumeID
		return record, err
	}
	candidates := s.config.Nodes.Candidates(snapshot.Class.NodePool)
	if len(candidates) == 0 {
		return record, sandbox.ErrRejected.Errorf("no node is in the pool %q; the operator must add one, or the class must name another", snapshot.Class.NodePool)
	}
	if record.NodeID = candidates[0]; persistent {
		record.VolumeID, record.VolumeIsNew = newVolumeID(snapshot.Class.Pod().SharedVolume), true
	}
	return record, err
}

// sharedPrefix marks a volume that is a folder of a cluster's shared one. It stays
// there whatever the conversation's later classes say, or its files would be out of sight.
const sharedPrefix = "shared-"

func newVolumeID(shared bool) string {
	if shared {
		return sharedPrefix + idempotency.NewID()
	}
	return idempotency.NewID()
}

func isShared(volumeID string) bool { return strings.HasPrefix(volumeID, sharedPrefix) }

// join makes a new sandbox its conversation's latest, if that is still as it was seen.
func (c *Change) join(ctx context.Context, seen store.Conversation, record Record) error {
	if seen.ID == "" {
		return nil
	}
	current, err := c.Conversation(ctx, seen.Tenant, seen.Owner, seen.ID)
	if err != nil && !errors.Is(err, store.ErrNoRecord) {
		return err
	}
	if current.SandboxID != seen.SandboxID || current.VolumeID != seen.VolumeID {
		return errRaced
	}
	seen.ConfigurationID, seen.SandboxID, seen.IdleSince = record.ConfigurationID, record.ID, time.Time{}
	return c.SaveConversation(ctx, seen)
}
