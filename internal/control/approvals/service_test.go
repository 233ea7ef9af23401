//go:build linux

package approvals

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/idempotency"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/test/rig/stores"
)

var (
	agent   = auth.Principal{Tenant: "acme", Owner: "agent", Scopes: auth.DefaultScopes()}
	decider = auth.Principal{Tenant: "acme", Owner: "boss", Scopes: []auth.Scope{auth.ApprovalDecide}}
)

func callOf(digest string) Call {
	return Call{
		Tool: "sandbox.run_command", Arguments: []byte(`{"command":["true"]}`), Digest: digest, Reasons: []string{"network"},
		Destinations: []string{"api.example.com:443"}, SandboxID: "box", ConversationID: "chat", RunID: "job",
	}
}

// replica is a service under test.
type replica struct {
	*Service
	t *testing.T
}

func newReplica(t *testing.T, db *store.Store, expiry time.Duration, webhooks ...*Webhook) replica {
	s := New(Config{Store: db, Expiry: expiry, Retention: time.Hour, Webhooks: webhooks, Log: slog.New(slog.DiscardHandler)})
	t.Cleanup(func() { s.Close() })
	return replica{s, t}
}

func (r replica) must(approval Approval, err error) Approval {
	r.t.Helper()
	succeed(r.t, err)
	return approval
}

func (r replica) ask(digest string) string {
	r.t.Helper()
	return r.must(r.Request(r.t.Context(), agent, idempotency.NewID(), callOf(digest))).ID
}

func (r replica) approved(digest string) string {
	r.t.Helper()
	return r.must(r.Decide(r.t.Context(), decider, r.ask(digest), Approved, "")).ID
}

// refuses returns a function, as a call with two results can't have another argument beside it.
func (r replica) refuses(code fault.Code, text string) func(Approval, error) {
	return func(_ Approval, err error) {
		r.t.Helper()
		if !errors.Is(err, code) || !strings.Contains(err.Error(), text) {
			r.t.Errorf("got %#v, want %s with %q", err, code, text)
		}
	}
}

func (r replica) listed(caller auth.Principal, state State) (ids []string) {
	r.t.Helper()
	list, err := r.List(r.t.Context(), caller, Filter{State: state}, store.Page{Limit: 10})
	succeed(r.t, err)
	for _, approval := range list {
		ids = append(ids, approval.ID)
	}
	return ids
}

// trail describes each of the owner's events of a type, or of any.
func (r replica) trail(eventType string, describe func(store.Event) string) (lines []string) {
	r.t.Helper()
	events, err := r.db.Events(r.t.Context(), store.EventFilter{Tenant: "acme", Owner: "agent", Type: eventType, Limit: 100})
	succeed(r.t, err)
	for _, event := range events {
		lines = append(lines, describe(event))
	}
	return lines
}

func whoAndWhere(e store.Event) string { return e.Type + " " + e.Actor + " " + e.SandboxID }

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestService(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Open) {
		for name, test := range map[string]func(*testing.T, replica){
			"one call, once": testOneUse, "races": testRaces, "decisions are final": testFinality, "who sees what": testViews,
			"expiry": testExpiry, "limits": testLimits, "waiting": testAwait, "retention": testRetention,
			"one replica sends": testOneSender, "retries": testRetries, "a slow webhook": testSlowWebhook, "a crashed sender": testCrashedSender,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, newReplica(t, open(t), time.Hour))
			})
		}
	})
}

func testOneUse(t *testing.T, r replica) {
	ctx, call := t.Context(), callOf("a")
	id := r.ask("a")
	equal(t, r.ask("a"), id)
	equal(t, r.must(r.Redeem(ctx, agent, id, "first", call)).State, Pending)
	r.must(r.Decide(ctx, decider, id, Approved, "fine"))
	equal(t, r.must(r.Request(ctx, agent, id, call)).State, Approved)
	r.refuses(fault.Conflict, "another call")(r.Request(ctx, agent, id, callOf("b")))
	r.refuses(fault.ApprovalInvalid, "other arguments")(r.Redeem(ctx, agent, id, "first", callOf("b")))
	r.refuses(fault.NotFound, "")(r.Redeem(ctx, auth.Operator("acme"), id, "first", call))

	resumed := call
	resumed.SandboxID, resumed.Destinations = "next", []string{"more.example.com:443"}
	used := r.must(r.Redeem(ctx, agent, id, "first", resumed))
	equal(t, used.Call, call)
	equal(t, []string{string(used.State), used.DecidedBy, used.DecisionReason, used.UsedBy}, []string{"approved", "boss", "fine", "first"})
	equal(t, r.must(r.Redeem(ctx, agent, id, "first", call)), used)
	r.refuses(fault.ApprovalInvalid, "has been used")(r.Redeem(ctx, agent, id, "second", call))
	r.refuses(fault.Conflict, "has been used")(r.Cancel(ctx, agent, id))
	equal(t, r.trail("", whoAndWhere), []string{"approval.requested agent box", "approval.approved boss box", "approval.used agent next"})
	if r.ask("a") == id {
		t.Error("the same call, made again, got the approval that was used")
	}
}

func testRaces(t *testing.T, r replica) {
	replicas := []replica{r, newReplica(t, r.db, time.Hour)}
	for round := range 10 {
		digest := fmt.Sprint(round)
		id := r.approved(digest)
		var winners atomic.Int64
		var racers sync.WaitGroup
		for i := range 8 {
			racers.Go(func() {
				var err error
				if s := replicas[i%2]; i == round {
					_, err = s.Cancel(t.Context(), agent, id)
				} else {
					_, err = s.Redeem(t.Context(), agent, id, fmt.Sprint(i), callOf(digest))
				}
				if err == nil {
					winners.Add(1)
				} else if !errors.Is(err, fault.ApprovalInvalid) && !errors.Is(err, fault.Conflict) {
					t.Error(err)
				}
			})
		}
		racers.Wait()
		equal(t, winners.Load(), 1)
	}
}

func testFinality(t *testing.T, r replica) {
	ctx, denied, cancelled := t.Context(), r.ask("denied"), r.approved("cancelled")
	r.refuses(fault.Invalid, "one line")(r.Decide(ctx, decider, denied, Denied, "\x1b[2J"))
	first := r.must(r.Decide(ctx, decider, denied, Denied, "not that host"))
	equal(t, r.must(r.Decide(ctx, decider, denied, Denied, "again")), first)
	r.refuses(fault.Conflict, "is denied")(r.Decide(ctx, decider, denied, Approved, ""))
	r.refuses(fault.Conflict, "is denied")(r.Cancel(ctx, agent, denied))
	r.refuses(fault.ApprovalDenied, `"not that host"`)(r.Redeem(ctx, agent, denied, "use", callOf("denied")))

	r.refuses(fault.Conflict, "cancel it")(r.Decide(ctx, decider, cancelled, Denied, ""))
	equal(t, r.must(r.Cancel(ctx, decider, cancelled)), r.must(r.Cancel(ctx, agent, cancelled)))
	r.refuses(fault.Conflict, "is cancelled")(r.Decide(ctx, decider, cancelled, Approved, ""))
	r.refuses(fault.ApprovalInvalid, "is cancelled")(r.Redeem(ctx, agent, cancelled, "use", callOf("cancelled")))
	equal(t, r.trail("", whoAndWhere)[2:], []string{"approval.approved boss box", "approval.denied boss box", "approval.cancelled boss box"})
}

func testViews(t *testing.T, r replica) {
	ctx, id := t.Context(), r.ask("a")
	actingFor := func(user string) auth.Principal {
		return auth.Principal{Tenant: "acme", Owner: user, Delegate: "backend", Scopes: auth.Scopes()}
	}
	for _, stranger := range []auth.Principal{
		{Tenant: "acme", Owner: "other", Scopes: auth.DefaultScopes()}, {Tenant: "rival", Owner: "agent", Scopes: auth.Scopes()}, actingFor("other"),
	} {
		equal(t, r.listed(stranger, ""), nil)
		r.refuses(fault.NotFound, id)(r.Get(ctx, stranger, id))
		r.refuses(fault.NotFound, id)(r.Cancel(ctx, stranger, id))
		r.refuses(fault.NotFound, id)(r.Redeem(ctx, stranger, id, "use", callOf("a")))
		if _, err := r.Decide(ctx, stranger, id, Approved, ""); err == nil {
			t.Errorf("%+v has decided", stranger)
		}
	}
	r.refuses(fault.Forbidden, "approval.decide")(r.Decide(ctx, agent, id, Approved, ""))
	r.refuses(fault.Forbidden, "sandbox.execute")(r.Get(ctx, auth.Principal{Tenant: "acme", Owner: "agent", Scopes: []auth.Scope{auth.SandboxRead}}, id))
	equal(t, r.listed(agent, Pending), []string{id})
	equal(t, r.listed(decider, Pending), []string{id})
	equal(t, r.must(r.Decide(ctx, actingFor("agent"), id, Approved, "")).DecidedBy, "agent")
	equal(t, r.trail("approval.approved", whoAndWhere), []string{"approval.approved backend box"})
}

func testExpiry(t *testing.T, r replica) {
	ctx := t.Context()
	r = newReplica(t, r.db, 3*time.Second)
	unused, used := r.approved("unused"), r.approved("used")
	r.must(r.Redeem(ctx, agent, used, "use", callOf("used")))
	undecided := r.ask("undecided")
	equal(t, r.must(r.Await(ctx, agent, undecided, time.Minute)).State, Expired)
	for _, wantEvents := range []int{0, 2, 2} {
		equal(t, len(r.trail("approval.expired", whoAndWhere)), wantEvents)
		equal(t, [][]string{r.listed(agent, Expired), r.listed(agent, Approved), r.listed(agent, Pending)}, [][]string{{unused, undecided}, {used}, nil})
		r.refuses(fault.Conflict, "is expired")(r.Decide(ctx, decider, undecided, Approved, ""))
		r.refuses(fault.Conflict, "is expired")(r.Cancel(ctx, agent, undecided))
		r.refuses(fault.ApprovalInvalid, "is expired")(r.Redeem(ctx, agent, unused, "use", callOf("unused")))
		succeed(t, r.Tend(ctx))
	}
}

func testLimits(t *testing.T, r replica) {
	ctx := t.Context()
	for arguments, code := range map[string]fault.Code{
		`[]`: fault.ToolInvalid, `{"a":1,"a":2}`: fault.ToolInvalid, "{\"a\":\"\xff\"}": fault.ToolInvalid,
		`{"a":"` + strings.Repeat("x", int(maxArguments)) + `"}`: fault.TooLarge,
	} {
		r.refuses(code, "arguments")(r.Request(ctx, agent, "id", Call{Arguments: []byte(arguments)}))
	}
	var last string
	for i := range maxPending {
		last = r.ask(fmt.Sprint(i))
	}
	r.refuses(fault.QuotaExceeded, "100")(r.Request(ctx, agent, "id", callOf("more")))
	r.ask("0")
	r.must(r.Request(ctx, auth.Operator("acme"), "id", callOf("more")))
	r.must(r.Cancel(ctx, agent, last))
	r.ask("more")
}

func testAwait(t *testing.T, r replica) {
	ctx, id, other := t.Context(), r.ask("a"), newReplica(t, r.db, time.Hour)
	equal(t, r.must(r.Await(ctx, agent, id, 10*time.Millisecond)).State, Pending)
	// Were either to miss its cue, the test would time out.
	time.AfterFunc(100*time.Millisecond, other.StopWaiting)
	equal(t, r.must(other.Await(ctx, agent, id, time.Hour)).State, Pending)
	time.AfterFunc(100*time.Millisecond, func() { _, _ = other.Decide(ctx, decider, id, Denied, "") })
	equal(t, r.must(r.Await(ctx, agent, id, time.Hour)).State, Denied)
}

func testRetention(t *testing.T, r replica) {
	ctx, open := t.Context(), r.approved("open")
	var closed []string
	for i := range 4 {
		closed = append(closed, r.must(r.Cancel(ctx, agent, r.ask(fmt.Sprint(i)))).ID)
	}
	succeed(t, r.Tend(ctx))
	succeed(t, r.db.TrimApprovals(ctx, "acme", "agent", 4))
	equal(t, r.listed(agent, Cancelled), closed)
	succeed(t, r.db.TrimApprovals(ctx, "acme", "agent", 2))
	equal(t, r.listed(agent, Cancelled), closed[2:])

	forgetful := newReplica(t, r.db, time.Hour)
	forgetful.config.Retention = 0
	succeed(t, forgetful.Tend(ctx))
	equal(t, r.listed(agent, ""), []string{open})
}
