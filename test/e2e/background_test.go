//go:build linux

package e2e

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

func TestAsManyProcessesAsASandboxMayHave(t *testing.T) {
	node := startHostNode(t)
	box := node.NewSandbox(t)
	id := func(i int) string { return fmt.Sprint("cat-", i) }
	for i := range sandbox.MaxLiveProcesses {
		process := sandbox.Process{ID: id(i), Argv: []string{"cat"}, Stdin: true}
		if i%2 == 0 {
			process.Terminal = &sandbox.TerminalSize{Columns: 80, Rows: 24}
		}
		_, err := node.LaunchProcess(t.Context(), box.Handle, process)
		must(t, err)
	}
	wantExit(t, box.Shell(t, "echo room"), 0, "room\n")
	for i := range sandbox.MaxLiveProcesses {
		must(t, node.WriteProcess(t.Context(), box.Handle, id(i), sandbox.ProcessInput{Data: []byte("x\n")}))
		output, err := node.ReadProcess(t.Context(), box.Handle, id(i), sandbox.ProcessRead{MaxBytes: 1, Wait: sandbox.MaxProcessWait})
		if err != nil || len(output.Chunks) != 1 || string(output.Chunks[0].Data) != "x" {
			t.Fatalf("%s: %+v, %v", id(i), output, err)
		}
	}
}

func TestACellOutlivesItsKernel(t *testing.T) {
	box := startHostNode(t).NewSandbox(t, func(s *sandbox.Spec) {
		s.Limits.MemoryBytes, s.Limits.TemporaryBytes, s.Limits.PIDsMax = 64<<20, 1<<20, 16
	})
	cell := func(code string) sandbox.Result {
		return box.Execute(t, sandbox.Command{ID: rand.Text(), Cell: &sandbox.Cell{ContextID: sandbox.DefaultContext, Code: code}, MaximumOutputBytes: 1 << 20})
	}
	// Pipe buffers are in gVisor's own heap, where only the host sees them.
	killed := cell(`
import fcntl, os
open("kept", "w").write("file")
print("start")
for _ in range(800):
    r, w = os.pipe(); fcntl.fcntl(w, fcntl.F_SETPIPE_SZ, 1 << 20); os.write(w, b"x" * (1 << 20))`)
	if wantKill(t, killed, sandbox.KilledMemory, "start\n"); !killed.Cell.Lost || !strings.Contains(killed.Cell.Error.Value, "out of memory") {
		t.Errorf("the cell is %+v, %+v", killed.Cell, killed.Cell.Error)
	}
	next := cell(`print(open("kept").read())`)
	if wantExit(t, next, 0, "file\n"); !next.Cell.Fresh || !box.Execute(t, product.Command("true")).ProcessesReset {
		t.Errorf("the loss was not reported: %+v", next.Cell)
	}
}

func TestABurstOfThreadsIsNotBlamedOnABystander(t *testing.T) {
	node := startHostNode(t)
	// With memory to spare, the guest's readings are far apart.
	box := node.NewSandbox(t, func(s *sandbox.Spec) { s.Limits.MemoryBytes, s.Limits.PIDsMax = 2<<30, 24 })
	start := func(argv ...string) string {
		info, err := node.LaunchProcess(t.Context(), box.Handle, sandbox.Process{ID: rand.Text(), Argv: argv, Stdin: true})
		must(t, err)
		return info.ID
	}
	await := func(id string, read sandbox.ProcessRead) *sandbox.ProcessEnd {
		output, err := node.ReadProcess(t.Context(), box.Handle, id, read)
		must(t, err)
		return output.Info.End
	}
	const burst = `
import threading, time
over = threading.Event()
try:
    while True: threading.Thread(target=over.wait).start()
except RuntimeError: over.set()
print("refused", flush=True)
time.sleep(100)`
	bystander := start("sh", "-c", "sleep 100 & sleep 100 & cat")
	for range 2 {
		if end := await(start("python3", "-c", burst), sandbox.ProcessRead{Wait: 20 * time.Second, UntilEnd: true}); end == nil || end.KilledBy != sandbox.KilledPIDs {
			t.Fatalf("the culprit's end is %+v", end)
		}
		// This one is gone before the reading.
		culprit := start("python3", "-c", burst)
		await(culprit, sandbox.ProcessRead{Wait: sandbox.MaxProcessWait})
		must(t, node.SignalProcess(t.Context(), box.Handle, culprit, sandbox.SignalKill))
		if end := await(bystander, sandbox.ProcessRead{Wait: time.Second}); end != nil {
			t.Fatalf("the bystander's end is %+v", end)
		}
	}
}
