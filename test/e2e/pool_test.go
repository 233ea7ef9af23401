//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/mechanism"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

func withPool(s *config.Settings) { s.Pool.Size = 2 }

// survey prints what a first command can see of its sandbox's past.
const survey = `ls -A /workspace /tmp /dev/shm; id; nproc; grep -E '^(Cap|Seccomp:|NoNewPrivs|SigIgn)' /proc/self/status
ls /proc/self/fd; unshare --user true 2>&1; df --output=size /tmp`

func TestAPooledSandboxIsLikeANewOne(t *testing.T) {
	t.Parallel()
	node := mechanism.StartNode(t, product.Install(t), sandbox.HostImage, withPool)
	// No other test has this shape.
	shape := func(s *sandbox.Spec) { s.Limits.InodesMax = 4321 }
	fresh := node.NewSandbox(t, shape)
	want := fresh.Shell(t, survey)
	wantExit(t, fresh.Shell(t, "touch /workspace/a /tmp/a /dev/shm/a"), 0, "")
	must(t, node.Destroy(t.Context(), fresh.Handle))

	box := node.NewPooledSandbox(t, shape, func(s *sandbox.Spec) { s.TenantID, s.Environment["CLAIMED"] = "tenant-b", "late" })
	first := box.Shell(t, survey)
	if wantExit(t, first, 0, string(want.Stdout)); fresh.Handle.PoolHit || len(first.FilesChanged) > 0 || first.ProcessesReset {
		t.Errorf("after %+v, the first result is %+v", fresh.Handle, first)
	}
	wantExit(t, box.Shell(t, "echo $GLOVEBOX_SANDBOX_ID $CLAIMED"), 0, box.Handle.EnvironmentID+" late\n")
	before := time.Now().Unix()
	inside, err := strconv.ParseInt(strings.TrimSpace(box.Output(t, "date", "+%s")), 10, 64)
	if after := time.Now().Unix(); err != nil || inside < before-1 || inside > after+1 {
		t.Errorf("the sandbox's clock says %d (%v), and the host's %d to %d", inside, err, before, after)
	}
	wantKill(t, box.Shell(t, `exec python3 -uc 'print("start"); b=b"x"*(600<<20)'`), sandbox.KilledMemory, "start\n")
}

func TestASpareBootsAtIdlePriorityAndIsClaimedWithout(t *testing.T) {
	install := product.Install(t)
	node := install.StartNode(t, sandbox.HostImage, withPool)
	idle := func() (count int) {
		for _, group := range install.SandboxGroups() {
			for file, low := range map[string]int{"cpu.shares": 3, "cpu.weight": 1} {
				text, _ := os.ReadFile(filepath.Join(group, file)) // It has one of them, unless it has just gone.
				if share, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil && share <= low {
					count++
				}
			}
		}
		return count
	}
	// Each sandbox asks for a spare, whose boot is brief.
	if !product.Eventually(func() bool {
		defer node.Destroy(t.Context(), node.NewSandbox(t).Handle) //nolint:errcheck // The installation finds what is left.
		for range 100 {
			if time.Sleep(2 * time.Millisecond); idle() > 0 {
				return true
			}
		}
		return false
	}) {
		t.Fatal("no spare boots at idle priority")
	}
	node.NewPooledSandbox(t)
	if !product.Eventually(func() bool { return idle() == 0 }) {
		t.Error("a machine that has booted still has idle priority")
	}
}

func TestASpareDoesNotHoldItsImage(t *testing.T) {
	t.Parallel()
	install := product.Install(t)
	node := install.StartNode(t, install.ImportImage(t), withPool)
	box, spec := node.NewPooledSandbox(t), node.Spec(t)
	wantOutcome(t, install.Glovebox(t, "image", "remove", "test"), 125, "", "a sandbox is using")
	if !product.Eventually(func() bool { return install.Machines() > 1 }) {
		t.Fatal("the pool is not refilled")
	}
	must(t, node.Destroy(t.Context(), box.Handle))
	if outcome := install.Glovebox(t, "image", "remove", "test"); outcome.ExitCode != 0 {
		t.Fatalf("%+v", outcome)
	}
	if _, err := node.Provision(t.Context(), spec); !errors.Is(err, sandbox.ErrRejected) {
		t.Errorf("with its image gone, a provision gave %v", err)
	}
}

func TestAServerHasAPoolUnlessItIsToldNotTo(t *testing.T) {
	t.Parallel()
	for settings, want := range map[string]bool{"": true, "pool: {size: 0}": false} {
		t.Run(fmt.Sprint(want), func(t *testing.T) {
			install := product.InstallRootless(t)
			server := install.Serve(t, settings)
			var hit bool
			for pause := 250 * time.Millisecond; !hit && (want && pause < time.Minute || pause < time.Second); pause *= 2 {
				box := server.Create(t, "{}")
				server.Shell(t, box, "echo x > f").Has(t, "files_changed.0.path", "f")
				hit = server.PoolHit(t, box)
				server.Expect(t, http.StatusNoContent, "DELETE "+box, nil)
				time.Sleep(pause)
			}
			if hit != want {
				t.Errorf("pool_hit is %t", hit)
			}
			if !want {
				install.AssertNoSandboxLeft(t)
			}
		})
	}
}
