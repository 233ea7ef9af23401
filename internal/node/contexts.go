package node

import (
	"context"
	"slices"
	"sync"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// contextTable holds a sandbox's contexts, oldest first.
type contextTable struct {
	mu  sync.Mutex
	all []*cellContext
}

func (t *contextTable) list() []*cellContext {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.all)
}

// find returns a context. It makes one from spec, if it may and there is none.
func (t *contextTable) find(spec sandbox.CellContext, create bool) (_ *cellContext, created bool, _ error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch i := slices.IndexFunc(t.all, func(c *cellContext) bool { return c.spec.ID == spec.ID }); {
	case i >= 0:
		return t.all[i], false, nil
	case !create:
		return nil, false, sandbox.ErrNotFound.Errorf("the sandbox has no context %.140q; create it first", spec.ID)
	case len(t.all) >= sandbox.MaxContexts:
		return nil, false, sandbox.ErrConflict.Errorf("the sandbox has %d contexts, which is its limit; delete one first", sandbox.MaxContexts)
	}
	t.all = append(t.all, &cellContext{spec: spec, changing: make(chan struct{}, 1)})
	return t.all[len(t.all)-1], true, nil
}

func (t *contextTable) remove(c *cellContext) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.all = slices.DeleteFunc(t.all, func(other *cellContext) bool { return other == c })
}

// CreateContext implements [sandbox.Contexts].
func (n *Node) CreateContext(ctx context.Context, handle sandbox.Handle, spec sandbox.CellContext) (info sandbox.ContextInfo, err error) {
	err = n.use(ctx, handle, func(s *instance) error {
		if err := spec.Validate(); err != nil {
			return err
		}
		c, created, err := s.contexts.find(spec, true)
		if err != nil {
			return err
		}
		if created {
			if _, err := s.interpreterOf(c); err != nil {
				s.contexts.remove(c)
				return err
			}
		}
		info = c.describe()
		return nil
	})
	return info, err
}

// Contexts implements [sandbox.Contexts].
func (n *Node) Contexts(_ context.Context, handle sandbox.Handle) (list []sandbox.ContextInfo, _ error) {
	s, err := n.findLive(handle)
	if err != nil {
		return nil, err
	}
	for _, c := range s.contexts.list() {
		list = append(list, c.describe())
	}
	return list, nil
}

// RestartContext implements [sandbox.Contexts].
func (n *Node) RestartContext(ctx context.Context, handle sandbox.Handle, id string) error {
	return n.resetContext(ctx, handle, id, false)
}

// DeleteContext implements [sandbox.Contexts].
func (n *Node) DeleteContext(ctx context.Context, handle sandbox.Handle, id string) error {
	return n.resetContext(ctx, handle, id, true)
}

func (n *Node) resetContext(ctx context.Context, handle sandbox.Handle, id string, forget bool) error {
	return n.use(ctx, handle, func(s *instance) error {
		c, _, err := s.contexts.find(sandbox.CellContext{ID: id}, false)
		if err != nil && id == sandbox.DefaultContext {
			// To its callers it is always there, and now it is as empty as they ask.
			return nil
		} else if err != nil {
			return err
		}
		if forget {
			s.contexts.remove(c)
		}
		if in := c.reset(forget); in != nil {
			return in.stop(ctx, sandbox.KilledCancelled)
		}
		return nil
	})
}
