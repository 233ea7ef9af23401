package cli

import (
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/glovebox-sh/glovebox/internal/config"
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
	}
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

func describeKill(result sandbox.Result, settings *config.Settings) string {
	limits := settings.Limits
	var why string
	switch result.KilledBy {
	case sandbox.KilledTimeout:
		why = fmt.Sprintf("it ran past the timeout of %s; raise it with --timeout", result.Timeout)
	case sandbox.KilledMemory:
		why = fmt.Sprintf("it went over the memory limit of %s; raise it with --memory", limits.MemoryBytes)
	case sandbox.KilledPIDs:
		why = fmt.Sprintf("it went over the limit of %d processes and threads; raise it with --pids", limits.PIDsMax)
	case sandbox.KilledOutputLimit:
		why = fmt.Sprintf("it went over the output limit of %s; raise it with --max-output", settings.Output.MaximumBytes)
	case sandbox.KilledExpired:
		why = fmt.Sprintf("its sandbox reached the lifetime of %d seconds; raise limits.lifetime_seconds", limits.LifetimeSeconds)
	case sandbox.KilledShutdown:
		why = "the node was told to stop"
	case sandbox.KilledDisk:
		why = map[sandbox.DiskResource]string{
			sandbox.DiskBytes:  fmt.Sprintf("it filled the workspace's %s; raise the limit with --disk", limits.WorkspaceBytes),
			sandbox.DiskInodes: fmt.Sprintf("it reached the limit of %d files and folders; raise it with --inodes", limits.InodesMax),
			sandbox.DiskHost:   "it was filling the data directory's disk; free some space, or use another --data-dir",
		}[result.Exhausted]
	default:
		why = "its sandbox was destroyed"
	}
	return fmt.Sprintf("the command was killed (%s): %s", result.KilledBy, why)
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
