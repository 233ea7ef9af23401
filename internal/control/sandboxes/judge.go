package sandboxes

import (
	"context"
	"slices"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Judge returns the judge of one node's reaper.
func (s *Service) Judge(nodeID string) sandbox.Judge { return judge{s, nodeID} }

type judge struct {
	service *Service
	nodeID  string
}

// Judge implements [sandbox.Judge].
func (j judge) Judge(ctx context.Context, ids []string) ([]string, error) {
	s := j.service
	condemned, missing, err := s.compare(ctx, j.nodeID, ids)
	if err != nil {
		s.config.Log.Error("can't judge a node's sandboxes", "node", j.nodeID, "error", err)
		return nil, err
	}
	for _, id := range condemned {
		s.config.Log.Warn("a node has a sandbox that is stale or unknown", "node", j.nodeID, "sandbox", id)
	}
	if len(missing) > 0 {
		if err := s.Reconcile(ctx, j.nodeID); err != nil {
			s.config.Log.Warn("can't confirm that a node has lost sandboxes", "node", j.nodeID, "error", err)
		}
	}
	return condemned, nil
}

// compare sets the ids that a node has listed against the records, read after
// that. A record comes before its sandbox, so an id without a live record on this
// node is condemned for good. A missing sandbox may only be newer than the list.
func (s *Service) compare(ctx context.Context, nodeID string, ids []string) (condemned []string, missing []Record, err error) {
	records, err := s.db.SandboxesOnNode(ctx, nodeID, time.Time{})
	if err != nil {
		return nil, nil, err
	}
	live := map[string]bool{}
	for _, record := range records {
		if certainlyDue(record) != "" {
			if record, err = s.endIf(ctx, record, certainlyDue); err != nil {
				return nil, nil, err
			}
		}
		live[record.ID] = record.State != store.Ended
	}
	for _, id := range ids {
		if !live[id] {
			condemned = append(condemned, id)
		}
	}
	return condemned, runningBut(records, ids), nil
}

// runningBut returns the records that are running, apart from those with the given ids.
func runningBut(records []Record, ids []string) []Record {
	ids = slices.Sorted(slices.Values(ids))
	return slices.DeleteFunc(records, func(record Record) bool {
		_, listed := slices.BinarySearch(ids, record.ID)
		return listed || record.State != store.Running
	})
}

// Reconcile ends the records of the sandboxes that a node no longer has, which
// frees their quota. It reads the records first, so none is newer than the node's list.
func (s *Service) Reconcile(ctx context.Context, nodeID string) error {
	records, err := s.db.SandboxesOnNode(ctx, nodeID, time.Time{})
	if err != nil {
		return err
	}
	node, err := s.config.Nodes.Client(nodeID)
	if err != nil {
		return err
	}
	ids, err := node.Sandboxes(ctx)
	if err != nil {
		return err
	}
	return s.endAllIf(ctx, runningBut(records, ids), vanished)
}

// evict destroys the sandboxes that a node still has although their records have
// ended, without waiting for its reaper.
func (s *Service) evict(ctx context.Context, nodeID string, node sandbox.Node) error {
	ids, err := node.Sandboxes(ctx)
	if err != nil {
		return err
	}
	condemned, _, err := s.compare(ctx, nodeID, ids)
	for _, id := range condemned {
		if record, err := s.db.Sandbox(ctx, id); err == nil {
			if err := node.Destroy(ctx, handleOf(record)); err != nil {
				return err
			}
		}
	}
	return err
}
