package sandboxes

import (
	"bytes"
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/wire/filewire"
)

// scriptedTool is a file tool that says what it is told to, a piece at each read, and then nothing.
type scriptedTool struct {
	sandbox.Node
	output []byte
	piece  int
	delay  time.Duration
	end    *sandbox.ProcessEnd
	killed bool
}

func (s *scriptedTool) ReadProcess(_ context.Context, _ sandbox.Handle, _ string, read sandbox.ProcessRead) (sandbox.ProcessOutput, error) {
	rest := s.output[read.Offset:]
	if len(rest) == 0 && s.end == nil {
		time.Sleep(read.Wait)
	}
	time.Sleep(s.delay)
	data := rest[:min(len(rest), s.piece)]
	output := sandbox.ProcessOutput{Chunks: []sandbox.Chunk{{Stream: sandbox.Stdout, Data: data}}, Next: read.Offset + int64(len(data))}
	if len(rest) == 0 {
		output.Info.End = s.end
	}
	return output, nil
}

func (*scriptedTool) WriteProcess(context.Context, sandbox.Handle, string, sandbox.ProcessInput) error {
	return nil
}

func (s *scriptedTool) SignalProcess(_ context.Context, _ sandbox.Handle, _ string, signal sandbox.Signal) error {
	s.killed = signal == sandbox.SignalKill
	return nil
}

func (s *scriptedTool) list(ctx context.Context) ([]Entry, error) {
	tool := newFileTool(s, sandbox.Handle{}, "id", `"/tmp"`)
	defer tool.end(ctx)
	return tool.entries(ctx, "/tmp", listBounds{depth: 2, entries: 3})
}

func listingOf(entries ...filewire.Entry) []byte {
	return append(filewire.Message{Entries: entries}.Encode(), filewire.Message{Done: true}.Encode()...)
}

func TestAFileToolIsNotTrusted(t *testing.T) {
	file := func(name string) filewire.Entry { return filewire.Entry{Name: name, Mode: 0o100644} }
	for name, test := range map[string]struct {
		tool scriptedTool
		want error
	}{
		"an honest answer":  {scriptedTool{output: listingOf(file("a"), file("a/b"))}, nil},
		"garbage":           {scriptedTool{output: []byte("not a message")}, errTampered},
		"a name outside":    {scriptedTool{output: listingOf(file("../a"))}, errTampered},
		"a name too deep":   {scriptedTool{output: listingOf(file("a/b/c"))}, errTampered},
		"no kind":           {scriptedTool{output: listingOf(filewire.Entry{Name: "a"})}, errTampered},
		"empty messages":    {scriptedTool{output: bytes.Repeat(filewire.Message{}.Encode(), 9)}, errTampered},
		"too many entries":  {scriptedTool{output: listingOf(slices.Repeat([]filewire.Entry{file("a")}, 4)...)}, errTooMany},
		"past its window":   {scriptedTool{output: slices.Concat(listingOf(file("a")), make([]byte, filewire.Window)), piece: 2 * filewire.Window}, errTampered},
		"silence":           {scriptedTool{}, errStalled},
		"a trickle":         {scriptedTool{output: listingOf(file("a")), piece: 1, delay: toolPatience / 4}, errStalled},
		"a failure unknown": {scriptedTool{output: filewire.Message{Done: true, Failure: "SandboxGone", Detail: "\x1b[2J"}.Encode()}, sandbox.ErrConflict},
		"a read-only root":  {scriptedTool{output: filewire.Message{Done: true, Failure: filewire.ReadOnly}.Encode()}, fault.Forbidden},
	} {
		synctest.Test(t, func(t *testing.T) {
			if test.tool.piece == 0 {
				test.tool.piece = 7
			}
			_, err := test.tool.list(t.Context())
			if !errors.Is(err, test.want) || err != nil && strings.Contains(err.Error(), "\x1b") || !test.tool.killed {
				t.Errorf("%s: got %v, want %v; the tool, which never left, was killed: %t", name, err, test.want, test.tool.killed)
			}
		})
	}
}

func TestAKilledFileToolSaysWhy(t *testing.T) {
	tool := scriptedTool{end: &sandbox.ProcessEnd{KilledBy: sandbox.KilledMemory}}
	if _, err := tool.list(t.Context()); err == nil || !strings.Contains(err.Error(), "MEMORY") {
		t.Errorf("got %v", err)
	}
}

func TestAFileToolsLongListingTakesATurn(t *testing.T) {
	for count, want := range map[int]int{shortListing: 0, shortListing + 2: 1} {
		output := append(bytes.Repeat(filewire.Message{Entries: []filewire.Entry{{Name: "a", Mode: 0o100644}}}.Encode(), count), filewire.Message{Done: true}.Encode()...)
		tool, taken, left := newFileTool(&scriptedTool{output: output, piece: filewire.Window}, sandbox.Handle{}, "id", `"/tmp"`), 0, 0
		tool.longListing = func(context.Context) (func(), error) { taken++; return func() { left++ }, nil }
		if entries, err := tool.entries(t.Context(), "/tmp", listBounds{depth: 1, entries: count}); len(entries) != count || taken != want || left != want {
			t.Errorf("got %d of %d entries (%v), with %d turns taken and %d left", len(entries), count, err, taken, left)
		}
	}
}

func FuzzFileToolAnswer(f *testing.F) {
	f.Add(listingOf(filewire.Entry{Name: "a/b", Mode: 0o120777, Target: "c", TargetMode: 0o40755}))
	f.Fuzz(func(t *testing.T, output []byte) {
		tool := scriptedTool{output: output, piece: filewire.Window, end: &sandbox.ProcessEnd{}}
		entries, _ := tool.list(t.Context())
		if len(entries) > 3 || slices.ContainsFunc(entries, func(e Entry) bool { return !strings.HasPrefix(path.Clean(e.Path), "/tmp/") || e.SizeBytes < 0 }) {
			t.Errorf("it took %+v", entries)
		}
	})
}

func TestTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var all turns
		var leaves []func()
		for _, id := range append(slices.Repeat([]string{"a"}, toolCalls.atOnce), "b") {
			leave, err := all.take(t.Context(), toolCalls, id)
			if err != nil {
				t.Fatal(err)
			}
			leaves = append(leaves, leave)
		}
		if _, err := all.take(t.Context(), toolCalls, "a"); !errors.Is(err, fault.QuotaExceeded) {
			t.Errorf("one more got %v", err)
		}
		for _, leave := range leaves {
			leave()
		}
		if len(all.queues) > 0 {
			t.Errorf("%d queues are left", len(all.queues))
		}
	})
}

func TestRegions(t *testing.T) {
	for name, want := range map[string]string{
		"/workspace": ".", "/workspace/a/b": "a/b", "/workspaces": "/workspaces", "/": "/", "/tmp/x": "/tmp/x",
		"": "", "a": "", "//a": "", "/workspace/": "", "/workspace/../etc": "", "/tmp/../workspace": "", "/a\x00": "", "/" + strings.Repeat("a", 256): "",
	} {
		region, got, err := Filesystem{}.regionOf(name)
		if _, isOutside := region.(outside); got != want || (err != nil) != (want == "") || isOutside != path.IsAbs(want) {
			t.Errorf("%q is %q in %T (%v), want %q", name, got, region, err, want)
		}
	}
}
