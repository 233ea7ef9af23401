package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// outputRelay copies a command's output to ours, byte for byte.
type outputRelay struct {
	// onFailure is told when our own output can't be written.
	onFailure func(error)
	err       error
	// unfinished says that what shares stderr's screen or file ends in mid-line.
	unfinished bool
}

func (r *outputRelay) write(event sandbox.Event) {
	if r.err != nil || len(event.Data) == 0 {
		return
	}
	to := os.Stdout
	if event.Stream == sandbox.Stderr {
		to = os.Stderr
	}
	if _, err := to.Write(event.Data); err != nil {
		r.err = fmt.Errorf("can't write the command's %s: %w", event.Stream, cause(err))
		r.onFailure(r.err)
	}
	if to == os.Stderr || sharesStderr() {
		r.unfinished = event.Data[len(event.Data)-1] != '\n'
	}
}

// writer returns one stream's way into the relay, which keeps any failure to itself.
func (r *outputRelay) writer(stream sandbox.Stream) io.Writer { return relayWriter{r, stream} }

type relayWriter struct {
	relay  *outputRelay
	stream sandbox.Stream
}

func (w relayWriter) Write(data []byte) (int, error) {
	w.relay.write(sandbox.Event{Stream: w.stream, Data: data})
	return len(data), nil
}

// sharesStderr is asked at each event, and its answer can't change.
var sharesStderr = sync.OnceValue(func() bool {
	stdout, stdoutErr := os.Stdout.Stat()
	stderr, stderrErr := os.Stderr.Stat()
	return stdoutErr == nil && stderrErr == nil && os.SameFile(stdout, stderr)
})

// endLine lets what Glovebox has to say begin on a line of its own.
func (r *outputRelay) endLine(hasSomethingToSay bool) {
	if hasSomethingToSay && r.unfinished {
		fmt.Fprintln(os.Stderr)
		r.unfinished = false
	}
}

// report is what there is to say after a command's output.
type report struct {
	result      sandbox.Result
	bounds      bounds
	showChanges bool
	egressFix   func(egress.Decision) string
	// copyErr is why --out could not copy every file.
	copyErr error
}

// finish says it, and returns how the program ends. The command ran under ctx.
func (r report) finish(ctx context.Context, relay *outputRelay) error {
	if errors.Is(relay.err, syscall.EPIPE) {
		return exitCode(exitBrokenPipe)
	}
	result := r.result
	relay.endLine(r.showChanges && len(result.FilesChanged) > 0 || result.KilledBy != "" || r.copyErr != nil || len(result.EgressRefusals) > 0)
	if r.showChanges {
		printChanges(result)
	}
	printEgressRefusals(result.EgressRefusals, r.egressFix, r.bounds.either("--verbose", "`glovebox egress log`"))
	if result.KilledBy == sandbox.KilledCancelled && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if result.KilledBy != "" {
		say("%s", describeKill(result, r.bounds))
	}
	if err := cmp.Or(relay.err, r.copyErr); err != nil {
		return err
	}
	return exitCodeOf(result)
}

func exitCodeOf(result sandbox.Result) exitCode {
	switch {
	case result.ExitCode != nil:
		return exitCode(*result.ExitCode)
	case result.TimedOut:
		return exitTimeout
	default:
		return exitKilled
	}
}

func describeKill(result sandbox.Result, b bounds) string {
	var why string
	switch result.KilledBy {
	case sandbox.KilledTimeout:
		fix := "raise it with --timeout"
		// On a server the flag can only lower the class's limit.
		if b.onServer && result.Timeout >= time.Duration(b.WallClockSeconds)*time.Second {
			fix = b.raise("--timeout", "wall_clock_seconds")
		} else if b.unknown {
			fix += ", up to the class's limits.wall_clock_seconds"
		}
		why = fmt.Sprintf("it ran past the timeout of %s; %s", result.Timeout, fix)
	case sandbox.KilledMemory:
		why = fmt.Sprintf("it went over the memory limit%s; %s", b.of(b.MemoryBytes), b.raise("--memory", "memory_bytes"))
	case sandbox.KilledPIDs:
		why = fmt.Sprintf("it went over the limit%s on processes and threads; %s", b.of(b.PIDsMax), b.raise("--pids", "pids_max"))
	case sandbox.KilledOutputLimit:
		why = fmt.Sprintf("it went over the output limit%s; %s", b.of(b.outputBytes),
			b.either("raise it with --max-output", "use a policy with a larger output.maximum_bytes"))
	case sandbox.KilledExpired:
		why = b.either(fmt.Sprintf("its sandbox reached the lifetime of %d seconds; raise limits.lifetime_seconds", b.LifetimeSeconds),
			"its sandbox reached the end of its life; use a configuration with a longer maximum_lifetime")
	case sandbox.KilledShutdown:
		why = "the node was told to stop"
	case sandbox.KilledDisk:
		why = map[sandbox.DiskResource]string{
			sandbox.DiskBytes:  fmt.Sprintf("it filled the workspace%s; %s", b.of(b.WorkspaceBytes), b.raise("--disk", "workspace_bytes")),
			sandbox.DiskInodes: fmt.Sprintf("it reached the limit%s on files and folders; %s", b.of(b.InodesMax), b.raise("--inodes", "inodes_max")),
			sandbox.DiskHost: b.either("it was filling the data directory's disk; free some space, or use another --data-dir",
				"it was filling its node's disk; ask the operator to free some space"),
		}[result.Exhausted]
	case sandbox.KilledCancelled:
		why = b.either("its sandbox was destroyed", "someone cancelled it, or destroyed its sandbox")
	}
	return fmt.Sprintf("the command was killed (%s): %s", result.KilledBy, cmp.Or(why, "this version of glovebox knows no more"))
}

// maxChangesShown keeps the list from pushing the output off the screen.
const maxChangesShown = 20

func printChanges(result sandbox.Result) {
	changes := result.FilesChanged
	for _, change := range changes[:min(len(changes), maxChangesShown)] {
		line := fmt.Sprintf("%-8s %s", strings.ToLower(string(change.Change)), printable(change.Path))
		switch {
		case change.Kind != sandbox.KindFile:
			say("%s (%s)", line, change.Kind)
		case change.Change == sandbox.Deleted:
			say("%s", line)
		default:
			say("%s (%s)", line, sandbox.Bytes(change.SizeBytes).Rounded())
		}
	}
	if more := len(changes) - maxChangesShown; result.FilesChangedTruncated {
		say("… and more, past what one result lists")
	} else if more > 0 {
		say("… and %d more, which --json lists", more)
	}
}
