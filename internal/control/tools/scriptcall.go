package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/idempotency"
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

const (
	// scriptInlineBytes keeps an answer, escaped, within [sandbox.MaxBridgeAnswerBytes].
	scriptInlineBytes = 256 << 10
	// busyFor is how long a replica is left to a call, before another makes it.
	// Only tools that are safe to repeat are made here.
	busyFor = 20 * time.Second
	// pollInterval is how soon news from another request is noticed.
	pollInterval = 100 * time.Millisecond
)

// scriptCall is one call of a script's, with its entry in the journal.
type scriptCall struct {
	*bridgeServer
	bridge  *openBridge
	request sandbox.BridgeCall
	entry   store.BridgeCall
	// pipeline is the call as the pipeline sees it.
	pipeline *call
}

func (s *bridgeServer) serve(ctx context.Context, request sandbox.BridgeCall) (none sandbox.BridgeAnswer, err error) {
	c := &scriptCall{bridgeServer: s, request: request}
	if c.bridge, err = s.call.loadBridge(ctx, s.Sandbox.ID, s.CommandID); err != nil {
		return none, err
	}
	c.pipeline = &call{
		Pipeline: s.call.Pipeline, box: s.Sandbox, scripted: true,
		Caller: c.bridge.caller, Address: sandboxes.Address{SandboxID: s.Sandbox.ID}, InlineBytes: scriptInlineBytes,
	}
	declared := c.bridge.terms.declared(request.Call)
	var tool Tool
	// Before the journal, whose answers may be those of a caller with more scopes.
	if declared == nil {
		if tool, err = c.authorize(); err != nil {
			event := c.pipeline.event("tool.refused", map[string]any{"tool": request.Call, "error": fault.Public(err).Code})
			event.Once = fmt.Sprint("refused/", s.CommandID, "/", request.Ordinal)
			s.call.config.Trail.Note(event)
			return none, err
		}
	}
	replayed, err := c.enter(ctx, tool)
	if err != nil {
		return none, err
	}
	if c.pipeline.Operation = idempotency.Named(c.entry.ID); replayed {
		s.call.config.Trail.Note(c.pipeline.event("tool.replayed", map[string]any{"tool": cmp.Or(tool.Name, request.Call), "command_id": s.CommandID}))
	}
	switch {
	case c.entry.Answer != nil:
		return *c.entry.Answer, nil
	case replayed:
		return c.bridge.settle(ctx, c.entry.ID, c.answerOf(c.pipeline.perform(ctx, tool, request.Arguments)))
	case declared != nil:
		return c.relay(ctx, *declared)
	}
	return c.makeOnce(ctx)
}

// authorize returns the tool of Glovebox's own that the script may call.
func (c *scriptCall) authorize() (Tool, error) {
	tool, err := Find(c.request.Call)
	if err != nil {
		return tool, unknownTool(c.request.Call, c.toolNames())
	} else if tool.Name == RunCommand || tool.needsBackground() {
		return tool, fault.Forbidden.Errorf("the bridge refuses %s; start the program from the script itself", tool.Name)
	}
	return tool, c.bridge.caller.Require(tool.Scope)
}

func (c *scriptCall) toolNames() (names []string) {
	for _, tool := range builtIn[1:] {
		names = append(names, tool.Name)
	}
	for _, tool := range c.bridge.terms.Tools {
		names = append(names, tool.Name)
	}
	return names
}

// enter finds the call in the journal, or adds it. It reports whether this command
// has just taken over an earlier one's outcome. A file that the script wrote went
// with its sandbox, so in a new one that entry is left open, for this hold to put it back.
func (c *scriptCall) enter(ctx context.Context, tool Tool) (replayed bool, err error) {
	// The node has put the arguments in one form, whatever the order of their fields.
	b, digest := c.bridge, digestOf(c.request.Ordinal, c.request.Call, c.request.Arguments)
	err = b.update(ctx, func(q store.Queries, current store.Bridge) error {
		if current.Finished {
			return errOver
		}
		earlier, err := q.FindBridgeCall(ctx, b.JournalID, digest)
		if c.entry = earlier; err != nil && !errors.Is(err, store.ErrNoRecord) || earlier.CommandID == b.CommandID {
			return err
		}
		c.entry = store.BridgeCall{
			ID: cmp.Or(earlier.ID, idempotency.NewID()), JournalID: b.JournalID, Digest: digest, Script: b.Script,
			SandboxID: b.SandboxID, CommandID: b.CommandID, EnteredAt: store.Now(),
			ApprovalID: earlier.ApprovalID, Suspended: earlier.Suspended, Relayed: earlier.Relayed,
		}
		switch replayed = earlier.Answer != nil && !passing(earlier.Answer.ErrorCode); {
		case !replayed:
		case tool.Name == writeText && earlier.Answer.ErrorCode == "" && earlier.SandboxID != b.SandboxID && c.Sandbox.VolumeID == "":
			c.entry.BusyUntil = store.Now().Add(busyFor)
		default:
			c.entry.Answer = earlier.Answer
		}
		return q.SaveBridgeCall(ctx, c.entry)
	})
	return replayed, err
}

// passing reports whether an error says nothing about the call, which is then made again.
func passing(code string) bool {
	return slices.Contains([]string{string(fault.Unavailable), string(sandbox.ErrUnavailable), string(sandbox.ErrGone)}, code)
}

// makeOnce calls one of Glovebox's tools, or waits for the hold that is doing so.
func (c *scriptCall) makeOnce(ctx context.Context) (none sandbox.BridgeAnswer, err error) {
	for mine := false; c.entry.Answer == nil; {
		if c.entry.BusyUntil.Before(store.Now()) {
			c.entry, err = c.bridge.edit(ctx, c.entry.ID, func(entry *store.BridgeCall) {
				if now := store.Now(); entry.BusyUntil.Before(now) {
					entry.BusyUntil, mine = now.Add(busyFor), true
				}
			})
		} else {
			err = c.poll(ctx)
		}
		if err != nil {
			return none, err
		} else if mine {
			return c.callTool(ctx)
		}
	}
	return *c.entry.Answer, nil
}

func (c *scriptCall) callTool(ctx context.Context) (sandbox.BridgeAnswer, error) {
	result, err := c.pipeline.run(ctx, c.request.Call, c.request.Arguments)
	recording, cancel := context.WithTimeout(context.WithoutCancel(ctx), busyFor)
	defer cancel()
	if err != nil && ctx.Err() != nil {
		// This hold has let go, and another may take the call over at once.
		_, err := c.bridge.edit(recording, c.entry.ID, func(entry *store.BridgeCall) { entry.BusyUntil = time.Time{} })
		return sandbox.BridgeAnswer{}, cmp.Or(err, errOver)
	}
	return c.bridge.settle(recording, c.entry.ID, c.answerOf(result, err))
}

// poll reads the entry again, after a pause. It outlasts a database that is down.
func (c *scriptCall) poll(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(pollInterval):
	}
	switch entry, err := c.bridge.db.BridgeCall(ctx, c.entry.ID); {
	case errors.Is(err, store.ErrNoRecord):
		return errOver
	case err == nil:
		c.entry = entry
	}
	return nil
}
