//go:build linux

package sealed

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// The environment tells a process that it was started to run a body. It is
// never taken as evidence that the process is sealed.
const (
	testVariable    = "GLOVEBOX_SEALED_TEST"
	receiptVariable = "GLOVEBOX_SEALED_RECEIPT"
)

// Run runs body on a sealed network, and fails t unless body returns and passes.
//
// Namespaces belong to threads and goroutines wander, so Run starts the test
// binary again, for this test alone, in new network, mount, PID and UTS
// namespaces. Whatever body starts or mounts ends with it, or with this
// process. Cgroups are the machine's own, so real sandboxes can start.
//
// In a pod of the cluster rig, whose network is sealed already, it keeps that
// network, so that the pod's own process sees the decoys too.
//
// The rest of the test function runs in both processes. So call Run once in a
// test, as its last statement, and fill any cache that needs a download first.
func Run(t *testing.T, body func(t *testing.T, network *Network)) {
	t.Helper()
	run(t, body, testFlags(t), t.Output())
}

// Measure is [Run] for a benchmark without sub-benchmarks, whose body runs once.
// It passes on the metrics that body reports.
func Measure(b *testing.B, body func(b *testing.B, network *Network)) {
	b.Helper()
	var output strings.Builder
	defer func() {
		if b.Failed() {
			b.Log(output.String())
		}
	}()
	run(b, body, []string{"-test.run=^$", "-test.bench=^" + b.Name() + "$", "-test.benchtime=1x"}, &output)
	for _, metric := range regexp.MustCompile(`\t *([0-9.]+) (\S+)`).FindAllStringSubmatch(output.String(), -1) {
		value, _ := strconv.ParseFloat(metric[1], 64) // The pattern admits only numbers.
		b.ReportMetric(value, metric[2])
	}
	b.ReportMetric(0, "ns/op")
}

func run[T testing.TB](t T, body func(T, *Network), flags []string, output io.Writer) {
	t.Helper()
	switch name := os.Getenv(testVariable); name {
	case "":
		if err := relaunch(t, flags, output); err != nil {
			t.Fatalf("sealed: %v", err)
		}
	case t.Name():
		runBody(t, body)
	default:
		t.Fatalf("sealed: Run is nested: this process was started for %s", name)
	}
}

func runBody[T testing.TB](t T, body func(T, *Network)) {
	t.Helper()
	if err := verifySealed(); err != nil {
		t.Fatalf("sealed: refusing to run: %v", err)
	}
	if err := replaceHostFiles(t.TempDir()); err != nil {
		t.Fatalf("sealed: %v", err)
	}
	body(t, newNetwork(t))
	if err := os.WriteFile(os.Getenv(receiptVariable), nil, 0o600); err != nil {
		t.Fatalf("sealed: %v", err)
	}
}

func relaunch(t testing.TB, flags []string, output io.Writer) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	// A test binary also exits 0 when its test is skipped or never found.
	receipt := filepath.Join(t.TempDir(), "body-returned")

	// The shell stays as PID 1, to reap orphans as a real host's init would.
	cmd := exec.Command("/bin/sh", "-c", `"$@"; exit`, "sh", self)
	cmd.Args = append(cmd.Args, flags...)
	cmd.Env = append(os.Environ(), testVariable+"="+t.Name(), receiptVariable+"="+receipt)
	cmd.Stdout = output
	cmd.Stderr = cmd.Stdout
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS,
		Pdeathsig:  syscall.SIGKILL,
	}
	if inRigPod() {
		cmd.SysProcAttr.Cloneflags &^= syscall.CLONE_NEWNET
	}

	// Pdeathsig fires when the starting thread ends, not its process.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("create namespaces, which needs root: %w", err)
	}
	if err := cmd.Wait(); err != nil {
		return fmt.Errorf("the test failed: %w", err)
	}
	if _, err := os.Stat(receipt); err != nil {
		return errors.New("the body did not run to its end")
	}
	return nil
}

// testFlags returns the flags that make the test binary run t alone, in the
// way that this process was asked to.
func testFlags(t *testing.T) []string {
	levels := strings.Split(t.Name(), "/")
	for i, level := range levels {
		levels[i] = "^" + regexp.QuoteMeta(level) + "$"
	}
	flags := []string{
		"-test.run=" + strings.Join(levels, "/"),
		fmt.Sprint("-test.v=", testing.Verbose()),
	}
	if deadline, ok := t.Deadline(); ok {
		// The stacks worth reading after a hang are the child's, so it times out first.
		flags = append(flags, fmt.Sprint("-test.timeout=", time.Until(deadline)*9/10))
	}
	flag.Visit(func(f *flag.Flag) {
		if !strings.HasPrefix(f.Name, "test.") || f.Name == "test.short" || f.Name == "test.gocoverdir" {
			flags = append(flags, fmt.Sprintf("-%s=%s", f.Name, f.Value))
		}
	})
	return flags
}
