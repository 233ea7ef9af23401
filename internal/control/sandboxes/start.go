package sandboxes

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// start provisions a sandbox that is still starting, and returns its record once
// it no longer is. Several callers may do so at once, on any replicas:
// provisioning is idempotent, and only the attempt that the record names counts.
// But if it was asked for with variables, only the caller who has them can.
func (s *Service) start(ctx context.Context, record Record, variables map[string]string) (Record, error) {
	switch {
	case record.State != store.Starting:
		return record, nil
	case !record.HasVariables:
		variables = nil
	case len(variables) == 0:
		return record, sandbox.ErrUnavailable.Errorf("the sandbox is still starting; try again")
	}
	// Others may be waiting for this sandbox, so it starts even if this caller leaves.
	ctx, cancel := s.outlasting(ctx)
	defer cancel()
	defer s.activity.begin(record)()
	box, err := withSnapshot(record)
	if err != nil {
		return record, err
	}
	var refused []string
	var refusal error
	for box.State == store.Starting {
		attempt := box.Record
		handle, failure := s.provision(ctx, box, variables)
		var next string
		if failure != nil {
			s.config.Log.WarnContext(ctx, "a node did not start a sandbox", "node", attempt.NodeID, "sandbox", attempt.ID, "error", failure)
			refused = append(refused, attempt.NodeID)
			next = s.nextNode(box, refused, failure)
			// While one node may take it later, the refusal isn't final.
			if !errors.Is(refusal, sandbox.ErrUnavailable) {
				refusal = failure
			}
		}
		if box.Record, err = s.settle(ctx, attempt, handle, failure == nil, next); err != nil {
			return record, err
		}
	}
	if box.EndReason != EndFailed {
		return box.Record, nil
	} else if refusal == nil || errors.Is(refusal, sandbox.ErrGone) || errors.Is(refusal, sandbox.ErrConflict) {
		refusal = sandbox.ErrUnavailable.Errorf("the sandbox did not start; try again")
	}
	return box.Record, refusal
}

// nextNode returns the node to try after a failure, if any. Without a definite
// refusal there is none, as the sandbox may be starting on the last.
func (s *Service) nextNode(box Sandbox, refused []string, failure error) string {
	_, fromNode := errors.AsType[*sandbox.Error](failure)
	if pinned := box.VolumeID != "" && !box.VolumeIsNew; pinned || !fromNode || errors.Is(failure, sandbox.ErrNoAnswer) {
		return ""
	}
	for _, id := range s.config.Nodes.Candidates(box.Snapshot.Class.NodePool) {
		if !slices.Contains(refused, id) {
			return id
		}
	}
	return ""
}

func (s *Service) provision(ctx context.Context, box Sandbox, variables map[string]string) (sandbox.Handle, error) {
	node, err := s.config.Nodes.Client(box.NodeID)
	if err != nil {
		return sandbox.Handle{}, err
	}
	spec, err := s.prepare(ctx, node, box, variables)
	if errors.Is(err, sandbox.ErrNoAnswer) {
		// It has not been asked to provision, so this is as good as a refusal.
		return sandbox.Handle{}, sandbox.ErrUnavailable.Errorf("%v; try again", err)
	} else if err != nil {
		return sandbox.Handle{}, err
	}
	handle, err := node.Provision(ctx, spec)
	// The volume's last sandbox has ended, but the node may not have heard yet.
	if errors.Is(err, sandbox.ErrConflict) && s.evict(ctx, box.NodeID, node) == nil {
		return node.Provision(ctx, spec)
	}
	return handle, err
}

// prepare checks a node and gives it the image, and returns the spec for it.
func (s *Service) prepare(ctx context.Context, node sandbox.Node, box Sandbox, given map[string]string) (spec sandbox.Spec, err error) {
	class, policy := box.Snapshot.Class, box.Snapshot.Policy
	// A node nearly always has the image, and this spares a warm start one wait for it.
	var image sandbox.Image
	var lacking error
	var asking sync.WaitGroup
	asking.Go(func() { image, lacking = node.Image(ctx, class.ImageDigest) })
	description, err := node.Describe(ctx, class.Mechanism)
	if asking.Wait(); err != nil {
		return spec, err
	}
	if err := s.config.Production.Check(description, class.ImageDigest); err != nil {
		return spec, err
	}
	if lacking != nil {
		image, err = s.config.Images.Install(ctx, node, class.ImageDigest)
	}
	if errors.Is(err, sandbox.ErrNotFound) {
		return spec, sandbox.ErrRejected.Errorf("the class's image %.200q is gone; add it again, or publish the class with another", class.Image)
	} else if err != nil {
		return spec, err
	}
	pod := class.Pod()
	pod.SharedVolume = isShared(box.VolumeID)
	variables, err := s.config.Variables.Build(box.ID, image, given)
	return sandbox.Spec{
		EnvironmentID: box.ID, TenantID: box.Tenant, RunID: box.RunID, LeaseEpoch: box.LeaseEpoch, VolumeID: box.VolumeID,
		Mechanism: class.Mechanism, ImageDigest: class.ImageDigest, Limits: class.Limits, OnQuota: policy.Filesystem.OnQuota,
		Egress: box.Snapshot.Egress, Environment: variables, Filter: policy.Process.InnerFilter, Pod: pod,
	}, err
}

// settle records the outcome of an attempt, and returns the record as it then is.
func (s *Service) settle(ctx context.Context, attempt Record, handle sandbox.Handle, started bool, nextNode string) (record Record, err error) {
	ctx, cancel := cleanup(ctx)
	defer cancel()
	err = s.Change(ctx, itself(attempt.Tenant), func(c *Change) (err error) {
		if record, err = c.Sandbox(ctx, attempt.ID); err != nil {
			return err
		}
		current := record.NodeID == attempt.NodeID && record.VolumeID == attempt.VolumeID
		switch {
		case !current || record.State == store.Ended:
			return c.undo(ctx, attempt, started)
		case record.State == store.Running:
			return nil
		case started:
			return c.markRunning(ctx, &record, handle)
		case nextNode == "":
			return c.end(ctx, &record, EndFailed)
		}
		if record.NodeID = nextNode; record.VolumeIsNew {
			record.VolumeID = newVolumeID(isShared(record.VolumeID))
		}
		return errors.Join(c.undo(ctx, attempt, false), c.SaveSandbox(ctx, record))
	})
	return record, err
}

// undo removes what an attempt that doesn't count may have left on its node.
func (c *Change) undo(ctx context.Context, attempt Record, started bool) error {
	if started {
		c.ended = append(c.ended, attempt)
	}
	if attempt.VolumeID == "" {
		return nil
	}
	conversation, err := c.Conversation(ctx, attempt.Tenant, attempt.Owner, attempt.ConversationID)
	if err != nil && !errors.Is(err, store.ErrNoRecord) || conversation.VolumeID == attempt.VolumeID {
		return err
	}
	return c.discard(ctx, volume{attempt.NodeID, attempt.VolumeID})
}

func (c *Change) markRunning(ctx context.Context, record *Record, handle sandbox.Handle) error {
	record.State, record.VolumeIsNew, record.ActiveAt, record.Deadline = store.Running, false, store.Now(), handle.ExpiresAt
	if record.Reset != "" && !handle.VolumeReused {
		record.Reset = ResetWorkspace
	}
	c.noteOf(*record, "sandbox.started", map[string]any{"pool_hit": handle.PoolHit})
	if err := c.SaveSandbox(ctx, *record); err != nil {
		return err
	}
	return c.editConversation(ctx, *record, func(conversation *store.Conversation) error {
		if conversation.Reset = record.Reset; record.VolumeID != "" {
			conversation.NodeID, conversation.VolumeID = record.NodeID, record.VolumeID
		}
		return nil
	})
}
