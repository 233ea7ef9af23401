//go:build linux

// Package cli tests the command line by the transcripts in testdata, which run
// the built programs on real gVisor. Each has an installation of its own, and
// fails if it leaves anything on the machine.
//
// Beside testscript's own commands, a transcript has:
//
//	glovebox ARG...              must exit with 0
//	exits CODE PROGRAM ARG...    must exit with CODE
//	refused TEXT PROGRAM ARG...  must exit with 125, and say only one line, with TEXT and a fix
//	terminal PROGRAM ARG...      must exit with 0; stdout is what a terminal received
//	registry USER PASSWORD       serves the test image as $IMAGE, from $REGISTRY, with $DIGEST
//
// $DATA is the installation's data directory.
package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/registry"
	"github.com/glovebox-sh/glovebox/test/rig/testimage"
)

func TestTranscripts(t *testing.T) {
	// The transcripts check modes.
	previous := syscall.Umask(0o022)
	t.Cleanup(func() { syscall.Umask(previous) })
	testscript.Run(t, testscript.Params{
		Dir: "testdata", Setup: install, RequireUniqueNames: true,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"glovebox": command(0, func(ts *testscript.TestScript, args []string) { expectExit(ts, 0, "glovebox", args) }),
			"exits":    command(2, exits),
			"refused":  command(2, refused),
			"terminal": command(1, terminal),
			"registry": command(2, serveImage),
		},
	})
}

func command(leastArgs int, run func(*testscript.TestScript, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated || len(args) < leastArgs {
			ts.Fatalf("this command takes no !, and at least %d arguments", leastArgs)
		}
		run(ts, args)
	}
}

type testKey struct{}

// install puts on PATH a glovebox that can't fall back on the default data directory.
func install(env *testscript.Env) error {
	tb := env.T().(testing.TB)
	installation := product.Install(tb)
	env.Values[testKey{}] = tb
	env.Setenv("DATA", installation.DataDir)
	env.Setenv("PATH", installation.WorkDir+":"+env.Getenv("PATH"))
	script := fmt.Sprintf("#!/bin/sh\nexec '%s/glovebox' --data-dir '%s' \"$@\"\n", installation.Programs, installation.DataDir)
	// A process forked meanwhile would hold the file open, and exec would fail with ETXTBSY.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(filepath.Join(installation.WorkDir, "glovebox"), []byte(script), 0o755)
}

func expectExit(ts *testscript.TestScript, want int, program string, args []string) {
	var got int
	err := ts.Exec(program, args...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		got = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if got != want {
		ts.Fatalf("the exit code is %d, want %d", got, want)
	}
}

func exits(ts *testscript.TestScript, args []string) {
	code, err := strconv.Atoi(args[0])
	ts.Check(err)
	expectExit(ts, code, args[1], args[2:])
}

var causeAndFix = regexp.MustCompile(`^glovebox: [^\n]+; [^\n]+\n$`)

func refused(ts *testscript.TestScript, args []string) {
	expectExit(ts, 125, args[1], args[2:])
	if said := ts.ReadFile("stderr"); ts.ReadFile("stdout") != "" || !causeAndFix.MatchString(said) || !strings.Contains(said, args[0]) {
		ts.Fatalf("want only one line on stderr, with %q and a fix", args[0])
	}
}

func terminal(ts *testscript.TestScript, args []string) {
	// Through env, since Go would look the program up on the test's own PATH.
	cmd := exec.Command("env", args...)
	cmd.Dir, cmd.Env = ts.MkAbs("."), []string{"PATH=" + ts.Getenv("PATH")}
	screen, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 120})
	ts.Check(err)
	defer screen.Close()
	// A terminal ends with EIO, not EOF.
	if _, err = io.Copy(ts.Stdout(), screen); errors.Is(err, syscall.EIO) {
		err = nil
	}
	ts.Check(errors.Join(err, cmd.Wait()))
}

func serveImage(ts *testscript.TestScript, args []string) {
	tb := ts.Value(testKey{}).(testing.TB)
	server := registry.StartPrivate(tb, args[0], args[1])
	pushed := server.PushTarball(tb, "team/tools:1", testimage.Tarball(tb), "PATH=/workspace/bin:/usr/bin", "FLAVOUR=test", "NPM_TOKEN=baked-in")
	ts.Setenv("REGISTRY", server.Host)
	ts.Setenv("IMAGE", pushed.Ref)
	ts.Setenv("DIGEST", pushed.Digest)
}
