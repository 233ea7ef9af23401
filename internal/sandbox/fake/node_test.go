package fake_test

import (
	"crypto/rand"
	"slices"
	"testing"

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
