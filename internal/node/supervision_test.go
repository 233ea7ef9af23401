package node

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/sandbox/spool"
)

// stall holds up a method of the driver until resume is called. Receiving from
// entered waits for it to be called.
func (f *fixture) stall(method string) (entered <-chan struct{}, resume func()) {
	called, announce := context.WithCancel(context.Background())
	resumed, resume := context.WithCancel(f.Context())
	f.hook(method, func(context.Context) error { announce(); <-resumed.Done(); return nil })
	return called.Done(), resume
}

func inBackground(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	return result
}

func (f *fixture) tryProvision(spec sandbox.Spec) error {
	_, err := f.node.Provision(f.Context(), spec)
	return err
}

func (f *fixture) wantSandboxes(want ...string) {
	f.Helper()
	if got, err := f.node.Sandboxes(f.Context()); err != nil || !slices.Equal(got, want) {
		f.Errorf("the sandboxes are %q (%v), want %q", got, err, want)
	}
}

func TestStartingIsListedAndBusyAndEndingIsNeither(t *testing.T) {
	f, spec := newFixture(t), newSpec()
	booting, boot := f.stall("Boot")
	started := inBackground(func() error { return f.tryProvision(spec) })
	<-booting
	f.wantSandboxes(spec.EnvironmentID)
	if expiry, err := f.node.Expire(t.Context(), sandbox.Handle{EnvironmentID: spec.EnvironmentID, TenantID: spec.TenantID}, time.Nanosecond); err != nil || expiry != (sandbox.Expiry{}) {
		t.Errorf("got %+v and %v", expiry, err)
	}
	boot()
	f.must(<-started)

	removing, remove := f.stall("Remove")
	reaped := inBackground(func() error { return f.node.Reap(t.Context(), spec.EnvironmentID) })
	<-removing
	f.wantSandboxes()
	_, err := f.node.Expire(t.Context(), sandbox.Handle{EnvironmentID: spec.EnvironmentID, TenantID: spec.TenantID}, 0)
	f.wantError(err, sandbox.ErrGone)
	remove()
	f.must(<-reaped)
}

func TestReap(t *testing.T) {
	b := newBox(t)
	running := b.start(t.Context(), newCommand("sleep"))
	for _, id := range []string{b.handle.EnvironmentID, b.handle.EnvironmentID, "unknown"} {
		b.must(b.node.Reap(t.Context(), id))
	}
	b.wantKilled(<-running, sandbox.KilledCancelled)
	b.wantEnded()
}

func TestThirdFailedRemovalAlerts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.fail("Boot", errHost)
		f.fail("Remove", errHost)
		f.wantError(f.tryProvision(newSpec()), sandbox.ErrUnavailable)
		for failures, want := range []int{0, 0, 1} {
			if got := f.log.count("alert=RemovalFailed"); got != want {
				t.Errorf("%d alerts after %d failures", got, failures+1)
			}
			time.Sleep(driver.RemovalRetryInterval)
			synctest.Wait()
		}
	})
}

func TestNothingBeginsOnceExpiryHasDecided(t *testing.T) {
	life, end := context.WithCancelCause(t.Context())
	a := &activity{life: life}
	var began <-chan error
	a.endIfIdle(time.Nanosecond, func() {
		began = inBackground(func() error { _, err := a.begin(); return err })
		time.Sleep(10 * time.Millisecond)
		end(&ending{gone: sandbox.ErrGone})
	})
	if err := <-began; !errors.Is(err, sandbox.ErrGone) {
		t.Errorf("got %v", err)
	}
}

func TestWaitingCommandOfACrashedSandboxIsGone(t *testing.T) {
	b := newBox(t)
	running := b.start(t.Context(), newCommand("sleep"))
	waiting := b.enqueue(t.Context(), newCommand("true"))
	b.machine.crash()
	b.wantError((<-running).err, sandbox.ErrGone)
	b.wantError((<-waiting).err, sandbox.ErrGone)
}

func TestOnlyAnAllowedAddressIsAudited(t *testing.T) {
	audit := spool.New()
	g := &grant{audit: audit.NewShare("sandbox"), commandID: "command"}
	for _, outcome := range []egress.Outcome{egress.Allowed, egress.Refused, egress.Failed} {
		g.note(egress.Decision{Host: "example.com", Outcome: outcome, Address: netip.MustParseAddr("192.0.2.1")})
	}
	var addresses []string
	for _, event := range audit.Read(sandbox.AuditCursor{}).Events {
		addresses = append(addresses, event.Egress.Address)
	}
	if want := []string{"192.0.2.1", "", ""}; !slices.Equal(addresses, want) {
		t.Errorf("the addresses are %q, want %q", addresses, want)
	}
}
