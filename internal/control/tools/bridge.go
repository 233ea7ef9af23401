package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"sync"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// bridgeServer serves a command's calls for one hold on it. Every hold sees every
// call, so that the command loses nothing with a replica. They agree through the journal.
type bridgeServer struct {
	*Running
	follower Follower
	calls    sync.WaitGroup
	// used says that the command has made a call.
	used bool
}

// accept serves a call until ctx ends.
func (s *bridgeServer) accept(ctx context.Context, request sandbox.BridgeCall) {
	if s.used = true; s.Finished() {
		return
	}
	s.calls.Go(func() {
		answer, err := s.serve(ctx, request)
		if errors.Is(err, errOver) || ctx.Err() != nil {
			return
		} else if err != nil {
			answer = s.answerOf(nil, err)
		}
		if err := s.Answer(ctx, request.Ordinal, answer); err != nil && ctx.Err() == nil {
			s.warn("can't answer a script's call", err)
		}
	})
}

func (s *bridgeServer) warn(message string, err error) {
	s.call.config.Log.Warn(message, "sandbox", s.Sandbox.ID, "command", s.CommandID, "error", err)
}

// conclude closes the bridge of a command that has ended, and returns a
// [*Pending] if that was to wait for a person.
func (s *bridgeServer) conclude(ctx context.Context, result Finished) error {
	if !s.used {
		return nil
	}
	var suspension string
	bridge, err := s.call.loadBridge(ctx, s.Sandbox.ID, s.CommandID)
	if err == nil {
		var unwanted []string
		suspension, unwanted, err = bridge.finish(ctx, result)
		for _, id := range unwanted {
			_, _ = s.call.config.Approvals.Cancel(ctx, bridge.caller, id) // It may be closed already, and otherwise expires.
		}
	}
	if err != nil {
		s.warn("can't close a command's bridge", err)
	}
	if suspension == "" {
		return nil
	}
	pending := &Pending{Result: &result}
	if err := json.Unmarshal([]byte(suspension), pending); err != nil {
		return err
	}
	pending.Suspended, err = s.call.config.Sandboxes.Suspend(ctx, s.Sandbox.Record, pending.ApprovalID)
	return cmp.Or[error](err, pending)
}

func (s *bridgeServer) answerOf(result any, err error) sandbox.BridgeAnswer {
	if err == nil {
		text := encode(result)
		if len(text) <= sandbox.MaxBridgeAnswerBytes {
			return sandbox.BridgeAnswer{Result: text}
		}
		err = fault.TooLarge.Errorf("the result is over %s; ask for less", sandbox.Bytes(sandbox.MaxBridgeAnswerBytes))
	}
	public := fault.Public(err)
	if public.Cause != nil {
		s.warn("a script's call failed", public.Cause)
	}
	return sandbox.BridgeAnswer{ErrorCode: string(public.Code), ErrorMessage: public.Message}
}

// explainGone returns the [*Pending] of a command whose suspension destroyed its
// sandbox, for a caller that has missed it. Any other error stands.
func (p *Pipeline) explainGone(ctx context.Context, commandID string, err error) error {
	if !errors.Is(err, fault.Code(sandbox.ErrGone)) {
		return err
	}
	sandboxID, _ := fault.Public(err).Details["sandbox_id"].(string)
	pending := &Pending{}
	if bridge, missing := p.config.Store.Bridge(ctx, sandboxID, commandID); missing != nil || json.Unmarshal([]byte(bridge.Suspension), pending) != nil {
		return err
	}
	pending.Suspended = fault.Public(err).Details["end_reason"] == sandboxes.EndLeaseReleased
	return pending
}
