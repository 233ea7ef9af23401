package sandboxtest

import (
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/sandbox/fake"
)

// queue starts a new command, and stays attached until the test ends.
func (t environmentTest) queue(handle sandbox.Handle, command sandbox.Command) sandbox.Attachment {
	t.Helper()
	attachment, err := t.fixture.Node.Start(t.Context(), handle, command)
	t.must(err)
	if attachment.Finished {
		t.Error("a new command is reported as finished")
	}
	return attachment
}

func (t environmentTest) attach(handle sandbox.Handle, commandID string) sandbox.Attachment {
	t.Helper()
	attachment, err := t.fixture.Node.Attach(t.Context(), handle, commandID)
	t.must(err)
	return attachment
}

func (t environmentTest) wait(attachment sandbox.Attachment) (result sandbox.Result, events []sandbox.Event) {
	t.Helper()
	result, err := attachment.Wait(func(event sandbox.Event) { events = append(events, event) })
	t.must(err)
	return result, events
}

// abandon returns the id of a command that has printed "begun", and runs on with nobody attached.
func (t environmentTest) abandon(handle sandbox.Handle, timeout time.Duration) (commandID string) {
	t.Helper()
	command := t.hang()
	command.Timeout = timeout
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	attachment, err := t.fixture.Node.Start(ctx, handle, command)
	t.must(err)
	if result, err := attachment.Wait(func(sandbox.Event) { leave() }); !errors.Is(err, context.Canceled) {
		t.Fatalf("leaving gave %+v and %v, want the context's error", result, err)
	}
	return command.ID
}

func (t environmentTest) attachToFinished() {
	handle := t.provision()
	command := t.shell("printf out; printf err >&2", fake.Script{Stdout: []byte("out"), Stderr: []byte("err")})
	result, events := t.wait(t.queue(handle, command))
	t.wantExit(result, 0, "out")
	if len(events) != 2 || events[0].Number != 1 || events[1].Number != 2 {
		t.Errorf("the events are %+v", events)
	}
	t.must(t.fixture.Node.Cancel(t.Context(), handle, command.ID))

	restarted, err := t.fixture.Node.Start(t.Context(), handle, command)
	t.must(err)
	for _, attachment := range []sandbox.Attachment{restarted, t.attach(handle, command.ID)} {
		again, replayed := t.wait(attachment)
		if !attachment.Finished || !reflect.DeepEqual(again, result) || !reflect.DeepEqual(replayed, events) {
			t.Errorf("got %+v after %+v (finished: %t), want %+v after %+v", again, replayed, attachment.Finished, result, events)
		}
	}
}

func (t environmentTest) unknownCommand() {
	handle := t.provision()
	elsewhere := t.shell("true", fake.Script{})
	t.execute(t.provision(), elsewhere)
	for _, id := range []string{elsewhere.ID, "", "../x"} {
		_, err := t.fixture.Node.Attach(t.Context(), handle, id)
		t.wantError("attach", err, sandbox.ErrNotFound)
		t.wantError("cancel", t.fixture.Node.Cancel(t.Context(), handle, id), sandbox.ErrNotFound)
	}
}

func (t environmentTest) leavingNeverKills() {
	handle := t.provision()
	id := t.abandon(handle, 2*time.Second)
	// Nor does leaving without ever waiting.
	ctx, leave := context.WithCancel(t.Context())
	_, err := t.fixture.Node.Attach(ctx, handle, id)
	leave()
	t.must(err)
	result, _ := t.wait(t.attach(handle, id))
	t.wantKill(result, sandbox.KilledTimeout, "begun")
}

func (t environmentTest) cancelByID() {
	handle := t.provision()
	id := t.abandon(handle, 0)
	one, other := t.attach(handle, id), t.attach(handle, id)
	if one.Finished {
		t.Error("a running command is reported as finished")
	}

	never := t.shell("printf never", fake.Script{Stdout: []byte("never")})
	waiting := t.queue(handle, never)
	t.must(t.fixture.Node.Cancel(t.Context(), handle, never.ID))
	result, _ := t.wait(waiting)
	t.wantKill(result, sandbox.KilledCancelled, "")

	t.must(t.fixture.Node.Cancel(t.Context(), handle, id))
	for _, attachment := range []sandbox.Attachment{one, other} {
		result, _ := t.wait(attachment)
		t.wantKill(result, sandbox.KilledCancelled, "begun")
	}
	t.wantUsable(handle)
}

func (t environmentTest) attachedCallersOutliveTheSandbox() {
	for reason, end := range map[sandbox.KillReason]func(sandbox.Handle){
		sandbox.KilledCancelled: func(handle sandbox.Handle) { t.must(t.fixture.Node.Destroy(t.Context(), handle)) },
		sandbox.KilledExpired:   func(handle sandbox.Handle) { t.wantExpired(handle, 0) },
	} {
		handle := t.provision()
		running := t.attach(handle, t.abandon(handle, 0))
		waiting := t.queue(handle, t.hang())
		end(handle)
		result, _ := t.wait(running)
		t.wantKill(result, reason, "begun")
		result, _ = t.wait(waiting)
		t.wantKill(result, reason, "")
		t.wantGone(handle)
	}
}
