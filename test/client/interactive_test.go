//go:build linux

package client_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/iofunc"

	"github.com/glovebox-sh/glovebox/client"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

func (w *world) testInteractive(t *testing.T) {
	ctx := t.Context()
	fails(t, errorOf(w.Conversation("plain").Start(ctx, client.ProcessSpec{Shell: "true"})), client.ErrForbidden)
	equal(t, "the tools", len(must(w.Tools(ctx, "interactive"))(t)), 12)
	id := must(w.CreateSandbox(ctx, client.SandboxSpec{ConfigurationID: "interactive"}))(t).ID
	w.useLongOutput(t, id)
	for _, box := range []*client.Sandbox{w.Conversation("interactive").WithConfiguration("interactive"), w.Sandbox(id)} {
		useProcesses(t, box)
		useCells(t, box)
		useBackgroundTools(t, box)
		succeed(t, box.Destroy(ctx))
	}
	for _, r := range w.sent {
		if strings.HasSuffix(r.URL.Path, "/input") && r.Header.Get("Idempotency-Key") != "" {
			t.Fatal("input has a key, which costs the server a record for each keystroke")
		}
	}
}

func useProcesses(t *testing.T, box *client.Sandbox) {
	ctx := t.Context()
	start := func(spec client.ProcessSpec) *client.Process { return box.Process(must(box.Start(ctx, spec))(t).ID()) }
	cat := start(client.ProcessSpec{Shell: `cat; echo "$WORD $PWD" >&2; exit 3`, Stdin: true, Dir: "/tmp", Env: map[string]string{"WORD": "in"}, Tag: "cat"})
	equal(t, "the code while it runs", must(cat.Get(ctx))(t).ExitCode, -1)
	input := cat.Input(ctx)
	must(io.WriteString(input, "a\xff"))(t)
	succeed(t, input.Close())
	info := must(cat.Wait(ctx))(t)
	equal(t, "the process", []any{info.State, info.ExitCode, info.Tag, info.OutputBytes, info.EndedAt.IsZero()}, []any{"finished", 3, "cat", 10, false})
	equal(t, "the output", *must(cat.OutputSoFar(ctx, 0))(t), client.ProcessOutput{Stdout: "a\xff", Stderr: "in /tmp\n", Next: 10, Complete: true})
	var stdout, stderr strings.Builder
	must(cat.Follow(ctx, client.Following{Stdout: &stdout, Stderr: &stderr}))(t)
	equal(t, "the streams", []string{stdout.String(), stderr.String()}, []string{"a\xff", "in /tmp\n"})
	equal(t, "the tag in the list", must(box.Processes(ctx))(t)[len(must(box.Processes(ctx))(t))-1].Tag, "cat")

	terminal := start(client.ProcessSpec{Shell: "trap 'stty size' USR1; stty size; while :; do sleep .05; done 2>/dev/null", Terminal: &client.TerminalSize{Columns: 80, Rows: 24}})
	output := terminal.Output(ctx, 0)
	screen := bufio.NewReader(output)
	equal(t, "the size", must(screen.ReadString('\n'))(t), "24 80\r\n")
	succeed(t, terminal.Resize(ctx, client.TerminalSize{Columns: 40, Rows: 10}))
	succeed(t, terminal.Signal(ctx, "SIGUSR1"))
	equal(t, "the new size", must(screen.ReadString('\n'))(t), "10 40\r\n")
	succeed(t, output.Close())
	fails(t, errorOf(screen.ReadByte()), context.Canceled)

	// Neither of these kills it.
	broken := errors.New("the disk is full")
	fails(t, errorOf(terminal.Follow(ctx, client.Following{Stdout: iofunc.Writer(func([]byte) (int, error) { return 0, broken })})), broken)
	impatient, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	fails(t, errorOf(terminal.Wait(impatient)), context.DeadlineExceeded)
	equal(t, "the state", must(terminal.Get(ctx))(t).State, "running")
	succeed(t, terminal.Kill(ctx))
	equal(t, "the reason", must(terminal.Wait(ctx))(t).KilledBy, "CANCELLED")
}

// useLongOutput has three times what a node keeps go each way.
func (w *world) useLongOutput(t *testing.T, sandboxID string) {
	ctx, sent := t.Context(), make([]byte, 3<<20)
	rand.Read(sent)
	var cuts atomic.Int64
	choppy := w.through(t, func(to io.Writer, from io.Reader) bool {
		_, err := io.CopyN(to, from, 1<<20)
		if err == nil {
			cuts.Add(1)
		}
		return errors.Is(err, io.EOF)
	})
	must(w.Sandbox(sandboxID).WriteFile(ctx, "random", bytes.NewReader(sent), 0o644))(t)
	cat := must(w.Sandbox(sandboxID).Start(ctx, client.ProcessSpec{Args: []string{"cat", "random"}, Followed: true}))(t)
	output := cat.Output(ctx, 0)
	defer output.Close()
	equal(t, "whether all came", bytes.Equal(must(io.ReadAll(output))(t), sent), true)

	cat = choppy.Sandbox(sandboxID).Process(cat.ID())
	fails(t, errorOf(cat.Follow(ctx, client.Following{})), client.ErrOutputSkipped)
	var rest bytes.Buffer
	var skipped int64
	must(cat.Follow(ctx, client.Following{Stdout: &rest, Skipped: func(count int64) { skipped += count }}))(t)
	equal(t, "whether there was a gap, then the rest, in spite of cuts", []bool{skipped > 0, bytes.Equal(rest.Bytes(), sent[skipped:]), cuts.Load() > 1}, []bool{true, true, true})

	compare := must(w.Sandbox(sandboxID).Start(ctx, client.ProcessSpec{Args: []string{"cmp", "random", "-"}, Stdin: true, Timeout: time.Minute}))(t)
	input := compare.Input(ctx)
	must(input.Write(sent))(t)
	succeed(t, input.Close())
	equal(t, "cmp's code", must(compare.Wait(ctx))(t).ExitCode, 0)
}

func useCells(t *testing.T, box *client.Sandbox) {
	ctx := t.Context()
	own := must(box.CreateContext(ctx, client.ContextSpec{ID: "own", Dir: "/tmp"}))(t)
	var streamed strings.Builder
	result := must(box.RunCell(ctx, client.Cell{ContextID: own.ID, Code: "import os, time\nos.write(1, b'\\xff')\nx = os.getcwd()\nx", Stdout: &streamed}))(t)
	equal(t, "the cell", []any{result.Text(), result.Stdout, streamed.String(), result.ExecutionCount, result.Error == nil}, []any{"'/tmp'", "\xff", "\xff", 1, true})
	equal(t, "the kept result", must(box.CellResult(ctx, result.CellID))(t).Text(), "'/tmp'")
	equal(t, "the attached result", must(box.AttachCell(ctx, result.CellID, nil, nil))(t).Stdout, "\xff")
	equal(t, "a late cancel", must(box.CancelCell(ctx, result.CellID))(t).KilledBy, "")
	fails(t, errorOf(box.Result(ctx, result.CellID)), client.ErrNotFound)

	// Giving up interrupts the cell, and keeps the state.
	impatient, cancel := context.WithCancel(ctx)
	defer cancel()
	var id string
	result, err := box.RunCell(impatient, client.Cell{
		ContextID: own.ID, Code: "print('begun', flush=True)\ntime.sleep(300)", Started: func(cellID string) { id = cellID },
		Stdout: iofunc.Writer(func(data []byte) (int, error) {
			if impatient.Err() == nil {
				fails(t, errorOf(box.CellResult(ctx, id)), client.ErrRunning)
			}
			cancel()
			return len(data), nil
		}),
	})
	fails(t, err, context.Canceled)
	equal(t, "the reason", result.KilledBy, "CANCELLED")
	equal(t, "x", must(box.RunCell(ctx, client.Cell{ContextID: own.ID, Code: "x"}))(t).Text(), "'/tmp'")

	succeed(t, box.RestartContext(ctx, own.ID))
	equal(t, "the interpreter", must(box.Contexts(ctx))(t)[0].ProcessID, "")
	equal(t, "the error", must(box.RunCell(ctx, client.Cell{ContextID: own.ID, Code: "x"}))(t).Error.Error(), "NameError: name 'x' is not defined")
	succeed(t, box.DeleteContext(ctx, own.ID))
	equal(t, "the contexts", len(must(box.Contexts(ctx))(t)), 0)
}

func useBackgroundTools(t *testing.T, box *client.Sandbox) {
	call := func(name, arguments string) product.Document {
		t.Helper()
		return product.Document(must(box.CallTool(t.Context(), client.ToolCall{Name: "sandbox." + name, Arguments: json.RawMessage(arguments)}))(t))
	}
	call("run_cell", `{"code": "6 * 7"}`).Has(t, "text", "42")
	process := `{"process_id": "` + call("start_process", `{"command": ["cat"], "wait_seconds": 0}`).Get("process_id") + `"`
	call("write_process", process+`, "text": "hi"}`)
	call("read_process", process+`, "wait_seconds": 60}`).Has(t, "stdout", "hi", "state", "running")
	call("stop_process", process+`}`)
	call("list_processes", `{}`).Has(t, "processes.1.command", "cat", "processes.1.killed_by", "CANCELLED")
}
