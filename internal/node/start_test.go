package node

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

func withPool(c *Config) { c.Pool = sandbox.Pool{Size: 3, IdleTimeout: sandbox.Duration(time.Hour)} }

// spares returns the machines that have booted, and wait for a sandbox.
func (f *fixture) spares() []*stubMachine {
	return slices.DeleteFunc(slices.Clone(f.created()), func(m *stubMachine) bool {
		state := m.now()
		return !m.order.Spare() || !state.throttled || state.assigned != "" || state.removed
	})
}

// awaitSpare has a sandbox come and go, and returns the spare that this asks for.
func (f *fixture) awaitSpare() *stubMachine {
	f.Helper()
	f.must(f.provision(newSpec()).destroyAndRemove())
	f.eventually("a spare has booted", func() bool { return len(f.spares()) > 0 })
	return f.spares()[0]
}

func TestASpareServesOneSandbox(t *testing.T) {
	f := newFixture(t, withPool)
	spare := f.awaitSpare()
	b := f.provision(newSpec())
	if b.machine != spare || spare.now().boots != 1 || !spare.now().hurried {
		t.Fatalf("the spare is %+v, and the sandbox's machine %+v", spare.now(), b.machine.now())
	}
	b.wantUsable(false)
	b.must(b.destroyAndRemove())
	f.eventually("the pool is refilled", func() bool { return len(f.spares()) > 0 })
	if next := f.provision(newSpec()); next.machine == spare || !spare.now().removed {
		t.Error("a machine has outlived its sandbox")
	}
}

func TestASpareGoesOnlyToItsOwnShape(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*sandbox.Spec)
		same   bool
	}{
		"tenant":      {func(s *sandbox.Spec) { s.TenantID = "other" }, true},
		"environment": {func(s *sandbox.Spec) { s.Environment = map[string]string{"A": "b"} }, true},
		"timeout":     {func(s *sandbox.Spec) { s.Limits.WallClockSeconds++ }, true},
		"image":       {func(s *sandbox.Spec) { s.ImageDigest = sandbox.HostImage }, false},
		"memory":      {func(s *sandbox.Spec) { s.Limits.MemoryBytes *= 2 }, false},
		"filter":      {func(s *sandbox.Spec) { s.Filter.Exceptions = map[string]sandbox.Verdict{"ptrace": sandbox.Allow} }, false},
		"node pool":   {func(s *sandbox.Spec) { s.Pod.NodePool = "other" }, false},
		"volume":      {func(s *sandbox.Spec) { s.VolumeID = "kept" }, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, spec := newFixture(t, withPool), newSpec()
			spare := f.awaitSpare()
			if test.change(&spec); (f.provision(spec).machine == spare) != test.same {
				t.Errorf("whether it got the spare is not %t", test.same)
			}
		})
	}
}

func TestASpareOfNoUseIsReplaced(t *testing.T) {
	for name, spoil := range map[string]func(*fixture, *stubMachine){
		"dead":     func(_ *fixture, m *stubMachine) { m.crash() },
		"stale":    func(f *fixture, _ *stubMachine) { f.fail("Assign", errHost) },
		"breached": func(_ *fixture, m *stubMachine) { m.breach(driver.Breaches{OOMKills: 1}) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, withPool, roomForOne)
			spare := f.awaitSpare()
			spoil(f, spare)
			if name == "dead" {
				f.eventually("it is removed", func() bool { return spare.now().removed })
			}
			b := f.provision(newSpec())
			if b.wantUsable(false); b.handle.PoolHit || !spare.now().removed {
				t.Errorf("the handle is %+v, and the spare %+v", b.handle, spare.now())
			}
		})
	}
}

func TestASandboxHurriesASpareThatIsBooting(t *testing.T) {
	f := newFixture(t, withPool)
	var boots atomic.Int64
	hurried := make(chan struct{})
	hurry := sync.OnceFunc(func() { close(hurried) })
	f.hook("Hurry", func(context.Context) error { hurry(); return nil })
	f.hook("Boot", func(context.Context) error {
		if boots.Add(1) == 2 {
			<-hurried
		}
		return nil
	})
	f.provision(newSpec())
	f.eventually("a spare is booting", func() bool { return boots.Load() == 2 })
	b := f.provision(newSpec())
	if b.wantUsable(false); b.machine != f.created()[1] || b.handle.PoolHit {
		t.Errorf("the sandbox has %+v, from the order %+v", b.handle, b.machine.order)
	}
}

func TestSparesCountAgainstCapacityAndGiveWay(t *testing.T) {
	f := newFixture(t, withPool, roomForOne)
	spare, other := f.awaitSpare(), newSpec()
	other.Limits.PIDsMax++
	f.provision(other).wantUsable(false)
	if !spare.now().removed {
		t.Error("the node holds two machines")
	}
	_, err := f.node.Provision(t.Context(), newSpec())
	f.wantError(err, sandbox.ErrUnavailable)
}

func TestASlowRemovalKeepsNoSpareFromGivingWay(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withPool, func(c *Config) { c.Capacity.Sandboxes = 2 })
	slow := f.provision(newSpec())
	f.eventually("a spare has booted", func() bool { return len(f.spares()) > 0 })
	stuck, over := make(chan struct{}), make(chan struct{})
	defer close(over)
	f.hook("Remove", func(context.Context) error { f.fail("Remove", nil); close(stuck); <-over; return nil })
	f.must(slow.destroy())
	<-stuck
	other := newSpec()
	other.Limits.PIDsMax++
	f.provision(other).wantUsable(false)
}

func TestThePoolGrowsToItsBound(t *testing.T) {
	f := newFixture(t, withPool)
	// With their boots held, all of these are misses.
	var arrived, callers sync.WaitGroup
	arrived.Add(5)
	f.hook("Create", func(context.Context) error { arrived.Done(); arrived.Wait(); f.fail("Create", nil); return nil })
	for range 5 {
		callers.Go(func() {
			if _, err := f.node.Provision(t.Context(), newSpec()); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	f.eventually("there are three spares", func() bool { return len(f.spares()) == 3 })
	f.must(f.node.Shutdown(t.Context()))
	if got := len(f.created()); got != 5+3 {
		t.Errorf("%d machines were made", got)
	}
}

func TestAnIdlePoolEmpties(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withPool, func(c *Config) { c.Pool.IdleTimeout = sandbox.Duration(time.Second) })
	f.awaitSpare()
	f.eventually("the pool holds nothing", func() bool {
		return !slices.ContainsFunc(f.created(), func(m *stubMachine) bool { return !m.now().removed })
	})
}

func TestDestroyLeavesTheRemovalWhichKeepsItsRoom(t *testing.T) {
	b := newFixture(t, roomForOne).provision(newSpec())
	running, allowed := b.start(t.Context(), newCommand("sleep")), make(chan struct{})
	b.hook("Remove", func(context.Context) error { <-allowed; return nil })
	b.must(b.destroy())
	b.wantKilled(<-running, sandbox.KilledCancelled)

	impatient, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, err := b.node.Provision(impatient, newSpec())
	b.wantError(err, sandbox.ErrUnavailable)
	time.AfterFunc(10*time.Millisecond, func() { close(allowed) })
	if b.provision(newSpec()); !b.machine.now().removed {
		t.Error("the node holds two machines")
	}
}
