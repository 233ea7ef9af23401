//go:build linux

package chart

import (
	"bytes"
	"cmp"
	"net"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/test/rig/box"
	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/sealed"
)

// Test runs a suite in the control box's network. The suite is a package under
// test/, whose binary `make test-kubernetes` has built.
func (s *Site) Test(tb testing.TB, suite string, flags ...string) (output string) {
	tb.Helper()
	return s.runSuite(tb, s.Control.PID(), suite, flags)
}

// TestAtNode is [Site.Test] for a suite that makes sandboxes at the node's own
// port. It runs in that node's network, where its decoys must be.
func (s *Site) TestAtNode(tb testing.TB, suite string, flags ...string) {
	tb.Helper()
	node := s.nodeProcess(tb)
	// Control knows none of those sandboxes, and would have the reaper destroy them.
	must(tb, inNetwork(node, s.release.cutReaper("replace")...).Run())
	defer func() { must(tb, inNetwork(node, s.release.cutReaper("delete")...).Run()) }()
	defer s.forwardDNS(tb, node)()
	s.runSuite(tb, node, suite, append(flags, "-mechanism=kubernetes"))
}

func inNetwork(pid int, argv ...string) *exec.Cmd {
	return exec.Command("nsenter", append([]string{"--target", strconv.Itoa(pid), "--net", "--"}, argv...)...)
}

func (s *Site) runSuite(tb testing.TB, pid int, suite string, flags []string) string {
	tb.Helper()
	root := product.Root(tb)
	cmd := inNetwork(pid, filepath.Join(root, "bin", "tests", path.Base(suite)+".test"), "-test.v", "-test.timeout=20m", "-release="+s.file)
	cmd.Args, cmd.Dir = append(cmd.Args, flags...), filepath.Join(root, "test", suite)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	// The signal comes when this thread ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	output, err := cmd.CombinedOutput()
	output = regexp.MustCompile(`(?m)^=== (RUN|PAUSE|CONT).*\n`).ReplaceAll(output, nil)
	tb.Logf("%s", output)
	if err != nil || bytes.Contains(output, []byte("no tests to run")) {
		tb.Errorf("test/%s failed, or ran nothing: %v", suite, err)
	}
	return string(output)
}

// nodeProcess finds [NodePod]'s, among the cluster's own.
func (s *Site) nodeProcess(tb testing.TB) int {
	tb.Helper()
	for _, pid := range s.release.Processes("--id\x00" + NodePod + "\x00") {
		return pid
	}
	tb.Fatalf("%s has no process", NodePod)
	return 0
}

// forwardDNS has the cluster ask a sealed test's server for the names that aren't its own.
func (s *Site) forwardDNS(tb testing.TB, node int) (stop func()) {
	tb.Helper()
	asking := s.ListenPacket(tb, "udp", "127.0.0.1:53")
	var forwarding sync.WaitGroup
	forwarding.Go(func() {
		for message := make([]byte, 4096); ; {
			size, asker, err := asking.ReadFrom(message)
			if err != nil {
				return
			}
			// It fails while no sealed test is running.
			if answer, err := askSealed(node, message[:size]); err == nil {
				_, _ = asking.WriteTo(answer, asker)
			}
		}
	})
	return func() {
		asking.Close()
		forwarding.Wait()
	}
}

func askSealed(node int, question []byte) ([]byte, error) {
	var conn net.Conn
	if err := box.InNetworkOf(node, func() (err error) {
		conn, err = net.Dial("udp", sealed.DNSAddress+":53")
		return err
	}); err != nil {
		return nil, err
	}
	defer conn.Close()
	if _, err := conn.Write(question); err != nil {
		return nil, err
	}
	answer := make([]byte, 4096)
	deadlineErr := conn.SetDeadline(time.Now().Add(time.Second))
	size, err := conn.Read(answer)
	return answer[:size], cmp.Or(deadlineErr, err)
}

// cutReaper returns the command that changes the route which keeps a node from control.
func (r *Release) cutReaper(change string) []string {
	return []string{"ip", "route", change, "unreachable", r.ControlAddress}
}

// LetReaperThrough has a suite of [Site.TestAtNode] run under the reaper, until the test ends.
func (r *Release) LetReaperThrough(tb testing.TB) {
	tb.Helper()
	must(tb, r.Command(r.cutReaper("delete")...).Run())
	tb.Cleanup(func() { must(tb, r.Command(r.cutReaper("replace")...).Run()) })
}
