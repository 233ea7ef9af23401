//go:build linux

package sandboxes

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/audit"
	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/catalog"
	"github.com/glovebox-sh/glovebox/internal/control/environment"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/fleet"
	"github.com/glovebox-sh/glovebox/internal/control/idempotency"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/sandbox/fake"
	"github.com/glovebox-sh/glovebox/test/rig/stores"
)

var (
	ann      = auth.Principal{Tenant: "acme", Owner: "ann", Scopes: auth.DefaultScopes()}
	errFull  = sandbox.ErrUnavailable.Errorf("the node is full")
	codeGone = fault.Code(sandbox.ErrGone)
)

// suite runs each case on both databases, with two fake nodes.
func suite(t *testing.T, cases map[string]func(*fixture)) {
	stores.Each(t, func(t *testing.T, open stores.Open) {
		for name, test := range cases {
			t.Run(name, func(t *testing.T) { test(newFixture(t, open(t))) })
		}
	})
}

type fixture struct {
	testing.TB
	*Service
	ctx   context.Context
	nodes map[string]*flakyNode
}

type hostImage struct{}

func (hostImage) Resolve(context.Context, store.Queries, string, string) (sandbox.Digest, error) {
	return sandbox.HostImage, nil
}

func (hostImage) Install(ctx context.Context, node sandbox.Images, digest sandbox.Digest) (sandbox.Image, error) {
	return node.Image(ctx, digest)
}

func newFixture(t *testing.T, db *store.Store) *fixture {
	f := &fixture{TB: t, ctx: t.Context(), nodes: map[string]*flakyNode{}}
	settings, log := config.Default(), slog.New(slog.NewTextHandler(t.Output(), nil))
	settings.Mechanism = sandbox.Fake
	settings.Allow(egress.Destination{Host: "api.example.com", Ports: []int{443}})
	configurations, err := catalog.Open(f.ctx, db, settings, hostImage{})
	f.must(err)
	var nodes fleet.Fleet
	for _, id := range []string{"a", "b"} {
		node := &fleet.Node{ID: id, Pools: []string{config.DefaultPool}}
		f.nodes[id] = &flakyNode{Node: fake.NewNode(), volumes: map[string]bool{}}
		node.Connect(f.nodes[id])
		nodes = append(nodes, node)
	}
	trail := audit.NewTrail(db, log)
	t.Cleanup(trail.Close)
	f.Service = New(Config{
		Store: db, Trail: trail, Nodes: nodes, Catalog: configurations, Images: hostImage{},
		Variables: environment.NewBuilder(), Quota: settings.Quota, Log: log,
	})
	t.Cleanup(f.Detach)
	return f
}

// flakyNode is a fake node on an unreliable network.
type flakyNode struct {
	*fake.Node
	// provision, if set, stands in for each provision, which it may or may not let through.
	provision func(through func() error) error
	// deaf makes every call that ends something fail.
	deaf bool
	// cutAfter is the number of events after which the next attachment is lost.
	cutAfter int64

	mu      sync.Mutex
	volumes map[string]bool
}

func (n *flakyNode) Provision(ctx context.Context, spec sandbox.Spec) (handle sandbox.Handle, err error) {
	through := func() (err error) {
		n.mu.Lock()
		defer n.mu.Unlock()
		if handle, err = n.Node.Provision(ctx, spec); err == nil && spec.VolumeID != "" {
			n.volumes[spec.VolumeID] = true
		}
		return err
	}
	if n.provision != nil {
		err = n.provision(through)
	} else {
		err = through()
	}
	return handle, err
}

func (n *flakyNode) Destroy(ctx context.Context, handle sandbox.Handle) error {
	if n.deaf {
		return sandbox.ErrNoAnswer
	}
	return n.Node.Destroy(ctx, handle)
}

func (n *flakyNode) Expire(ctx context.Context, handle sandbox.Handle, ifIdleFor time.Duration) (sandbox.Expiry, error) {
	if n.deaf {
		return sandbox.Expiry{}, sandbox.ErrNoAnswer
	}
	return n.Node.Expire(ctx, handle, ifIdleFor)
}

func (n *flakyNode) DeleteVolume(ctx context.Context, id string) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.deaf {
		return sandbox.ErrNoAnswer
	}
	err := n.Node.DeleteVolume(ctx, id)
	if err == nil {
		delete(n.volumes, id)
	}
	return err
}

func (n *flakyNode) Start(ctx context.Context, handle sandbox.Handle, command sandbox.Command) (sandbox.Attachment, error) {
	attachment, err := n.Node.Start(ctx, handle, command)
	if wait, last := attachment.Wait, n.cutAfter; last > 0 {
		attachment.Wait = func(sink sandbox.Sink) (sandbox.Result, error) {
			_, _ = wait(func(event sandbox.Event) {
				if event.Number <= last {
					sink(event)
				}
			})
			return sandbox.Result{}, sandbox.ErrNoAnswer
		}
	}
	return attachment, err
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) fails(err, want error) {
	f.Helper()
	if !errors.Is(err, want) {
		f.Fatalf("got %v, want %v", err, want)
	}
}

func (f *fixture) onEachNode(change func(*flakyNode)) {
	for _, node := range f.nodes {
		change(node)
	}
}

func (f *fixture) try(request Request) (Sandbox, error) {
	box, _, err := f.Create(f.ctx, ann, idempotency.Once(), request)
	return box, err
}

func (f *fixture) new(request Request) Sandbox {
	f.Helper()
	box, err := f.try(request)
	f.must(err)
	return box
}

// repeatable returns an attempt at the test's one repeatable request.
func (f *fixture) repeatable() *idempotency.Operation {
	f.Helper()
	operation, err := idempotency.Begin(f.ctx, f.db, ann, "key", "")
	f.must(err)
	return operation
}

func (f *fixture) run(address Address, argv ...string) Result {
	f.Helper()
	execution, err := f.Run(f.ctx, ann, idempotency.Once(), address, Command{Argv: argv})
	f.must(err)
	defer execution.Close()
	result, err := execution.Wait(nil)
	f.must(err)
	return result
}

func (f *fixture) record(id string) Record {
	f.Helper()
	record, err := f.db.Sandbox(f.ctx, id)
	f.must(err)
	return record
}

// rewrite changes a record behind the service's back, as time would.
func (f *fixture) rewrite(id string, edit func(*Record)) {
	f.Helper()
	record := f.record(id)
	edit(&record)
	f.must(f.db.Update(f.ctx, "test", func(q store.Queries) error { return q.SaveSandbox(f.ctx, record) }))
}

func (f *fixture) ended(id, reason string) {
	f.Helper()
	if got := f.record(id).EndReason; got != reason {
		f.Errorf("the end reason is %q, want %q", got, reason)
	}
}

// holds checks how many sandboxes and volumes there are on all nodes together.
func (f *fixture) holds(sandboxes, volumes int) {
	f.Helper()
	for id := range f.nodes {
		_ = f.Erase(f.ctx, id) // The count shows a failure.
	}
	var ids []string
	var kept int
	for _, node := range f.nodes {
		own, err := node.Sandboxes(f.ctx)
		f.must(err)
		ids, kept = append(ids, own...), kept+len(node.volumes)
	}
	if len(ids) != sandboxes || kept != volumes {
		f.Errorf("the nodes hold %d sandboxes and %d volumes, want %d and %d", len(ids), kept, sandboxes, volumes)
	}
}

// reap does what each node's reaper and each of control's chores would.
func (f *fixture) reap() {
	f.Helper()
	for id, node := range f.nodes {
		ids, err := node.Sandboxes(f.ctx)
		f.must(err)
		condemned, err := f.Judge(id).Judge(f.ctx, ids)
		for _, id := range condemned {
			f.must(node.Reap(f.ctx, id))
		}
		f.must(errors.Join(err, f.Tend(f.ctx, id), f.Erase(f.ctx, id)))
	}
}

// trail returns the types of a sandbox's events, apart from those of its start.
func (f *fixture) trail(id string) string {
	f.Helper()
	events, err := f.Events(f.ctx, ann, Address{SandboxID: id}, EventQuery{Limit: 100})
	f.must(err)
	var types []string
	for _, event := range events {
		types = append(types, event.Type)
	}
	return strings.Join(slices.Delete(types, 0, 2), " ")
}

// Run starts a command that needs no approval.
func (f *fixture) Run(ctx context.Context, caller auth.Principal, operation *idempotency.Operation, address Address, command Command) (*Execution, error) {
	prepared, err := f.Prepare(ctx, caller, operation, address, command)
	if err != nil {
		return nil, err
	}
	return prepared.Start(ctx, Approved{})
}
