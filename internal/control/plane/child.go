package plane

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/embedded"
	"github.com/glovebox-sh/glovebox/internal/control/fleet"
)

// restartPause is the time between attempts to replace a child that has died.
const restartPause = time.Second

// child is the node of a replica whose settings list none. Once the chores have
// begun, only supervise touches it until they have ended.
type child struct {
	plane   *Plane
	node    *fleet.Node
	process *embedded.Node
}

func (c *child) start(ctx context.Context) error {
	config, service := c.plane.config, c.plane.Sandboxes
	// A private server has only its records in config.Data, and shares the nodes' directories.
	settings := config.Settings.ForNode(cmp.Or(config.Settings.DataDir, string(config.Data)))
	settings.NodeID = c.node.ID
	process, err := embedded.StartSupervised(ctx, config.Programs, settings, service.Judge(c.node.ID), config.NodeLog)
	if err != nil {
		return err
	}
	for _, gap := range process.Description.Gaps {
		config.Log.Warn("this host can't enforce a hard limit; `glovebox doctor` says how to fix it", "limit", gap.Limit)
	}
	c.node.Connect(process)
	// The reaper would get to it, but callers shouldn't see what the last child left.
	if err := errors.Join(c.plane.trail.Collect(ctx, c.node.ID, process), service.Reconcile(ctx, c.node.ID)); err != nil {
		return errors.Join(err, process.Close())
	}
	c.process = process
	return nil
}

// supervise replaces the child whenever it dies.
func (c *child) supervise(ctx context.Context) {
	log := c.plane.config.Log
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.process.Done():
		}
		log.Error("the node has died, with its sandboxes; starting another", "error", c.process.Close())
		for err := c.start(ctx); err != nil; err = c.start(ctx) {
			select {
			case <-ctx.Done():
				return
			case <-time.After(restartPause):
				log.Error("the node did not start", "error", err)
			}
		}
	}
}

// drain has the child end its sandboxes, having first taken the events that would go with it.
func (c *child) drain() {
	ctx, cancel := context.WithTimeout(context.Background(), choreTimeout)
	defer cancel()
	if err := c.plane.trail.Collect(ctx, c.node.ID, c.process); err != nil {
		c.plane.config.Log.Warn("can't collect the node's last events", "error", err)
	}
	c.erase(ctx)
	c.process.Drain()
}

// erase is the chore's last pass, so that what a caller has deleted doesn't wait for the next start.
func (c *child) erase(ctx context.Context) {
	if err := c.plane.Sandboxes.Erase(ctx, c.node.ID); err != nil {
		c.plane.config.Log.Warn("some deleted workspaces will be erased at the next start", "error", err)
	}
}

func (c *child) close() error {
	err := c.process.Close()
	ctx, cancel := context.WithTimeout(context.Background(), choreTimeout)
	defer cancel()
	return errors.Join(err, c.plane.Sandboxes.Shutdown(ctx, c.node.ID))
}
