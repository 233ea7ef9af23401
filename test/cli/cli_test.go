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
//	serve SETTINGS ARG...        starts a server at $SERVER, on a free port, in place of any other; it gets $LOGIN
//	certificate SETTINGS         adds tls to a settings file; $CA is the authority's file
//	remote ARG...                is glovebox with $SERVER named and no data directory; also a program
//	keep NAME                    sets a variable to the last command's stdout, which must be one line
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

	"github.com/glovebox-sh/glovebox/test/rig/certs"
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
			"glovebox":    command(0, func(ts *testscript.TestScript, args []string) { expectExit(ts, 0, "glovebox", args) }),
			"exits":       command(2, exits),
			"refused":     command(2, refused),
			"terminal":    command(1, terminal),
			"registry":    command(2, serveImage),
			"serve":       command(1, serve),
			"certificate": command(1, addCertificate),
			"remote":      command(0, func(ts *testscript.TestScript, args []string) { expectExit(ts, 0, "remote", args) }),
			"keep":        command(1, keep),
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

type (
	testKey   struct{}
	serverKey struct{}
)

// install puts on PATH a glovebox that can't fall back on the default data directory,
// and a remote that can't fall back on the default server.
func install(env *testscript.Env) error {
	tb := env.T().(testing.TB)
	installation := product.Install(tb)
	env.Values[testKey{}] = tb
	env.Values[serverKey{}] = installation.NewServer(tb)
	env.Setenv("DATA", installation.DataDir)
	env.Setenv("PATH", installation.WorkDir+":"+env.Getenv("PATH"))
	script := fmt.Sprintf("#!/bin/sh\nexec '%s/glovebox' --data-dir '%s' \"$@\"\n", installation.Programs, installation.DataDir)
	remote := fmt.Sprintf("#!/bin/sh\nexport GLOVEBOX_SERVER=\"${SERVER:?}\"\nexec '%s/glovebox' \"$@\"\n", installation.Programs)
	// A process forked meanwhile would hold the file open, and exec would fail with ETXTBSY.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return errors.Join(
		os.WriteFile(filepath.Join(installation.WorkDir, "glovebox"), []byte(script), 0o755),
		os.WriteFile(filepath.Join(installation.WorkDir, "remote"), []byte(remote), 0o755))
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
	cmd.Dir, cmd.Env = ts.MkAbs("."), []string{"PATH=" + ts.Getenv("PATH"), "SERVER=" + ts.Getenv("SERVER")}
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

func serve(ts *testscript.TestScript, args []string) {
	server := ts.Value(serverKey{}).(*product.Server)
	server.Settings, server.Env = ts.ReadFile(args[0]), []string{"LOGIN=" + ts.Getenv("LOGIN")}
	server.Start(ts.Value(testKey{}).(testing.TB), args[1:]...)
	ts.Setenv("SERVER", server.URL)
}

func addCertificate(ts *testscript.TestScript, args []string) {
	tb := ts.Value(testKey{}).(testing.TB)
	authority := certs.NewAuthority(tb, ts.MkAbs("."))
	pair := authority.Issue(tb)
	settings := fmt.Sprintf("%stls: {certificate_file: %q, key_file: %q}\n", ts.ReadFile(args[0]), pair.CertificateFile, pair.KeyFile)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(settings), 0o644))
	ts.Setenv("CA", authority.File)
}

func keep(ts *testscript.TestScript, args []string) {
	line, ended := strings.CutSuffix(ts.ReadFile("stdout"), "\n")
	if !ended || line == "" || strings.Contains(line, "\n") {
		ts.Fatalf("stdout is not one line")
	}
	ts.Setenv(args[0], line)
}
