//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

const volumeID = "tenant-a:ada@example.com:.."

func onVolume(spec *sandbox.Spec) { spec.VolumeID = volumeID }

func TestAPersistentWorkspaceOutlivesItsSandboxes(t *testing.T) {
	forRootAndRootless(t, func(t *testing.T, install *product.Installation) {
		node, _ := startService(t, install, "")
		ctx := t.Context()
		first := node.NewSandbox(t, onVolume)
		wantExit(t, first.Shell(t, "ls -A; echo command > c; mkdir -p d/e; chmod 0 d"), 0, "")
		_, err := first.Write(ctx, "t", strings.NewReader("tool\n"), sandbox.WriteOptions{MaxBytes: 9, ByTool: true})
		must(t, err)
		if err := node.DeleteVolume(ctx, volumeID); !errors.Is(err, sandbox.ErrConflict) {
			t.Errorf("deleting a volume in use: %v", err)
		}
		// A younger sandbox inherits the volume's mount, and must not keep it busy.
		node.NewSandbox(t)
		must(t, node.Destroy(ctx, first.Handle))
		must(t, node.Destroy(ctx, node.NewSandbox(t, onVolume).Handle))
		node.Restart(t)

		second := node.NewSandbox(t, onVolume)
		result := second.Shell(t, "cat c t; touch new")
		wantExit(t, result, 0, "command\ntool\n")
		if len(result.FilesChanged) != 1 || result.FilesChanged[0].Path != "new" {
			t.Errorf("the first command changed %+v", result.FilesChanged)
		}
		for name, want := range map[string]sandbox.Provenance{"t": sandbox.ToolWritten, "c": sandbox.SandboxWritten} {
			if got, err := second.Provenance(ctx, name); got != want || err != nil {
				t.Errorf("the writer of %s is %s, %v; want %s", name, got, err, want)
			}
		}
		must(t, node.Destroy(ctx, second.Handle))
		must(t, node.DeleteVolume(ctx, volumeID))
		if left, _ := filepath.Glob(filepath.Join(node.DataDir, "volumes", "*", "*")); len(left) > 0 {
			t.Errorf("deleting left %q", left)
		}

		third := node.NewSandbox(t, onVolume)
		wantExit(t, third.Shell(t, "ls -A"), 0, "")
		if got := []bool{first.Handle.VolumeReused, second.Handle.VolumeReused, third.Handle.VolumeReused}; !slices.Equal(got, []bool{false, true, false}) {
			t.Errorf("reused: %v", got)
		}
	})
}

func TestAPersistentWorkspaceKeepsToItsLimits(t *testing.T) {
	forRootAndRootless(t, func(t *testing.T, install *product.Installation) {
		node, _ := startService(t, install, "")
		under := func(bytes sandbox.Bytes, inodes int64, script string) sandbox.Result {
			box := node.NewSandbox(t, onVolume, func(spec *sandbox.Spec) { spec.Limits.WorkspaceBytes, spec.Limits.InodesMax = bytes, inodes })
			defer func() { must(t, node.Destroy(t.Context(), box.Handle)) }()
			return box.Shell(t, script)
		}
		wantKill(t, under(8<<20, 20, "echo kept > k; head -c 20M /dev/zero > f; sleep 9"), sandbox.KilledDisk, "")
		wantExit(t, under(8<<20, 20, "rm f"), 0, "")
		wantKill(t, under(8<<20, 20, "touch $(seq 50); sleep 9"), sandbox.KilledDisk, "")
		wantExit(t, under(300<<20, 500, "head -c 20M /dev/zero > f && touch $(seq 400) && rm f $(seq 400) && cat k"), 0, "kept\n")
		wantKill(t, under(4<<20, 20, "cat k; head -c 6M /dev/zero > f; sleep 9"), sandbox.KilledDisk, "kept\n")

		description, err := node.Describe(t.Context(), "")
		must(t, err)
		if named := slices.ContainsFunc(description.Gaps, func(gap sandbox.Gap) bool { return gap.Limit == "workspace_bytes" }); named != description.Rootless {
			t.Errorf("the node describes itself as %+v", description)
		}
	})
}

func TestAKilledNodeLosesNoPersistentFile(t *testing.T) {
	forRootAndRootless(t, func(t *testing.T, install *product.Installation) {
		node, _ := startService(t, install, "")
		random := rand.New(rand.NewPCG(5, 6))
		acknowledged := map[string]string{}
		for round := 0; ; round++ {
			box := node.NewSandbox(t, onVolume)
			for name, want := range acknowledged {
				if got := box.Get(t, name); got != want {
					t.Fatalf("round %d: %s holds %.40q, want %.40q", round, name, got, want)
				}
			}
			if round == 5 {
				return
			}
			name := fmt.Sprint("command-", round)
			box.Output(t, "sh", "-c", "printf $0 > $0", name)
			acknowledged[name] = name

			// The node dies under a command that writes, and amid uploads.
			ran, uploaded := make(chan struct{}), make(chan struct{})
			go func() {
				defer close(ran)
				_, _ = node.Execute(t.Context(), box.Handle, product.Command("sh", "-c", "for i in $(seq 999); do head -c 4M /dev/zero > churn; done"), nil)
			}()
			go func() {
				defer close(uploaded)
				for n := range 200 {
					name := fmt.Sprintf("uploads/%d-%d", round, n)
					content := strings.Repeat(name, 1000)
					if _, err := box.Write(t.Context(), name, strings.NewReader(content), sandbox.WriteOptions{MaxBytes: 1 << 20}); err != nil {
						return
					}
					acknowledged[name] = content
				}
			}()
			time.Sleep(time.Duration(20+random.IntN(150)) * time.Millisecond)
			node.Kill()
			node.Restart(t)
			<-ran
			<-uploaded
		}
	})
}
