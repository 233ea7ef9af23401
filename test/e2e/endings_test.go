//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

// Every installation fails its test if anything is left at the end.

var installers = map[string]func(testing.TB) *product.Installation{"root": product.Install, "rootless": product.InstallRootless}

func signalAll(t *testing.T, pids []int, signal syscall.Signal) {
	t.Helper()
	if len(pids) == 0 {
		t.Fatal("there is no process to signal")
	}
	for _, pid := range pids {
		if err := syscall.Kill(pid, signal); err != nil && !errors.Is(err, syscall.ESRCH) {
			t.Fatal(err)
		}
	}
}

func TestTheLeakCheckSeesEveryKindOfThing(t *testing.T) {
	install := product.Install(t)
	product.Begin(t, install.Command("run"))
	found := install.Leftovers()
	for _, kind := range []string{"process", "mount", "loop", "cgroup", "file"} {
		if !slices.ContainsFunc(found, func(line string) bool { return strings.HasPrefix(line, kind) }) {
			t.Errorf("a running sandbox shows no %s: %q", kind, found)
		}
	}
}

func TestASignalLeavesNothing(t *testing.T) {
	for name, installer := range installers {
		for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
			t.Run(name+" "+signal.String(), func(t *testing.T) {
				install := installer(t)
				run := product.Begin(t, install.Command("run"))
				// To the whole group, as a terminal sends it.
				must(t, syscall.Kill(-run.Process.Pid, signal))
				wantOutcome(t, run.Finish(), 128+int(signal), "", signal.String())
				if left := install.Leftovers(); len(left) > 0 {
					t.Errorf("at exit there was still %q", left)
				}
			})
		}
	}
}

func TestSIGKILLOfTheCLIEndsTheSandbox(t *testing.T) {
	for name, installer := range installers {
		t.Run(name, func(t *testing.T) {
			install := installer(t)
			run := product.Begin(t, install.Command("run"))
			must(t, run.Process.Kill())
			run.Finish()
			install.AssertNothingLeft(t)
		})
	}
}

func TestTheNextStartReclaimsAfterSIGKILL(t *testing.T) {
	for name, installer := range installers {
		t.Run(name, func(t *testing.T) {
			install := installer(t)
			run := product.Begin(t, install.Command("run"))
			signalAll(t, install.Processes("glovebox-node"), syscall.SIGKILL)
			wantOutcome(t, run.Finish(), 125, "", "the node ended")
			onlyRecords := func() bool {
				return !slices.ContainsFunc(install.Leftovers(), func(line string) bool {
					return !strings.HasPrefix(line, "cgroup") && !strings.HasPrefix(line, "file")
				})
			}
			if !product.Eventually(onlyRecords) || len(install.Leftovers()) == 0 {
				t.Fatalf("a killed node should leave only its cgroups and its directory: %q", install.Leftovers())
			}
			wantOutcome(t, install.Glovebox(t, "run", "--", "true"), 0, "", "")
			install.AssertNothingLeft(t)
		})
	}
}

func TestAStoppedNodeSaysSo(t *testing.T) {
	install := product.Install(t)
	run := product.Begin(t, install.Command("run"))
	signalAll(t, install.Processes("glovebox-node"), syscall.SIGTERM)
	wantOutcome(t, run.Finish(), 137, "", "SERVICE_SHUTDOWN")
}

func TestADeadRuntimeIsNotAFailedCommand(t *testing.T) {
	install := product.Install(t)
	node := install.StartNode(t, sandbox.HostImage)
	box := node.NewSandbox(t)
	wantExit(t, box.Shell(t, "echo container not running >&2; exit 128"), 128, "")

	runtime := install.Processes("glovebox-runsc")
	result, err := node.Execute(t.Context(), box.Handle, product.Command("sh", "-c", "echo begun; sleep 300"), func(sandbox.Event) {
		signalAll(t, runtime, syscall.SIGKILL)
	})
	if !errors.Is(err, sandbox.ErrGone) {
		t.Errorf("got %s and %v, want SandboxGone", product.Describe(result), err)
	}
}

func TestRunsShareADataDirectory(t *testing.T) {
	install := product.Install(t)
	// Each start looks for dead nodes to reclaim, and must leave this one alone.
	bystander := product.Begin(t, install.Command("run"))
	t.Run("at once", func(t *testing.T) {
		outcomes := make(chan product.Outcome)
		const runs = 8
		for i := range runs {
			go func() {
				outcomes <- install.Glovebox(t, "run", "--", "sh", "-c", fmt.Sprintf("echo %d > f; sleep 1; cat f", i))
			}()
		}
		var got []string
		for range runs {
			outcome := <-outcomes
			got = append(got, outcome.Stdout+outcome.Stderr)
		}
		if slices.Sort(got); strings.Join(got, "") != "0\n1\n2\n3\n4\n5\n6\n7\n" {
			t.Errorf("the runs printed %q", got)
		}
	})
	must(t, bystander.Process.Signal(syscall.SIGINT))
	wantOutcome(t, bystander.Finish(), 130, "", "interrupt")
}
