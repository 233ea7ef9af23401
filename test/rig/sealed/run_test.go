//go:build linux

package sealed_test

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/glovebox-sh/glovebox/test/rig/sealed"
)

// These tests watch Run from outside. Each starts itself again with this
// variable set, and then plays the test that is being watched.
const roleVariable = "SEALED_TEST_ROLE"

func watched(t *testing.T, role string) *exec.Cmd {
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), roleVariable+"="+role, "TMPDIR="+t.TempDir())
	return cmd
}

func expectFailure(t *testing.T, cmd *exec.Cmd, want string) {
	t.Helper()
	output, err := cmd.CombinedOutput()
	if err == nil || !strings.Contains(string(output), want) {
		t.Errorf("want a failure that says %q; got %v:\n%s", want, err, output)
	}
}

func TestOnlyAPassingBodyPasses(t *testing.T) {
	if role := os.Getenv(roleVariable); role != "" {
		sealed.Run(t, func(t *testing.T, _ *sealed.Network) {
			switch role {
			case "fail":
				t.Error("the body's complaint")
			case "panic":
				panic("the body's panic")
			case "exit":
				os.Exit(0)
			case "nest":
				t.Run("inner", func(t *testing.T) { sealed.Run(t, nil) })
			}
		})
		return
	}
	expectFailure(t, watched(t, "fail"), "the body's complaint")
	expectFailure(t, watched(t, "panic"), "the body's panic")
	expectFailure(t, watched(t, "exit"), "did not run to its end")
	expectFailure(t, watched(t, "nest"), "Run is nested")
}

func TestExactlyOneTestIsRunAgain(t *testing.T) {
	for _, name := range []string{"a", "ab", "a", "a+ (b|c)/d"} {
		t.Run(name, func(t *testing.T) {
			sealed.Run(t, func(t *testing.T, _ *sealed.Network) {
				if host, err := os.Hostname(); host != "sealed" {
					t.Errorf("host name = %q, %v", host, err)
				}
			})
		})
	}
}

func TestRefusesWhateverTheEnvironmentClaims(t *testing.T) {
	if role := os.Getenv(roleVariable); role != "" {
		if role == "with a link" {
			if err := netlink.LinkAdd(&netlink.Veth{Name: "stray0", PeerName: "stray1"}); err != nil {
				t.Fatal(err)
			}
		}
		sealed.Run(t, func(t *testing.T, _ *sealed.Network) { t.Fatal("the body ran") })
		return
	}

	const net, others = syscall.CLONE_NEWNET, syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS
	for _, claim := range []struct {
		role       string
		namespaces uintptr
		refusal    string
	}{
		{"plain", 0, "the net namespace is shared"},
		{"plain", net | others, "the mnt namespace is shared"},
		{"with a link", net | others | syscall.CLONE_NEWNS, "the network is not new: it has the interface stray"},
	} {
		cmd := watched(t, claim.role)
		cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `"$@"; exit`, "sh"}, cmd.Args...)
		cmd.Env = append(cmd.Env, "GLOVEBOX_SEALED_TEST="+t.Name())
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: claim.namespaces}
		expectFailure(t, cmd, "refusing to run: "+claim.refusal)
	}
}

func TestEverythingDiesWithTheTest(t *testing.T) {
	if path := os.Getenv(roleVariable); path != "" {
		sealed.Run(t, func(t *testing.T, _ *sealed.Network) {
			err := exec.Command("setsid", "sh", "-c", `exec >"$0"; echo; exec sleep infinity`, path).Run()
			t.Errorf("the daemon ended: %v", err)
		})
		return
	}

	path := filepath.Join(t.TempDir(), "fifo")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := watched(t, path)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	daemon, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer daemon.Close()
	if _, err := daemon.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}

	if err := cmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	// The pipe ends only when the daemon, its one writer, is dead.
	if _, err := daemon.Read(make([]byte, 1)); err != io.EOF {
		t.Errorf("read = %v, want EOF", err)
	}
}
