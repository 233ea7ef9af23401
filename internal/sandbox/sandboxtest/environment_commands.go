package sandboxtest

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/sandbox/fake"
)

func (t environmentTest) exitCodeAndStreams() {
	const stdout, stderr = "a\xff\x00b", "\n\nx\r\n"
	command := t.shell(`printf 'a\377\000b'; printf '\n\nx\r\n' >&2; exit 3`, fake.Script{Stdout: []byte(stdout), Stderr: []byte(stderr), ExitCode: 3})
	var events []sandbox.Event
	result, err := t.fixture.Node.Execute(t.Context(), t.provision(), command, func(event sandbox.Event) { events = append(events, event) })
	t.must(err)
	t.wantExit(result, 3, stdout)
	if string(result.Stderr) != stderr || result.StdoutTruncated || result.StderrTruncated || len(result.FilesChanged) > 0 {
		t.Errorf("the result is %+v", result)
	}
	streamed := map[sandbox.Stream]string{}
	for i, event := range events {
		streamed[event.Stream] += string(event.Data)
		if event.Number != int64(i+1) {
			t.Errorf("event %d has the number %d", i+1, event.Number)
		}
	}
	if streamed[sandbox.Stdout] != stdout || streamed[sandbox.Stderr] != stderr {
		t.Errorf("the events are %+v", events)
	}
}

func (t environmentTest) badCommandsAreRefused() {
	handle := t.provision()
	for _, test := range []struct {
		name  string
		spoil func(*sandbox.Command)
		want  sandbox.Code
	}{
		{"no program", func(c *sandbox.Command) { c.Argv = nil }, sandbox.ErrRejected},
		{"a relative program", func(c *sandbox.Command) { c.Argv = []string{"./x.sh"} }, sandbox.ErrRejected},
		{"no cap on output", func(c *sandbox.Command) { c.MaximumOutputBytes = 0 }, sandbox.ErrRejected},
		{"network without egress", func(c *sandbox.Command) { c.Network = true }, sandbox.ErrRejected},
		{"a deadline too close", func(c *sandbox.Command) { c.RunDeadline = time.Now().Add(4 * time.Second) }, sandbox.ErrRejected},
		{"a directory outside", func(c *sandbox.Command) { c.WorkingDirectory = "../etc" }, sandbox.ErrWorkspaceEscape},
		{"a missing directory", func(c *sandbox.Command) { c.WorkingDirectory = "nope" }, sandbox.ErrNotFound},
	} {
		command := t.shell("true", fake.Script{})
		test.spoil(&command)
		_, err := t.fixture.Node.Execute(t.Context(), handle, command, nil)
		t.wantError(test.name, err, test.want)
	}
	t.wantUsable(handle)
}

func (t environmentTest) stdin() {
	input := strings.Repeat("\x00\xff line\r\n", 64<<10)
	command := t.shell("cat", fake.Script{EchoStdin: true})
	command.Stdin = []byte(input)
	t.wantExit(t.execute(t.provision(), command), 0, input)
}

func (t environmentTest) timeout() {
	handle := t.provision(func(s *sandbox.Spec) { s.Limits.WallClockSeconds = 3 })
	// A request can lower the wall clock, and can't raise it.
	for requested, effective := range map[time.Duration]time.Duration{2 * time.Second: 2 * time.Second, time.Hour: 3 * time.Second} {
		command := t.hang()
		command.Timeout = requested
		result := t.execute(handle, command)
		t.wantKill(result, sandbox.KilledTimeout, "begun")
		if result.Timeout != effective {
			t.Errorf("asking for %s gave a timeout of %s, want %s", requested, result.Timeout, effective)
		}
	}
	t.wantUsable(handle)
}

func (t environmentTest) outputCap() {
	handle := t.provision()
	for limit, want := range map[int64]string{10: "0123456789", 9: "012345678"} {
		command := t.shell("printf 0123456789", fake.Script{Stdout: []byte("0123456789")})
		command.MaximumOutputBytes = limit
		result := t.execute(handle, command)
		if over := limit < 10; result.StdoutTruncated != over || result.StderrTruncated {
			t.Errorf("under a cap of %d, the result is %+v", limit, result)
		} else if over {
			t.wantKill(result, sandbox.KilledOutputLimit, want)
		} else {
			t.wantExit(result, 0, want)
		}
	}
	command := t.shell("printf 12345; printf 12345 >&2; sleep 100", fake.Script{Stdout: []byte("12345"), Stderr: []byte("12345"), Hang: true})
	command.MaximumOutputBytes = 8
	if result := t.execute(handle, command); result.KilledBy != sandbox.KilledOutputLimit || len(result.Stdout)+len(result.Stderr) != 8 {
		t.Errorf("the cap is not on both streams together: %+v", result)
	}
	t.wantUsable(handle)
}

func (t environmentTest) cancel() {
	handle := t.provision()
	ctx, cancel := context.WithCancel(t.Context())
	wait := t.start(ctx, handle, t.hang())
	cancel()
	result, err := wait()
	t.must(err)
	t.wantKill(result, sandbox.KilledCancelled, "begun")
	t.wantUsable(handle)
}

func (t environmentTest) filesChanged() {
	handle := t.provision(func(s *sandbox.Spec) { s.Limits.FilesChangedMax = 3 })
	for _, name := range []string{"edited", "gone", "rewritten", "untouched"} {
		_, err := t.fixture.Node.Workspace(handle).Write(t.Context(), name, strings.NewReader("old"), sandbox.WriteOptions{MaxBytes: 3})
		t.must(err)
	}
	result := t.execute(handle, t.shell("mkdir d; printf hello > d/new; printf new > edited; printf old > rewritten; rm gone", fake.Script{
		Writes:  map[string][]byte{"d/new": []byte("hello"), "edited": []byte("new"), "rewritten": []byte("old")},
		Deletes: []string{"gone"},
	}))
	digest := func(content string) string {
		sum := sha256.Sum256([]byte(content))
		return hex.EncodeToString(sum[:])
	}
	want := []sandbox.FileChange{
		{Path: "d/new", Change: sandbox.Created, Kind: sandbox.KindFile, SizeBytes: 5, SHA256: digest("hello")},
		{Path: "edited", Change: sandbox.Modified, Kind: sandbox.KindFile, SizeBytes: 3, SHA256: digest("new")},
		{Path: "gone", Change: sandbox.Deleted, Kind: sandbox.KindFile},
	}
	if !slices.Equal(result.FilesChanged, want) || result.FilesChangedTruncated {
		t.Errorf("the changes are %+v (truncated: %t), want %+v", result.FilesChanged, result.FilesChangedTruncated, want)
	}

	result = t.execute(handle, t.shell("touch 1 2 3 4", fake.Script{Writes: map[string][]byte{"1": nil, "2": nil, "3": nil, "4": nil}}))
	if len(result.FilesChanged) != 3 || !result.FilesChangedTruncated {
		t.Errorf("four changes under a cap of three are %+v (truncated: %t)", result.FilesChanged, result.FilesChangedTruncated)
	}
}

func (t environmentTest) runsAtMostOnce() {
	handle := t.provision()
	command := t.shell("printf x >> n; printf ran", fake.Script{Stdout: []byte("ran"), Writes: map[string][]byte{"n": []byte("x")}})
	first := t.execute(handle, command)
	t.must(t.fixture.Node.Workspace(handle).Remove(t.Context(), "n"))

	second := t.execute(handle, command)
	t.wantExit(second, 0, "ran")
	if len(first.FilesChanged) != 1 || !slices.Equal(first.FilesChanged, second.FilesChanged) {
		t.Errorf("the changes were %+v, and then %+v", first.FilesChanged, second.FilesChanged)
	}
	_, err := t.fixture.Node.Workspace(handle).Stat(t.Context(), "n")
	t.wantError("the file that a second run would make", err, sandbox.ErrNotFound)

	command.Argv = []string{"true"}
	_, err = t.fixture.Node.Execute(t.Context(), handle, command, nil)
	t.wantError("another command under the same id", err, sandbox.ErrRejected)
}

func (t environmentTest) reattach() {
	handle, command := t.provision(), t.hang()
	command.Timeout = 2 * time.Second
	ctx, leave := context.WithCancelCause(t.Context())
	wait := t.start(ctx, handle, command)
	leave(sandbox.ErrDetached)
	if _, err := wait(); !errors.Is(err, context.Canceled) {
		t.Errorf("leaving gave %v, want the context's error", err)
	}
	// It gets the first event again, and the command was not cancelled.
	result, err := t.start(t.Context(), handle, command)()
	t.must(err)
	t.wantKill(result, sandbox.KilledTimeout, "begun")
}

func (t environmentTest) commandsTakeTurns() {
	handle, first := t.provision(), t.hang()
	first.Timeout = 2 * time.Second
	began := time.Now()
	wait := t.start(t.Context(), handle, first)

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	waiting, err := t.fixture.Node.Execute(cancelled, handle, t.shell("printf never", fake.Script{Stdout: []byte("never")}), nil)
	t.must(err)
	t.wantKill(waiting, sandbox.KilledCancelled, "")

	t.wantUsable(handle)
	if time.Since(began) < first.Timeout {
		t.Error("the next command ended while the first was still running")
	}
	result, err := wait()
	t.must(err)
	t.wantKill(result, sandbox.KilledTimeout, "begun")
}
