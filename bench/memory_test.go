//go:build linux

package bench

import (
	"bufio"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/measure"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

const idleSandboxes = 20

// BenchmarkIdle measures the proportional set size of a sandbox that has run a
// command, with its share of the node, beside one in which bare runsc holds cat.
func BenchmarkIdle(b *testing.B) {
	install := product.Install(b)
	node := install.StartNode(b, sandbox.HostImage)
	for range idleSandboxes {
		node.NewSandbox(b).Output(b, "true")
	}
	ours := measure.TotalPSS(b, append(install.Processes("glovebox-runsc"), node.Pid())) / idleSandboxes
	must(b, node.Stop())

	peer := newBareRunsc(b, install, "sh", "-c", "echo up; exec cat")
	for range idleSandboxes {
		cmd := peer.run()
		stdin, err := cmd.StdinPipe()
		must(b, err)
		stdout, err := cmd.StdoutPipe()
		must(b, err)
		must(b, cmd.Start())
		b.Cleanup(func() {
			stdin.Close()
			must(b, cmd.Wait())
		})
		_, err = bufio.NewReader(stdout).ReadString('\n')
		must(b, err)
	}
	theirs := measure.TotalPSS(b, install.Processes("glovebox-runsc")) / idleSandboxes
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ours, "MiB-glovebox")
	b.ReportMetric(theirs, "MiB-runsc")
	b.ReportMetric(ours/theirs, "ratio")
}

// BenchmarkNodeMemory measures a node's peak resident size when a file is
// uploaded, copied by a command, hashed and downloaded. The peer is a smaller file.
func BenchmarkNodeMemory(b *testing.B) {
	peak := func(size int64) float64 {
		node := product.Install(b).StartNode(b, sandbox.HostImage)
		box := node.NewSandbox(b, func(s *sandbox.Spec) { s.Limits.WorkspaceBytes = 4 << 30 })
		sent, err := box.Write(b.Context(), "in", io.LimitReader(rand.NewChaCha8([32]byte{}), size), sandbox.WriteOptions{MaxBytes: size})
		must(b, err)
		result := box.Shell(b, "cat in > out")
		received, err := box.Read(b.Context(), "out", io.Discard, size)
		must(b, err)
		if len(result.FilesChanged) != 1 || result.FilesChanged[0].SHA256 != sent.SHA256 || received.SHA256 != sent.SHA256 {
			b.Fatalf("sent %+v, and got %+v after %+v", sent, received, result)
		}
		defer func() { must(b, node.Stop()) }()
		return measure.Mebibytes(b, node.Pid(), "status", "VmHWM")
	}
	small, large := peak(32<<20), peak(1<<30)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(small, "MiB-with-32MiB")
	b.ReportMetric(large, "MiB-with-1GiB")
	b.ReportMetric(large/small, "ratio")
}
