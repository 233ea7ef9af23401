//go:build linux

package e2e

import (
	"bytes"
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

func shellWithTimeout(script string, timeout time.Duration) sandbox.Command {
	command := product.Command("sh", "-c", script)
	command.Timeout = timeout
	return command
}

// otherProcesses lists what runs in the sandbox, besides the guest and the lister.
func otherProcesses(t *testing.T, box *product.Sandbox) string {
	t.Helper()
	return box.Output(t, "sh", "-c", `for p in /proc/[0-9]*; do [ $p = /proc/1 ] || [ $p = /proc/$$ ] || cat $p/cmdline $p/stat || true; done`)
}

func TestProcessLifetime(t *testing.T) {
	node := startHostNode(t)
	for name, test := range map[string]func(*testing.T, *product.Sandbox){
		"a child that holds the pipe doesn't hold the result": func(t *testing.T, box *product.Sandbox) {
			wantExit(t, box.Execute(t, shellWithTimeout("sleep 300 & echo up", time.Minute)), 0, "up\n")
		},
		"a timeout keeps the output so far": func(t *testing.T, box *product.Sandbox) {
			result := box.Execute(t, shellWithTimeout("echo a; sleep 20; echo b", time.Second))
			if !result.TimedOut || string(result.Stdout) != "a\n" || result.Duration < time.Second {
				t.Errorf("after %s: %s", result.Duration, product.Describe(result))
			}
		},
		"a timeout ends background children": func(t *testing.T, box *product.Sandbox) {
			wantKill(t, box.Execute(t, shellWithTimeout("(touch began; sleep 3; touch late) & wait", time.Second)), sandbox.KilledTimeout, "")
			wantExit(t, box.Shell(t, "sleep 5; ls"), 0, "began\n")
		},
		"cancelling ends a child in a session of its own": func(t *testing.T, box *product.Sandbox) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			command := product.Command("sh", "-c", "setsid sh -c 'echo both; exec sleep 987' & sleep 986")
			result, err := node.Execute(ctx, box.Handle, command, func(sandbox.Event) { cancel() })
			must(t, err)
			wantKill(t, result, sandbox.KilledCancelled, "both\n")
		},
		"ignoring SIGTERM doesn't help": func(t *testing.T, box *product.Sandbox) {
			result := box.Execute(t, shellWithTimeout(`trap "" TERM; while :; do seq 2000; sleep .05; done`, time.Second))
			wantKill(t, result, sandbox.KilledTimeout, "1\n2\n")
		},
		"a signal of its own is an exit code": func(t *testing.T, box *product.Sandbox) {
			wantExit(t, box.Shell(t, "kill -TERM $$"), 143, "")
			wantExit(t, box.Shell(t, "kill -KILL $$"), 137, "")
		},
		"killing everything spares the guest": func(t *testing.T, box *product.Sandbox) {
			wantExit(t, box.Shell(t, "kill -KILL -1; kill -STOP 1; kill -KILL 1; echo still"), 0, "still\n")
		},
		"a stopped command is still killed": func(t *testing.T, box *product.Sandbox) {
			wantKill(t, box.Execute(t, shellWithTimeout("kill -STOP $$", time.Second)), sandbox.KilledTimeout, "")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			box := node.NewSandbox(t)
			box.Output(t, "touch", "/tmp/same-boot")
			test(t, box)
			if left := otherProcesses(t, box); left != "" {
				t.Errorf("still running: %q", left)
			}
			// So it was the guest that did it, and not a reboot.
			box.Output(t, "test", "-e", "/tmp/same-boot")
		})
	}
}

func TestStreamsAreBytes(t *testing.T) {
	box := startHostNode(t).NewSandbox(t)
	wantExit(t, box.Execute(t, product.Command("printf", `a\377\000b`)), 0, "a\xff\x00b")
	wantExit(t, box.Execute(t, product.Command("printf", `\n\nx\r\n\ny`)), 0, "\n\nx\r\n\ny")
	wantExit(t, box.Execute(t, product.Command("printf", "%s", "caf\xe9 $HOME `id`")), 0, "caf\xe9 $HOME `id`")
	wantExit(t, box.Shell(t, "echo a > /dev/stdout; cat /dev/stdin"), 0, "a\n")

	halfMiB := bytes.Repeat([]byte("0123456789abcde\xff"), 32<<10)
	for _, test := range []struct {
		argv  []string
		stdin []byte
		want  string
	}{
		{[]string{"cat"}, halfMiB, string(halfMiB)},
		{[]string{"true"}, halfMiB, ""},
		{[]string{"wc", "-c"}, make([]byte, 50<<20), "52428800\n"},
	} {
		command := product.Command(test.argv...)
		command.Stdin = test.stdin
		wantExit(t, box.Execute(t, command), 0, test.want)
	}
	// A byte at a time, for longer than the node's allowance of frames would last.
	wantExit(t, box.Execute(t, product.Command("python3", "-c", "import os\nfor _ in range(50000): os.write(1, b'x'); os.write(2, b'y')")), 0, strings.Repeat("x", 50000))
}

func TestTheCLIDoesNotWaitForItsOwnStdin(t *testing.T) {
	install := product.Install(t)
	stdin, neverClosed, err := os.Pipe()
	must(t, err)
	defer stdin.Close()
	defer neverClosed.Close()
	for script, want := range map[string]string{"echo hi": "hi\n", "cat; echo end": "end\n"} {
		cmd := install.Command("run", "--timeout", "60s", "--", "sh", "-c", script)
		cmd.Stdin = stdin
		wantOutcome(t, product.Finish(t, cmd), 0, want, "")
	}
}

func TestThereIsNoHiddenTimeout(t *testing.T) {
	t.Parallel()
	wantOutcome(t, product.Install(t).Glovebox(t, "run", "--timeout", "60s", "--", "sleep", "35"), 0, "", "")
}

func TestWhatIsMissingIsNamed(t *testing.T) {
	node := startHostNode(t)
	box := node.NewSandbox(t)
	command := product.Command("true")
	command.WorkingDirectory = "nope"
	if _, err := node.Execute(t.Context(), box.Handle, command, nil); !errors.Is(err, sandbox.ErrNotFound) || !strings.Contains(err.Error(), `directory "nope"`) {
		t.Errorf("a missing directory gave %v", err)
	}
	box.Put(t, "planted", "#!/bin/sh\necho planted\n")
	box.Output(t, "sh", "-c", "cp planted tool; chmod +x tool")
	for program, code := range map[string]int{"no-such-tool": 127, "/no/such/tool": 127, "tool": 127, "/workspace/planted": 126, "/etc": 126} {
		result := box.Execute(t, product.Command(program))
		wantExit(t, result, code, "")
		if !strings.Contains(string(result.Stderr), program) {
			t.Errorf("%s is not named in %q", program, result.Stderr)
		}
	}
}
