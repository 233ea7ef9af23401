package sandboxtest

import (
	"context"
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/sandbox/fake"
)

func (t environmentTest) sandboxesAreListed() {
	kept, destroyed := t.provision(), t.provision()
	t.must(t.fixture.Node.Destroy(t.Context(), destroyed))
	ids, err := t.fixture.Node.Sandboxes(t.Context())
	t.must(err)
	if !slices.Contains(ids, kept.EnvironmentID) || slices.Contains(ids, destroyed.EnvironmentID) {
		t.Errorf("the sandboxes are %q, want %s and not %s", ids, kept.EnvironmentID, destroyed.EnvironmentID)
	}
}

func (t environmentTest) wantExpired(handle sandbox.Handle, ifIdleFor time.Duration) {
	t.Helper()
	if expiry, err := t.fixture.Node.Expire(t.Context(), handle, ifIdleFor); err != nil || !expiry.Ended {
		t.Fatalf("got %+v and %v, want the sandbox ended", expiry, err)
	}
}

func (t environmentTest) idleFor(handle sandbox.Handle) time.Duration {
	t.Helper()
	expiry, err := t.fixture.Node.Expire(t.Context(), handle, time.Hour)
	if err != nil || expiry.Ended {
		t.Fatalf("got %+v and %v, want the sandbox spared", expiry, err)
	}
	return expiry.IdleFor
}

func (t environmentTest) idleTime() {
	const pause = 50 * time.Millisecond
	handle, command := t.provision(), t.shell("true", fake.Script{})
	for name, use := range map[string]func(){
		"a command":        func() { t.execute(handle, command) },
		"a file operation": func() { t.must(t.fixture.Node.Workspace(handle).Mkdir(t.Context(), "d")) },
	} {
		time.Sleep(pause)
		if idle := t.idleFor(handle); idle < pause {
			t.Errorf("idle for %s after a pause of %s", idle, pause)
		}
		began := time.Now()
		use()
		if idle := t.idleFor(handle); idle > time.Since(began) {
			t.Errorf("idle for %s, which is from before %s", idle, name)
		}
	}
	// To read a result again is not to use the sandbox.
	time.Sleep(pause)
	t.execute(handle, command)
	t.wantExpired(handle, pause)
	t.wantGone(handle)
}

func (t environmentTest) busyIsNotIdle() {
	handle := t.provision()
	wantBusy := func(with string) {
		t.Helper()
		if expiry, err := t.fixture.Node.Expire(t.Context(), handle, time.Nanosecond); err != nil || expiry != (sandbox.Expiry{}) {
			t.Fatalf("with %s, got %+v and %v", with, expiry, err)
		}
	}
	id := t.abandon(handle, 0)
	wantBusy("a detached command")
	t.must(t.fixture.Node.Cancel(t.Context(), handle, id))
	t.wait(t.attach(handle, id))

	content, upload := io.Pipe()
	defer upload.Close()
	written := make(chan error, 1)
	go func() {
		_, err := t.fixture.Node.Workspace(handle).Write(t.Context(), "f", content, sandbox.WriteOptions{MaxBytes: 16 << 20})
		content.CloseWithError(err)
		written <- err
	}()
	// More than any buffer on the way holds, so the node has begun.
	_, err := upload.Write(make([]byte, 8<<20))
	t.must(err)
	wantBusy("an upload")
	t.must(upload.Close())
	t.must(<-written)
	time.Sleep(time.Millisecond)
	t.wantExpired(handle, time.Millisecond)
}

func (t environmentTest) expireRacesWithACommand() {
	for range 5 {
		handle, command := t.provision(), t.hang()
		var startErr error
		var starting sync.WaitGroup
		starting.Go(func() { _, startErr = t.fixture.Node.Start(t.Context(), handle, command) })
		expiry, err := t.fixture.Node.Expire(t.Context(), handle, time.Nanosecond)
		starting.Wait()
		t.must(err)
		if expiry.Ended && !errors.Is(startErr, sandbox.ErrGone) || !expiry.Ended && startErr != nil {
			t.Errorf("the expiry is %+v, and the command's error %v", expiry, startErr)
		}
		t.must(t.fixture.Node.Destroy(t.Context(), handle))
	}
}

// newVolume returns the id of a persistent volume, and the change to a spec that names it.
func (t environmentTest) newVolume() (id string, use func(*sandbox.Spec)) {
	id = t.fixture.Spec().EnvironmentID
	t.Cleanup(func() { t.must(t.fixture.Node.DeleteVolume(context.Background(), id)) })
	return id, func(s *sandbox.Spec) { s.VolumeID = id }
}

func (t environmentTest) volumeOutlivesItsSandbox() {
	id, onVolume := t.newVolume()
	var spec sandbox.Spec
	first := t.provision(onVolume, func(s *sandbox.Spec) { spec = *s })
	t.execute(first, t.shell("printf kept > f", fake.Script{Writes: map[string][]byte{"f": []byte("kept")}}))
	retried, err := t.fixture.Node.Provision(t.Context(), spec)
	t.must(err)
	t.wantExpired(first, 0)

	second := t.provision(onVolume)
	var content strings.Builder
	_, err = t.fixture.Node.Workspace(second).Read(t.Context(), "f", &content, 100)
	if err != nil || content.String() != "kept" {
		t.Errorf("the file holds %q (%v)", &content, err)
	}
	if changes := t.execute(second, t.shell("true", fake.Script{})).FilesChanged; len(changes) > 0 {
		t.Errorf("the next sandbox's first command is blamed for %+v", changes)
	}
	t.must(t.fixture.Node.Destroy(t.Context(), second))
	t.must(t.fixture.Node.DeleteVolume(t.Context(), id))
	t.must(t.fixture.Node.DeleteVolume(t.Context(), id))

	third := t.provision(onVolume)
	_, err = t.fixture.Node.Workspace(third).Stat(t.Context(), "f")
	t.wantError("a file of the deleted volume", err, sandbox.ErrNotFound)
	reused := []bool{first.VolumeReused, retried.VolumeReused, second.VolumeReused, third.VolumeReused}
	if want := []bool{false, false, true, false}; !slices.Equal(reused, want) {
		t.Errorf("VolumeReused is %v, want %v", reused, want)
	}
}

func (t environmentTest) volumeHasOneHolder() {
	id, onVolume := t.newVolume()
	holder, rival := t.provision(onVolume), t.fixture.Spec()
	onVolume(&rival)
	_, err := t.fixture.Node.Provision(t.Context(), rival)
	t.wantError("a second sandbox", err, sandbox.ErrConflict)
	t.wantError("deleting it", t.fixture.Node.DeleteVolume(t.Context(), id), sandbox.ErrConflict)
	t.wantUsable(holder)
	for _, bad := range []string{"", "..", "a/b"} {
		t.wantError("deleting "+bad, t.fixture.Node.DeleteVolume(t.Context(), bad), sandbox.ErrRejected)
	}

	// The refusal left nothing behind, not even the id.
	t.must(t.fixture.Node.Destroy(t.Context(), holder))
	t.provision(func(s *sandbox.Spec) { *s = rival })
}

func (t environmentTest) egressIsAudited() {
	handle := t.provision(func(s *sandbox.Spec) {
		s.Egress = egress.Policy{Mode: egress.Allowlist, Destinations: []egress.Destination{{Host: ListedHost, Ports: []int{443}}}}
	})
	// The proxy refuses both before it looks a name up.
	want := []sandbox.EgressDecision{
		{Host: "unlisted.example.com", Port: 443, Outcome: egress.Refused, Reason: egress.HostNotAllowed},
		{Host: ListedHost, Port: 444, Outcome: egress.Refused, Reason: egress.PortNotAllowed},
	}
	const fetch = `python3 -c 'import sys, urllib.request; urllib.request.urlopen(sys.argv[1])' `
	command := t.shell(fetch+"https://unlisted.example.com; "+fetch+"https://"+ListedHost+":444", fake.Script{Egress: want})
	command.Network = true
	began := time.Now()
	t.execute(handle, command)

	read := func(after sandbox.AuditCursor) (decisions []sandbox.EgressDecision, page sandbox.AuditPage) {
		page, err := t.fixture.Node.Audit(t.Context(), after)
		t.must(err)
		for _, event := range page.Events {
			if event.SandboxID != handle.EnvironmentID {
				continue
			}
			if event.CommandID != command.ID || event.At.Before(began) || event.Egress == nil {
				t.Fatalf("an event is %+v", event)
			}
			decisions = append(decisions, *event.Egress)
		}
		return decisions, page
	}
	got, first := read(sandbox.AuditCursor{})
	if !reflect.DeepEqual(got, want) || first.Gap {
		t.Errorf("the decisions are %+v (gap: %t), want %+v", got, first.Gap, want)
	}
	if got, page := read(first.Next); len(got) > 0 || page.Gap {
		t.Errorf("the next page is %+v", page)
	}
	// They outlive their sandbox, and being read.
	t.must(t.fixture.Node.Destroy(t.Context(), handle))
	if got, page := read(sandbox.AuditCursor{Spool: "before-a-restart", Position: first.Next.Position}); !reflect.DeepEqual(got, want) || !page.Gap {
		t.Errorf("after another spool's cursor, the page is %+v", page)
	}
}
