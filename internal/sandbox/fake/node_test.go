package fake_test

import (
	"context"
	"crypto/rand"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/sandbox/fake"
	"github.com/glovebox-sh/glovebox/internal/sandbox/sandboxtest"
)

func newSpec() sandbox.Spec {
	return sandbox.Spec{
		EnvironmentID: rand.Text(), TenantID: "tenant", RunID: "run", ImageDigest: sandbox.HostImage,
		Limits: config.Default().Limits, OnQuota: sandbox.QuotaKill, Filter: sandbox.DefaultFilter(),
	}
}

func TestEnvironmentContract(t *testing.T) {
	sandboxtest.TestEnvironment(t, func(t *testing.T) sandboxtest.EnvironmentFixture {
		t.Parallel()
		node := fake.NewNode()
		return sandboxtest.EnvironmentFixture{Node: node, Spec: newSpec, Script: node.Script}
	})
}

func TestCommandsAreRecordedAndScripted(t *testing.T) {
	node := fake.NewNode()
	node.Script([]string{"hog"}, fake.Script{KilledBy: sandbox.KilledMemory})
	handle, err := node.Provision(t.Context(), newSpec())
	if err != nil {
		t.Fatal(err)
	}
	var reasons []sandbox.KillReason
	for _, program := range []string{"hog", "unscripted"} {
		result, err := node.Execute(t.Context(), handle, sandbox.Command{ID: program, Argv: []string{program}, MaximumOutputBytes: 1}, nil)
		if err != nil {
			t.Fatal(err)
		}
		reasons = append(reasons, result.KilledBy)
	}
	if want := []sandbox.KillReason{sandbox.KilledMemory, ""}; !slices.Equal(reasons, want) {
		t.Errorf("the kill reasons are %q, want %q", reasons, want)
	}
	if commands := node.Commands(); len(commands) != 2 || commands[0].ID != "hog" || commands[1].ID != "unscripted" {
		t.Errorf("the record is %+v", commands)
	}
}

func TestAbandonedAndReapedCommandsAreCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		must := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		node := fake.NewNode()
		node.Script([]string{"sleep"}, fake.Script{Hang: true})
		spec := newSpec()
		spec.Limits.WallClockSeconds = 600
		handle, err := node.Provision(t.Context(), spec)
		must(err)
		ctx, leave := context.WithCancel(t.Context())
		_, err = node.Start(ctx, handle, sandbox.Command{ID: "abandoned", Argv: []string{"sleep"}, MaximumOutputBytes: 1})
		leave()
		must(err)
		time.Sleep(sandbox.ReattachWindow + time.Second)
		abandoned, err := node.Attach(t.Context(), handle, "abandoned")
		must(err)

		reaped, err := node.Start(t.Context(), handle, sandbox.Command{ID: "reaped", Argv: []string{"sleep"}, MaximumOutputBytes: 1})
		must(err)
		for _, id := range []string{handle.EnvironmentID, handle.EnvironmentID, "unknown"} {
			must(node.Reap(t.Context(), id))
		}
		for _, attachment := range []sandbox.Attachment{abandoned, reaped} {
			if result, err := attachment.Wait(nil); err != nil || result.KilledBy != sandbox.KilledCancelled {
				t.Errorf("got %+v and %v", result, err)
			}
		}
		if !abandoned.Finished {
			t.Error("the abandoned command was still running")
		}
	})
}
