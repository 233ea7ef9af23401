//go:build linux

package chart

import (
	"bytes"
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

	"github.com/vishvananda/netns"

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
	service := s.Kubectl(tb, "get", "service", "--namespace", Namespace, Name, "--output=jsonpath={.spec.clusterIP}")
	route := func(change string) {
		if output, err := inNetwork(node, "ip", "route", change, "unreachable", service).CombinedOutput(); err != nil {
			tb.Fatalf("ip route: %v: %s", err, output)
		}
	}
	route("add")
	defer route("delete")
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
	network, err := netns.GetFromPid(node)
	must(tb, err)
	asking := s.ListenPacket(tb, "udp", "127.0.0.1:53")
	var forwarding sync.WaitGroup
	forwarding.Go(func() {
		// The thread is never unlocked, and so ends here.
		runtime.LockOSThread()
		message := make([]byte, 4096)
		for err := netns.Set(network); err == nil; {
			var size int
			var asker net.Addr
			if size, asker, err = asking.ReadFrom(message); err == nil {
				if answer := askSealed(message[:size]); answer != nil {
					_, err = asking.WriteTo(answer, asker)
				}
			}
		}
	})
	return func() {
		asking.Close()
		forwarding.Wait()
		network.Close()
	}
}

// askSealed returns nil while no sealed test is running.
func askSealed(question []byte) []byte {
	conn, err := net.Dial("udp", sealed.DNSAddress+":53")
	if err != nil {
		return nil
	}
	defer conn.Close()
	answer := make([]byte, 4096)
	_, err = conn.Write(question)
	if err != nil || conn.SetDeadline(time.Now().Add(time.Second)) != nil {
		return nil
	}
	size, err := conn.Read(answer)
	if err != nil {
		return nil
	}
	return answer[:size]
}
