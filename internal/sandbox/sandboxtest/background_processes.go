package sandboxtest

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/wire/filewire"
)

func (t backgroundTest) streamsAndEnds() {
	spec := script(`echo "$$ $PWD $V"; printf 'a\377\000' >&2; cat; exit 3`, withStdin, func(p *sandbox.Process) {
		p.WorkingDirectory, p.Environment, p.Tag = "/tmp", map[string]string{"V": "v"}, "tag"
	})
	p := t.spawn(spec)
	p.expect(fmt.Sprint(p.PID, " /tmp v\n")).wantEcho()
	if again := t.spawn(spec); again.PID != p.PID || again.Tag != "tag" || len(t.alive()) != 1 {
		t.Errorf("starting it again gave %+v, and %d are alive", again.ProcessInfo, len(t.alive()))
	}
	t.wantError("resizing a pipe", t.node.ResizeProcess(t.Context(), t.handle, p.ID, sandbox.TerminalSize{Columns: 1, Rows: 1}), sandbox.ErrConflict)
	large := bytes.Repeat([]byte("0123456789"), 60_000)
	t.must(t.node.WriteProcess(t.Context(), t.handle, p.ID, sandbox.ProcessInput{Data: large, Close: true}))
	if p.wantEnd(3); !bytes.Equal(p.stdout, large) || string(p.stderr) != "a\xff\x00" {
		t.Errorf("got %d bytes of %d, and %q", len(p.stdout), len(large), p.stderr)
	}
	t.wantError("writing after the end", p.write("x"), sandbox.ErrConflict)
	p.signal(sandbox.SignalKill).wantEnd(3)

	t.spawn(script(`cat`)).wantEnd(0)
	t.spawn(script(`trap 'exit 7' TERM; echo up; sleep 100 & wait`)).expect("up").signal(sandbox.SignalTerminate).wantEnd(7)
	sleeper := t.spawn(script(`echo up; exec sleep 100`)).expect("up")
	t.wantError("writing without stdin", sleeper.write("x"), sandbox.ErrConflict)
	sleeper.signal(sandbox.SignalInterrupt).wantEnd(130)
	t.spawn(script(`sleep 100`, func(p *sandbox.Process) { p.Timeout = 200 * time.Millisecond })).wantEnd(sandbox.KilledTimeout)
	for program, code := range map[string]int{"no-such-tool": 127, "/no/such/tool": 127, "/etc/passwd": 126} {
		if p := t.spawn(sandbox.Process{ID: rand.Text(), Argv: []string{program}}).wantEnd(code); !strings.Contains(string(p.stderr), program) {
			t.Errorf("%s: stderr is %q", program, p.stderr)
		}
	}
}

func (t backgroundTest) badProcessesAreRefused() {
	for name, test := range map[string]struct {
		change func(*sandbox.Process)
		want   sandbox.Code
	}{
		"no program":           {func(p *sandbox.Process) { p.Argv = nil }, sandbox.ErrRejected},
		"an interpreter":       {func(p *sandbox.Process) { p.Kind = sandbox.KindInterpreter }, sandbox.ErrRejected},
		"an empty terminal":    {func(p *sandbox.Process) { p.Terminal = &sandbox.TerminalSize{} }, sandbox.ErrRejected},
		"the network":          {func(p *sandbox.Process) { p.Network = true }, sandbox.ErrRejected},
		"a passed deadline":    {func(p *sandbox.Process) { p.RunDeadline = time.Now() }, sandbox.ErrRejected},
		"a climbing directory": {func(p *sandbox.Process) { p.WorkingDirectory = ".." }, sandbox.ErrWorkspaceEscape},
		"a missing directory":  {func(p *sandbox.Process) { p.WorkingDirectory = "nope" }, sandbox.ErrNotFound},
		"a missing absolute":   {func(p *sandbox.Process) { p.WorkingDirectory = "/nope" }, sandbox.ErrNotFound},
	} {
		_, err := t.node.LaunchProcess(t.Context(), t.handle, script("true", test.change))
		t.wantError(name, err, test.want)
	}
	if all, err := t.node.Processes(t.Context(), t.handle); err != nil || len(all) > 0 {
		t.Errorf("the refusals left %+v, %v", all, err)
	}
	_, err := t.node.ReadProcess(t.Context(), t.handle, "unknown", sandbox.ProcessRead{})
	t.wantError("reading an unknown one", err, sandbox.ErrNotFound)
	p := t.spawn(script("true")).wantEnd(0)
	_, err = t.node.ReadProcess(t.Context(), t.handle, p.ID, sandbox.ProcessRead{Offset: 1})
	t.wantError("reading past the end", err, sandbox.ErrRejected)
	t.wantError("an unknown signal", t.node.SignalProcess(t.Context(), t.handle, p.ID, "SIGNOPE"), sandbox.ErrRejected)
}

const webServer = `import http.server as h; s = h.HTTPServer(("127.0.0.1", 8000), h.SimpleHTTPRequestHandler); print("up", flush=True); s.serve_forever()`

const fetch = `python3 -c 'import urllib.request as r; print(r.urlopen("http://localhost:8000/f").read().decode(), end="")'`

func (t backgroundTest) besideCommands() {
	caller, leave := context.WithCancel(t.Context())
	info, err := t.node.LaunchProcess(caller, t.handle, sandbox.Process{ID: "server", Argv: []string{"python3", "-c", webServer}})
	leave()
	t.must(err)
	server := (&followed{backgroundTest: t, ProcessInfo: info}).expect("up")
	// The end of a command takes its own processes, and no others.
	for range 2 {
		t.wantExit(t.run(`echo page > f; setsid sleep 987 & `+fetch), 0, "page\n")
	}
	t.wantExit(t.run(`grep -l '98[7]' /proc/[0-9]*/cmdline`), 1, "")

	hanging, cancel := context.WithCancel(t.Context())
	wait := t.start(hanging, t.handle, t.hang())
	t.spawn(script(fetch)).expect("page").wantEnd(0)
	cancel()
	result, err := wait()
	t.must(err)
	t.wantKill(result, sandbox.KilledCancelled, "begun")
	t.wantExit(t.run(fetch), 0, "page\n")

	// Neither the process nor a read of it is a use of the sandbox.
	t.eventually("the sandbox is idle", func() bool {
		_, err := t.node.ReadProcess(t.Context(), t.handle, server.ID, sandbox.ProcessRead{})
		t.must(err)
		expiry, err := t.node.Expire(t.Context(), t.handle, 100*time.Millisecond)
		t.must(err)
		return expiry.Ended
	})
	_, err = t.node.ReadProcess(t.Context(), t.handle, server.ID, sandbox.ProcessRead{})
	t.wantError("reading after the end", err, sandbox.ErrGone)
}

func (t backgroundTest) childrenLinger() {
	bystander := t.spawn(script("cat", withStdin))
	p := t.spawn(script(`(setsid sleep 987 &); echo left`)).expect("left").wantEnd(0)
	const search = `grep -al '^sleep.98[7]' /proc/[0-9]*/cmdline | wc -l`
	t.eventually("the daemon runs", func() bool { return string(t.run(search).Stdout) == "1\n" })
	if !p.Lingering || !slices.Contains(t.alive(), p.ID) {
		t.Errorf("a process that left a daemon is %+v", p.ProcessInfo)
	}
	p.signal(sandbox.SignalKill).wantEnd(0)
	t.wantExit(t.run(search), 0, "0\n")
	bystander.wantEcho()

	t.spawn(script(`(until [ -e /tmp/go ]; do sleep .05; done) &`)).wantEnd(0)
	t.wantExit(t.run(`touch /tmp/go`), 0, "")
	t.eventually("only the bystander is alive", func() bool { return slices.Equal(t.alive(), []string{bystander.ID}) })
}

func (t backgroundTest) unreadOutput() {
	const size = 6 << 20
	flood := fmt.Sprint("yes 0123456 | head -c ", size)
	p := t.spawn(script(flood))
	output, err := t.node.ReadProcess(t.Context(), t.handle, p.ID, sandbox.ProcessRead{MaxBytes: size, Wait: sandbox.MaxProcessWait, UntilEnd: true})
	t.must(err)
	var kept []byte
	for _, chunk := range output.Chunks {
		kept = append(kept, chunk.Data...)
	}
	whole := bytes.Repeat([]byte("0123456\n"), size/8)
	if !output.Complete() || len(kept) > sandbox.ProcessOutputBytes || len(kept) < sandbox.ProcessOutputBytes/2 || !bytes.Equal(kept, whole[output.Skipped:]) {
		t.Errorf("the node skipped %d bytes and kept %d, of %+v", output.Skipped, len(kept), output.Info)
	}
	if p := t.spawn(script(flood, func(p *sandbox.Process) { p.Awaited = true })).wantEnd(0); !bytes.Equal(p.stdout, whole) {
		t.Errorf("a reader got %d bytes of %d", len(p.stdout), size)
	}
	// A process that waits for its reader can still be killed.
	t.spawn(script("yes", func(p *sandbox.Process) { p.Awaited = true })).expect("y").signal(sandbox.SignalKill)
	t.wantUsable(t.handle)
}

func (t backgroundTest) terminal() {
	shell := t.spawn(sandbox.Process{ID: "shell", Argv: []string{"bash", "--norc"}, Terminal: &sandbox.TerminalSize{Columns: 100, Rows: 30}})
	say := func(line, want string) {
		t.Helper()
		t.must(shell.write(line))
		shell.expect(want)
	}
	say("stty size; echo $TERM > /dev/tty\r", "30 100\r\nxterm-256color\r\n")
	const watcher = `import os, signal, time; signal.signal(signal.SIGWINCH, lambda *_: print(*os.get_terminal_size())); print("watch" + "ing"); time.sleep(100)`
	say("python3 -c '"+watcher+"'\r", "watching")
	t.must(t.node.ResizeProcess(t.Context(), t.handle, shell.ID, sandbox.TerminalSize{Columns: 132, Rows: 43}))
	shell.expect("132 43")
	say("\x03", "KeyboardInterrupt")
	say("echo status-$?\r", "status-130")
	t.wantError("closing a terminal's input", t.node.WriteProcess(t.Context(), t.handle, shell.ID, sandbox.ProcessInput{Close: true}), sandbox.ErrConflict)
	t.must(shell.write("exit 5\r"))
	shell.wantEnd(5)
}

func (t backgroundTest) fileTool() {
	tool := t.spawn(sandbox.Process{ID: "tool", Kind: sandbox.KindFileTool, Argv: []string{filewire.Mkdir, "/tmp/made/here"}, Stdin: true})
	if answer, err := filewire.Receive(bytes.NewReader(tool.wantEnd(0).stdout)); err != nil || !answer.Done || answer.Failure != "" {
		t.Errorf("the tool said %+v, %v", answer, err)
	}
	t.wantExit(t.run(`test -O /tmp/made/here && echo ours`), 0, "ours\n")
}

func (t backgroundTest) grantsAreExclusive() {
	for name, grant := range map[string]func(*sandbox.Command){
		"an approval": func(c *sandbox.Command) { c.Approved = true },
		"the bridge":  func(c *sandbox.Command) { c.Bridge = true },
	} {
		granted := t.hang()
		grant(&granted)
		for _, source := range []string{"sleep 100", "(setsid sleep 100 &)"} {
			p := t.spawn(script(source))
			if source[0] == '(' {
				p.wantEnd(0)
			}
			_, err := t.node.Execute(t.Context(), t.handle, granted, nil)
			t.wantError(name+" beside "+source, err, sandbox.ErrConflict)
			p.signal(sandbox.SignalKill)
		}
		t.wantCell(t.cell("1"), 0, "1")
		_, err := t.node.Execute(t.Context(), t.handle, granted, nil)
		t.wantError(name+" beside an interpreter", err, sandbox.ErrConflict)
		t.must(t.node.RestartContext(t.Context(), t.handle, sandbox.DefaultContext))

		running, cancel := context.WithCancel(t.Context())
		wait := t.start(running, t.handle, granted)
		_, err = t.node.LaunchProcess(t.Context(), t.handle, script("true"))
		t.wantError("a process beside "+name, err, sandbox.ErrConflict)
		_, err = t.node.Execute(t.Context(), t.handle, cellCommand("1"), nil)
		t.wantError("a cell beside "+name, err, sandbox.ErrConflict)
		_, err = t.node.CreateContext(t.Context(), t.handle, sandbox.CellContext{ID: "other"})
		t.wantError("a context beside "+name, err, sandbox.ErrConflict)
		cancel()
		_, err = wait()
		t.must(err)
	}
	t.spawn(script("true")).wantEnd(0)
}

// holder takes so many MiB, slowly enough for any meter, and then acts as cat.
func holder(mebibytes int) sandbox.Process {
	source := fmt.Sprintf("import sys, time\nheld = [(b'x' * (5 << 20), time.sleep(.01)) for _ in range(%d)]\nprint('holding')\nfor line in sys.stdin: print(line)", mebibytes/5)
	return sandbox.Process{ID: rand.Text(), Argv: []string{"python3", "-uc", source}, Stdin: true}
}

func (t backgroundTest) limitsAreShared() {
	bystander := t.spawn(script("cat", withStdin))
	// Each fits alone. The larger has to go, although it came first.
	larger := t.spawn(holder(170)).expect("holding")
	smaller := t.spawn(holder(110))
	larger.wantEnd(sandbox.KilledMemory)
	smaller.expect("holding").wantEcho()
	smaller.signal(sandbox.SignalKill).wantEnd(sandbox.KilledCancelled)

	const forker = `for i in $(seq %d); do sleep 100 & done; echo forked; wait`
	larger = t.spawn(script(fmt.Sprintf(forker, 50))).expect("forked")
	t.spawn(script(`python3 -c '
import os, time
for _ in range(20):
    try: os.fork() or (time.sleep(100), os._exit(0))
    except OSError: pass
time.sleep(100)'`))
	larger.wantEnd(sandbox.KilledPIDs)
	bystander.wantEcho()
	t.wantUsable(t.handle)
	if alive := t.alive(); len(alive) != 2 {
		t.Errorf("%d processes are alive, want the two smaller", len(alive))
	}
}
