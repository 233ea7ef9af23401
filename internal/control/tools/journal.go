package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// JournalRetention is how long a suspended script can be resumed. No approval lasts longer.
const JournalRetention = 8 * 24 * time.Hour

// terms are stored with a bridge, so that its calls have the authority of whoever
// started the command, and not of whoever is attached to it.
type terms struct {
	Tenant   string       `json:"tenant"`
	Owner    string       `json:"owner"`
	Delegate string       `json:"delegate"`
	KeyID    string       `json:"key_id"`
	Scopes   []auth.Scope `json:"scopes"`
	Bridge   Bridge       `json:"bridge"`
	// ResumedWith is the approval of a call that the request named.
	ResumedWith string `json:"resumed_with"`
}

// openBridge is a stored bridge, with the way to its journal.
type openBridge struct {
	store.Bridge
	db          *store.Store
	caller      auth.Principal
	terms       Bridge
	resumedWith string
}

func (p *Pipeline) loadBridge(ctx context.Context, sandboxID, commandID string) (*openBridge, error) {
	record, err := p.config.Store.Bridge(ctx, sandboxID, commandID)
	if errors.Is(err, store.ErrNoRecord) {
		return nil, fault.NotFound.Errorf("there is no command %.140q with a bridge; check the id", commandID)
	}
	var t terms
	if err == nil {
		err = json.Unmarshal([]byte(record.Terms), &t)
	}
	caller := auth.Principal{Tenant: t.Tenant, Owner: t.Owner, Delegate: t.Delegate, KeyID: t.KeyID, Scopes: t.Scopes}
	return &openBridge{Bridge: record, db: p.config.Store, caller: caller, terms: t.Bridge, resumedWith: t.ResumedWith}, err
}

// update changes the bridge or its journal, after reading the bridge again under their lock.
func (b *openBridge) update(ctx context.Context, change func(store.Queries, store.Bridge) error) error {
	return b.db.Update(ctx, store.JournalLock(b.JournalID), func(q store.Queries) error {
		current, err := q.Bridge(ctx, b.SandboxID, b.CommandID)
		if err != nil {
			return err
		}
		return change(q, current)
	})
}

// errOver means that a command has ended or is being suspended, so its calls are no longer made.
var errOver = errors.New("the command is over")

// edit changes an entry of the journal, unless that has its answer. It returns the entry as it then is.
func (b *openBridge) edit(ctx context.Context, id string, change func(*store.BridgeCall)) (entry store.BridgeCall, err error) {
	err = b.update(ctx, func(q store.Queries, _ store.Bridge) (err error) {
		if entry, err = q.BridgeCall(ctx, id); errors.Is(err, store.ErrNoRecord) {
			return errOver
		} else if err != nil || entry.Answer != nil {
			return err
		}
		change(&entry)
		return q.SaveBridgeCall(ctx, entry)
	})
	return entry, err
}

// settle records an answer, and returns the one that stands.
func (b *openBridge) settle(ctx context.Context, id string, answer sandbox.BridgeAnswer) (sandbox.BridgeAnswer, error) {
	entry, err := b.edit(ctx, id, func(entry *store.BridgeCall) { entry.Answer = &answer })
	if err != nil {
		return answer, err
	}
	return *entry.Answer, nil
}

// finish ends the bridge, and returns what its command was suspended on, if anything.
// The journal goes too, with the approvals that nothing now waits for, unless a
// script that has had to wait for a person has yet to reach its own end.
func (b *openBridge) finish(ctx context.Context, result Finished) (suspension string, unwanted []string, err error) {
	err = b.update(ctx, func(q store.Queries, current store.Bridge) error {
		// It may have ended by itself just before the kill.
		if result.KilledBy == nil {
			current.Suspension = ""
		}
		if suspension = current.Suspension; current.Finished {
			return nil
		}
		current.Finished = true
		waited, err := q.SuspendedCalls(ctx, b.Script)
		if err := cmp.Or(err, q.SaveBridge(ctx, current)); err != nil {
			return err
		}
		var ids []string
		for _, entry := range slices.DeleteFunc(waited, func(entry store.BridgeCall) bool { return entry.JournalID != b.JournalID }) {
			// A failure short of the call, such as a missing input, leaves it to resume.
			if result.ExitCode == nil || *result.ExitCode != 0 && entry.CommandID != b.CommandID {
				return nil
			} else if entry.Answer == nil {
				ids = append(ids, entry.ApprovalID)
			}
		}
		unwanted = ids
		return q.DeleteJournal(ctx, b.JournalID)
	})
	return suspension, unwanted, err
}
