package tools

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/glovebox-sh/glovebox/internal/artifact"
	"github.com/glovebox-sh/glovebox/internal/control/artifacts"
	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/idempotency"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// excerpted is what became of a stream.
type excerpted struct {
	cut bool
	// whole is nil if the stream was not cut, or could not be stored.
	whole *artifact.Ref
}

// spillTimeout keeps a store that is down from holding a result back for long.
const spillTimeout = 20 * time.Second

// streams returns a result's output, within the inline limit.
func (r *Running) streams(ctx context.Context, result sandbox.Result) Streams {
	stdout, stderr := r.excerpt(ctx, string(sandbox.Stdout), &result.Stdout), r.excerpt(ctx, string(sandbox.Stderr), &result.Stderr)
	streams := newStreams(result)
	streams.StdoutArtifact, streams.StdoutTruncated = stdout.whole, stdout.cut || result.StdoutTruncated
	streams.StderrArtifact, streams.StderrTruncated = stderr.whole, stderr.cut || result.StderrTruncated
	return streams
}

// store makes an artifact of a part of the output. Each hold makes the same one of a name.
func (r *Running) store(ctx context.Context, name, extension, mediaType string, data []byte) (artifact.Ref, error) {
	ctx, cancel := context.WithTimeout(ctx, spillTimeout)
	defer cancel()
	box := r.Sandbox
	writer := r.call.config.Artifacts.Writer(auth.Principal{Tenant: box.Tenant, Owner: box.Owner}, artifacts.Source{
		ID: idempotency.Derive(r.CommandID, name), Origin: artifact.ToolOutput, Trust: artifact.Untrusted,
		RunID: box.RunID, SandboxID: box.ID, ConversationID: box.ConversationID,
	})
	ref, err := writer.Write(ctx, artifact.Draft{Content: bytes.NewReader(data), Filename: name + "." + extension, MediaType: mediaType, Trust: artifact.Untrusted})
	if err != nil {
		r.call.config.Log.WarnContext(ctx, "can't store a command's output", "sandbox", box.ID, "command", r.CommandID, "error", err)
	}
	return ref, err
}

// excerpt replaces a stream that is over the inline limit, and stores all of it.
// The command has run, so a failure to store must not cost the caller its result.
func (r *Running) excerpt(ctx context.Context, name string, data *[]byte) excerpted {
	limit := r.call.inline()
	if len(*data) <= limit {
		return excerpted{}
	}
	mediaType := "text/plain; charset=utf-8"
	if !utf8.Valid(*data) {
		mediaType = "application/octet-stream"
	}
	ref, err := r.store(ctx, name, "txt", mediaType, *data)
	head, tail := ends(*data, limit)
	outcome, rest := excerpted{cut: true, whole: &ref}, fmt.Sprintf("artifact.read has them in the artifact %s, from the offset %d", ref.ID, len(head))
	if err != nil {
		outcome.whole, rest = nil, fmt.Sprintf("they could not be stored (%s), so send long output to a file", fault.Public(err).Code)
	}
	*data = slices.Concat(head, fmt.Appendf(nil, "\n[... %d bytes left out: %s ...]\n", len(*data)-len(head)-len(tail), rest), tail)
	return outcome
}

// ends returns the first 60% and the last 20% of a limit, cut between characters.
func ends(data []byte, limit int) (head, tail []byte) {
	tail = data[len(data)-limit/5:]
	return sandbox.WholeCharacters(data[:limit*3/5]), tail[strayStart(tail):]
}

// strayStart counts the bytes at the start that may be the rest of a character.
func strayStart(data []byte) (count int) {
	for count < min(len(data), utf8.UTFMax-1) && !utf8.RuneStart(data[count]) {
		count++
	}
	return count
}
