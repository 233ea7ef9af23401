package sandboxtest

import (
	"context"
	"crypto/rand"
	"errors"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/sandbox/fake"
)

// ListedHost is the one host that a fixture's operator must list, with port 443.
// Nothing connects to it.
const ListedHost = "listed.example.com"

// EnvironmentFixture is a node to test.
type EnvironmentFixture struct {
	Node sandbox.Node
	// Spec returns a valid spec with a new id and no egress, whose image has a
	// POSIX shell, curl and python3.
	Spec func() sandbox.Spec
	// Script tells a node that runs nothing what a command would do. It is nil
	// for a real node.
	Script func(argv []string, script fake.Script)
}

// TestEnvironment checks the contracts of [sandbox.Environment],
// [sandbox.Commands], [sandbox.Bridge] and [sandbox.Supervision].
func TestEnvironment(t *testing.T, newFixture func(t *testing.T) EnvironmentFixture) {
	for _, test := range []struct {
		name string
		run  func(environmentTest)
	}{
		{"ProvisionIsIdempotent", environmentTest.provisionIsIdempotent},
		{"BadSpecsAreRejected", environmentTest.badSpecsAreRejected},
		{"DestroyTwice", environmentTest.destroyTwice},
		{"ExecuteAfterDestroy", environmentTest.executeAfterDestroy},
		{"DestroyDuringCommand", environmentTest.destroyDuringCommand},
		{"WrongTenant", environmentTest.wrongTenant},
		{"Expiry", environmentTest.expiry},
		{"ExitCodeAndStreams", environmentTest.exitCodeAndStreams},
		{"BadCommandsAreRefused", environmentTest.badCommandsAreRefused},
		{"Stdin", environmentTest.stdin},
		{"Timeout", environmentTest.timeout},
		{"OutputCap", environmentTest.outputCap},
		{"Cancel", environmentTest.cancel},
		{"FilesChanged", environmentTest.filesChanged},
		{"RunsAtMostOnce", environmentTest.runsAtMostOnce},
		{"Reattach", environmentTest.reattach},
		{"CommandsTakeTurns", environmentTest.commandsTakeTurns},
		{"AttachToFinished", environmentTest.attachToFinished},
		{"UnknownCommand", environmentTest.unknownCommand},
		{"LeavingNeverKills", environmentTest.leavingNeverKills},
		{"CancelByID", environmentTest.cancelByID},
		{"AttachedCallersOutliveTheSandbox", environmentTest.attachedCallersOutliveTheSandbox},
		{"SandboxesAreListed", environmentTest.sandboxesAreListed},
		{"IdleTime", environmentTest.idleTime},
		{"BusyIsNotIdle", environmentTest.busyIsNotIdle},
		{"ExpireRacesWithACommand", environmentTest.expireRacesWithACommand},
		{"VolumeOutlivesItsSandbox", environmentTest.volumeOutlivesItsSandbox},
		{"VolumeHasOneHolder", environmentTest.volumeHasOneHolder},
		{"EgressIsAudited", environmentTest.egressIsAudited},
		{"DestinationsAreChecked", environmentTest.destinationsAreChecked},
		{"CallsAreAnswered", environmentTest.callsAreAnswered},
		{"Ordinals", environmentTest.ordinals},
		{"CallsAreCapped", environmentTest.callsAreCapped},
		{"BadAnswersAreRefused", environmentTest.badAnswersAreRefused},
		{"HoldPausesTheTimeout", environmentTest.holdPausesTheTimeout},
		{"HeldCommandsStillEnd", environmentTest.heldCommandsStillEnd},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(environmentTest{T: t, fixture: newFixture(t)}) })
	}
}

// environmentTest is one test and its fixture.
type environmentTest struct {
	*testing.T
	fixture EnvironmentFixture
}

func (t environmentTest) must(err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (t environmentTest) wantError(doing string, err error, want sandbox.Code) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("%s: got %v, want %s", doing, err, want)
	}
}

func (t environmentTest) provision(changes ...func(*sandbox.Spec)) sandbox.Handle {
	t.Helper()
	spec := t.fixture.Spec()
	for _, change := range changes {
		change(&spec)
	}
	handle, err := t.fixture.Node.Provision(t.Context(), spec)
	t.must(err)
	t.Cleanup(func() { t.must(t.fixture.Node.Destroy(context.Background(), handle)) })
	return handle
}

// shell returns a command that runs the source, which has the scripted effect.
func (t environmentTest) shell(source string, effect fake.Script) sandbox.Command {
	argv := []string{"sh", "-c", source}
	if t.fixture.Script != nil {
		t.fixture.Script(argv, effect)
	}
	return sandbox.Command{ID: rand.Text(), Argv: argv, MaximumOutputBytes: 1 << 20}
}

// hang returns a command that prints "begun", and then waits to be killed.
func (t environmentTest) hang() sandbox.Command {
	return t.shell("printf begun; sleep 100", fake.Script{Stdout: []byte("begun"), Hang: true})
}

func (t environmentTest) execute(handle sandbox.Handle, command sandbox.Command) sandbox.Result {
	t.Helper()
	result, err := t.fixture.Node.Execute(t.Context(), handle, command, nil)
	t.must(err)
	return result
}

// start returns once the command has printed something. Calling wait returns its outcome.
func (t environmentTest) start(ctx context.Context, handle sandbox.Handle, command sandbox.Command) (wait func() (sandbox.Result, error)) {
	t.Helper()
	var result sandbox.Result
	var err error
	printed, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		result, err = t.fixture.Node.Execute(ctx, handle, command, func(event sandbox.Event) {
			if event.Number == 1 {
				close(printed)
			}
		})
	}()
	select {
	case <-printed:
	case <-done:
		t.Fatalf("the command ended before it printed: %+v, %v", result, err)
	}
	return func() (sandbox.Result, error) {
		<-done
		return result, err
	}
}

func (t environmentTest) wantExit(result sandbox.Result, code int, stdout string) {
	t.Helper()
	if result.ExitCode == nil || *result.ExitCode != code || result.KilledBy != "" || result.TimedOut || string(result.Stdout) != stdout {
		t.Errorf("got %.300q and %+.300v; want %.300q and exit code %d", result.Stdout, result, stdout, code)
	}
}

func (t environmentTest) wantKill(result sandbox.Result, reason sandbox.KillReason, stdout string) {
	t.Helper()
	if result.ExitCode != nil || result.KilledBy != reason || result.TimedOut != (reason == sandbox.KilledTimeout) || string(result.Stdout) != stdout {
		t.Errorf("got %.300q and %+.300v; want %.300q and %s", result.Stdout, result, stdout, reason)
	}
}

func (t environmentTest) wantUsable(handle sandbox.Handle) {
	t.Helper()
	t.wantExit(t.execute(handle, t.shell("printf alive", fake.Script{Stdout: []byte("alive")})), 0, "alive")
}
