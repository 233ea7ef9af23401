package node

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

func roomForOne(c *Config) { c.Capacity.Sandboxes = 1 }

func TestFailedStartFreesItsIDAndItsRoom(t *testing.T) {
	for name, test := range map[string]struct {
		method string
		err    error
		want   sandbox.Code
	}{
		"unknown image": {"Create", sandbox.ErrNotFound.Errorf("no such image"), sandbox.ErrRejected},
		"create":        {"Create", errHost, sandbox.ErrUnavailable},
		"boot":          {"Boot", errors.New(hostPath), sandbox.ErrUnavailable},
		"dead guest":    {"guest", errHost, sandbox.ErrUnavailable},
		"no CPU quota":  {"Throttle", errHost, sandbox.ErrUnavailable},
	} {
		t.Run(name, func(t *testing.T) {
			f, spec := newFixture(t, roomForOne), newSpec()
			f.fail(test.method, test.err)
			_, err := f.node.Provision(t.Context(), spec)
			f.wantError(err, test.want)
			f.fail(test.method, nil)
			f.provision(spec).wantUsable(false)
		})
	}
}

func TestStartBudget(t *testing.T) {
	wantOverBudget := func(t *testing.T, method string, hook func(context.Context) error) {
		f, spec := newFixture(t), newSpec()
		spec.Limits.StartBudgetSeconds = 1
		f.hook(method, hook)
		_, err := f.node.Provision(t.Context(), spec)
		f.wantError(err, sandbox.ErrUnavailable)
		if !strings.Contains(err.Error(), "start_budget_seconds") {
			t.Errorf("%q doesn't name the budget", err)
		}
	}
	for _, method := range []string{"Create", "Boot"} {
		t.Run(method, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { wantOverBudget(t, method, hang) }) })
	}
	t.Run("silent guest", func(t *testing.T) {
		t.Parallel()
		wantOverBudget(t, "guest", func(context.Context) error { <-t.Context().Done(); return errHost })
	})
}

func TestProvisionOutlivesItsCaller(t *testing.T) {
	f, spec := newFixture(t), newSpec()
	ctx, leave := context.WithCancel(t.Context())
	left := make(chan struct{})
	f.hook("Boot", func(booting context.Context) error { leave(); <-left; return booting.Err() })
	if _, err := f.node.Provision(ctx, spec); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
	close(left)
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			if _, err := f.node.Provision(t.Context(), spec); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	if got := len(f.created()); got != 1 {
		t.Errorf("%d machines were made", got)
	}
}

func TestProvisionChecks(t *testing.T) {
	f := newFixture(t, func(c *Config) { c.Production, c.Ceilings.PIDsMax = `deployment_mode is "production"`, 32 })
	for _, spoil := range []func(*sandbox.Spec){
		func(s *sandbox.Spec) { s.ImageDigest = sandbox.HostImage },
		func(s *sandbox.Spec) { s.Limits.PIDsMax = 33 },
	} {
		spec := newSpec()
		spoil(&spec)
		_, err := f.node.Provision(t.Context(), spec)
		f.wantError(err, sandbox.ErrRejected)
	}
	if len(f.created()) != 0 {
		t.Error("a machine was made for a spec that was refused")
	}
	f.provision(newSpec())
}

type gappedDriver struct{ driver.Driver }

func (gappedDriver) Describe() sandbox.Description {
	return sandbox.Description{Mechanism: sandbox.GVisor, Gaps: []sandbox.Gap{{Limit: "memory_bytes"}}}
}

func TestProductionRefusesAGap(t *testing.T) {
	f := newFixture(t, func(c *Config) {
		c.Production, c.Drivers[0] = `deployment_mode is "production"`, gappedDriver{c.Drivers[0]}
	})
	_, err := f.node.Provision(t.Context(), newSpec())
	f.wantError(err, sandbox.ErrRejected)
}

func TestExpiry(t *testing.T) {
	t.Parallel()
	f, spec := newFixture(t), newSpec()
	spec.Limits.LifetimeSeconds = 2
	busy := f.provision(spec)
	running := busy.start(t.Context(), newCommand("sleep"))
	spec.EnvironmentID = "idle"
	idle := f.provision(spec)

	f.wantKilled(<-running, sandbox.KilledExpired)
	busy.wantEnded()
	idle.wantEnded()
	_, err := f.node.Provision(t.Context(), spec)
	f.wantError(err, sandbox.ErrGone)
}

func TestShutdown(t *testing.T) {
	b := newBox(t)
	running := b.start(t.Context(), newCommand("sleep"))
	waiting := b.enqueue(t.Context(), newCommand("true"))
	booting, starting := make(chan struct{}), make(chan error)
	b.hook("Boot", func(ctx context.Context) error { close(booting); return hang(ctx) })
	go func() {
		_, err := b.node.Provision(t.Context(), newSpec())
		starting <- err
	}()
	<-booting

	b.must(b.node.Shutdown(t.Context()))
	if !b.machine.now().removed {
		t.Error("Shutdown returned before the machine was removed")
	}
	got := <-running
	b.wantKilled(got, sandbox.KilledShutdown)
	if string(got.Stdout) != "asleep" {
		t.Errorf("stdout is %q", got.Stdout)
	}
	b.wantKilled(<-waiting, sandbox.KilledShutdown)
	// Another node may yet start these two.
	b.wantError(<-starting, sandbox.ErrUnavailable)
	_, err := b.node.Provision(t.Context(), newSpec())
	b.wantError(err, sandbox.ErrUnavailable)
}

func TestDestroyEndsAFileOperation(t *testing.T) {
	b := newBox(t)
	use := b.node.Workspace(b.handle).(sandbox.GuardWorkspace)
	b.wantError(use(t.Context(), func(ctx context.Context, _ sandbox.Workspace) error {
		b.must(b.destroy())
		return hang(ctx)
	}), sandbox.ErrGone)
}

func TestFailedRemovalHoldsItsRoomUntilRetried(t *testing.T) {
	b := newFixture(t, roomForOne).provision(newSpec())
	b.fail("Remove", errHost)
	b.wantError(b.destroyAndRemove(), sandbox.ErrUnavailable)
	b.wantError(b.destroy(), sandbox.ErrUnavailable)
	b.wantError(b.run("true").err, sandbox.ErrGone)
	_, err := b.node.Provision(t.Context(), newSpec())
	b.wantError(err, sandbox.ErrUnavailable)

	b.fail("Remove", nil)
	b.must(b.destroy())
	b.provision(newSpec())
}

func TestRemovalIsRetriedWithoutACaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.fail("Boot", errHost)
		f.fail("Remove", errHost)
		_, err := f.node.Provision(t.Context(), newSpec())
		f.wantError(err, sandbox.ErrUnavailable)
		time.Sleep(driver.RemovalRetryInterval * 5 / 2)
		f.fail("Remove", nil)
		time.Sleep(driver.RemovalRetryInterval)
		if !f.created()[0].now().removed {
			t.Error("the machine was never removed")
		}
	})
}

func TestEscapeSuspected(t *testing.T) {
	survivor := errors.Join(errHost, driver.ErrSurvivor)
	for name, provoke := range map[string]func(box) error{
		"a survivor of destroy": func(b box) error {
			b.fail("Remove", survivor)
			err := b.destroyAndRemove()
			b.fail("Remove", nil)
			b.must(b.destroy())
			return err
		},
		"a survivor of a halt": func(b box) error {
			b.fail("Halt", survivor)
			return b.runAs(func(p *mockProcess) { p.machine.breach(driver.Breaches{OOMKills: 1}); p.machine.crash() }).err
		},
		"a survivor of a failed reboot": func(b box) error {
			b.machine.breach(driver.Breaches{OOMKills: 1})
			b.hook("guest", func(context.Context) error { b.fail("Halt", survivor); return errHost })
			return b.run("true").err
		},
		"a volume changed before a command": func(b box) error {
			b.fail("Verify", errHost)
			return b.runAs(func(*mockProcess) { b.Error("the command was started") }).err
		},
		"a volume changed during a command": func(b box) error {
			return b.runAs(func(p *mockProcess) { p.accept(); b.fail("Verify", errHost); p.exit(0) }).err
		},
		"a volume changed before a read": func(b box) error {
			b.fail("Verify", errHost)
			_, err := b.node.Workspace(b.handle).Read(b.Context(), "a", io.Discard, 1)
			return err
		},
		"another tenant's handle": func(b box) error {
			b.handle.TenantID = "other"
			return b.run("true").err
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBox(t)
			b.wantAlert(provoke(b))
			b.wantEnded()
		})
	}
}

func TestDestroyRacesWithEverything(t *testing.T) {
	f := newFixture(t, roomForOne)
	for range 30 {
		b := f.provision(newSpec())
		var callers sync.WaitGroup
		for _, call := range []func() error{
			func() error { return b.run("true").err },
			func() error { return b.run("sleep").err },
			func() error { return b.node.Workspace(b.handle).Mkdir(t.Context(), "a") },
			b.destroy,
			b.destroy,
		} {
			callers.Go(func() {
				if err := call(); err != nil && !errors.Is(err, sandbox.ErrGone) {
					t.Error(err)
				}
			})
		}
		callers.Wait()
	}
	f.must(f.node.Shutdown(t.Context()))
	if f.node.results.bytes != 0 || f.log.count("alert=") != 0 {
		t.Errorf("%d bytes of results outlive their sandboxes, with %d alerts", f.node.results.bytes, f.log.count("alert="))
	}
}

func TestAHandleIsGoodForOneLife(t *testing.T) {
	before, after, spec := newFixture(t), newFixture(t), newSpec()
	old, err := before.node.Provision(t.Context(), spec)
	if err != nil {
		t.Fatal(err)
	}
	after.provision(spec)
	_, err = after.node.Start(t.Context(), old, newCommand("true"))
	after.wantError(err, sandbox.ErrGone)
}
