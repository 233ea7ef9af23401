package sandboxtest

import (
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/sandbox/fake"
)

func (t environmentTest) provisionIsIdempotent() {
	var spec sandbox.Spec
	handle := t.provision(func(s *sandbox.Spec) { spec = *s })
	if want := spec.Handle(handle.CreatedAt); handle.EnvironmentID != want.EnvironmentID || handle.TenantID != want.TenantID ||
		handle.RunID != want.RunID || handle.LeaseEpoch != want.LeaseEpoch || !handle.ExpiresAt.Equal(want.ExpiresAt) {
		t.Errorf("the handle is %+v, want %+v", handle, want)
	}
	t.must(t.fixture.Node.Workspace(handle).Mkdir(t.Context(), "kept"))

	again, err := t.fixture.Node.Provision(t.Context(), spec)
	t.must(err)
	if !again.CreatedAt.Equal(handle.CreatedAt) || !again.ExpiresAt.Equal(handle.ExpiresAt) {
		t.Errorf("the second handle is %+v, and the first %+v", again, handle)
	}
	_, err = t.fixture.Node.Workspace(again).Stat(t.Context(), "kept")
	t.must(err)

	spec.TenantID = "another-tenant"
	_, err = t.fixture.Node.Provision(t.Context(), spec)
	t.wantError("the same id with another spec", err, sandbox.ErrRejected)
}

func (t environmentTest) badSpecsAreRejected() {
	for name, spoil := range map[string]func(*sandbox.Spec){
		"a tag":                func(s *sandbox.Spec) { s.ImageDigest = "python:3" },
		"an unknown digest":    func(s *sandbox.Spec) { s.ImageDigest = sandbox.Digest("sha256:" + strings.Repeat("0", 64)) },
		"a zero limit":         func(s *sandbox.Spec) { s.Limits.MemoryBytes = 0 },
		"a limit over the top": func(s *sandbox.Spec) { s.Limits.PIDsMax = 4097 },
		"a path as the id":     func(s *sandbox.Spec) { s.EnvironmentID = "../x" },
		"a path as the volume": func(s *sandbox.Spec) { s.VolumeID = "../x" },
		"a bad destination": func(s *sandbox.Spec) {
			s.Egress.Destinations = []egress.Destination{{Host: "*.com", Ports: []int{443}}}
		},
		"no tenant":             func(s *sandbox.Spec) { s.TenantID = "" },
		"an empty filter":       func(s *sandbox.Spec) { s.Filter = sandbox.SyscallFilter{} },
		"a NUL in a variable":   func(s *sandbox.Spec) { s.Environment = map[string]string{"A": "\x00"} },
		"an unknown quota rule": func(s *sandbox.Spec) { s.OnQuota = "ignore" },
		"/tmp as big as memory": func(s *sandbox.Spec) { s.Limits.TemporaryBytes = s.Limits.MemoryBytes },
	} {
		spec := t.fixture.Spec()
		spoil(&spec)
		_, err := t.fixture.Node.Provision(t.Context(), spec)
		t.wantError(name, err, sandbox.ErrRejected)
	}
}

func (t environmentTest) destroyTwice() {
	handle := t.provision()
	t.must(t.fixture.Node.Destroy(t.Context(), handle))
	t.must(t.fixture.Node.Destroy(t.Context(), handle))
	t.must(t.fixture.Node.Destroy(t.Context(), t.fixture.Spec().Handle(time.Now())))
}

func (t environmentTest) executeAfterDestroy() {
	var spec sandbox.Spec
	handle := t.provision(func(s *sandbox.Spec) { spec = *s })
	t.wantUsable(handle)
	t.must(t.fixture.Node.Destroy(t.Context(), handle))
	t.wantGone(handle)
	_, err := t.fixture.Node.Provision(t.Context(), spec)
	t.wantError("a late retry of the provision", err, sandbox.ErrGone)
}

func (t environmentTest) wantGone(handle sandbox.Handle) {
	t.Helper()
	_, err := t.fixture.Node.Execute(t.Context(), handle, t.shell("true", fake.Script{}), nil)
	t.wantError("execute", err, sandbox.ErrGone)
	_, err = t.fixture.Node.Workspace(handle).List(t.Context(), ".", sandbox.ListOptions{})
	t.wantError("list", err, sandbox.ErrGone)
	_, err = t.fixture.Node.Attach(t.Context(), handle, "id")
	t.wantError("attach", err, sandbox.ErrGone)
	t.wantError("cancel", t.fixture.Node.Cancel(t.Context(), handle, "id"), sandbox.ErrGone)
	_, err = t.fixture.Node.Expire(t.Context(), handle, 0)
	t.wantError("expire", err, sandbox.ErrGone)
}

func (t environmentTest) destroyDuringCommand() {
	handle := t.provision()
	wait := t.start(t.Context(), handle, t.hang())
	t.must(t.fixture.Node.Destroy(t.Context(), handle))
	result, err := wait()
	t.must(err)
	t.wantKill(result, sandbox.KilledCancelled, "begun")
	t.must(t.fixture.Node.Destroy(t.Context(), handle))
}

func (t environmentTest) wrongTenant() {
	for name, call := range map[string]func(sandbox.Handle) error{
		"execute": func(handle sandbox.Handle) error {
			_, err := t.fixture.Node.Execute(t.Context(), handle, t.shell("true", fake.Script{}), nil)
			return err
		},
		"attach": func(handle sandbox.Handle) error {
			_, err := t.fixture.Node.Attach(t.Context(), handle, "id")
			return err
		},
		"expire": func(handle sandbox.Handle) error {
			_, err := t.fixture.Node.Expire(t.Context(), handle, time.Hour)
			return err
		},
		"cancel":  func(handle sandbox.Handle) error { return t.fixture.Node.Cancel(t.Context(), handle, "id") },
		"mkdir":   func(handle sandbox.Handle) error { return t.fixture.Node.Workspace(handle).Mkdir(t.Context(), "d") },
		"destroy": func(handle sandbox.Handle) error { return t.fixture.Node.Destroy(t.Context(), handle) },
	} {
		handle := t.provision()
		forged := handle
		forged.TenantID = "another-tenant"
		t.wantError(name, call(forged), sandbox.ErrEscapeSuspected)
		t.wantGone(handle)
	}
}

func (t environmentTest) expiry() {
	// A lifetime includes the start, which on some drivers takes seconds.
	began := time.Now()
	t.provision()
	handle := t.provision(func(s *sandbox.Spec) { s.Limits.LifetimeSeconds = 5 + 2*int64(time.Since(began)/time.Second) })
	t.wantKill(t.execute(handle, t.hang()), sandbox.KilledExpired, "begun")
	if time.Now().Before(handle.ExpiresAt) {
		t.Errorf("the sandbox expired before %s", handle.ExpiresAt)
	}
	t.wantGone(handle)
}
