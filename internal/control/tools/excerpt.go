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

// excerpt replaces a stream that is over the inline limit, and stores all of it.
// The command has run, so a failure to store must not cost the caller its result.
func (r *Running) excerpt(ctx context.Context, stream sandbox.Stream, data *[]byte) excerpted {
	limit, box := r.call.inline(), r.Sandbox
	if len(*data) <= limit {
		return excerpted{}
	}
	ctx, cancel := context.WithTimeout(ctx, spillTimeout)
	defer cancel()
	mediaType := "text/plain; charset=utf-8"
	if !utf8.Valid(*data) {
		mediaType = "application/octet-stream"
	}
	writer := r.call.config.Artifacts.Writer(auth.Principal{Tenant: box.Tenant, Owner: box.Owner}, artifacts.Source{
		ID: idempotency.Derive(r.CommandID, string(stream)), Origin: artifact.ToolOutput, Trust: artifact.Untrusted,
		RunID: box.RunID, SandboxID: box.ID, ConversationID: box.ConversationID,
	})
	ref, err := writer.Write(ctx, artifact.Draft{Content: bytes.NewReader(*data), Filename: string(stream) + ".txt", MediaType: mediaType, Trust: artifact.Untrusted})
	head, tail := ends(*data, limit)
	outcome, rest := excerpted{cut: true, whole: &ref}, fmt.Sprintf("artifact.read has them in the artifact %s, from the offset %d", ref.ID, len(head))
	if err != nil {
		r.call.config.Log.Warn("can't store a command's output", "sandbox", box.ID, "command", r.CommandID, "error", err)
		outcome.whole, rest = nil, fmt.Sprintf("they could not be stored (%s), so send long output to a file", fault.Public(err).Code)
	}
	*data = slices.Concat(head, fmt.Appendf(nil, "\n[... %d bytes left out: %s ...]\n", len(*data)-len(head)-len(tail), rest), tail)
	return outcome
}

// ends returns the first 60% and the last 20% of a limit, cut between characters.
func ends(data []byte, limit int) (head, tail []byte) {
	tail = data[len(data)-limit/5:]
	return trimEnd(data[:limit*3/5]), tail[strayStart(tail):]
}

// strayStart counts the bytes at the start that may be the rest of a character.
func strayStart(data []byte) (count int) {
	for count < min(len(data), utf8.UTFMax-1) && !utf8.RuneStart(data[count]) {
		count++
	}
	return count
}
