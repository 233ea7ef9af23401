package client

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"
)

// steadyStream is how long a stream with no output must last to count as progress.
const steadyStream = 10 * time.Second

// watcher follows one command or cell, over as many connections as that takes.
type watcher struct {
	client         *Client
	stdout, stderr io.Writer
	// Each of these is called at most once.
	started     func(commandState)
	writeFailed func()
	inlineBytes int64
	// calls is nil without a bridge.
	calls *answerer

	command commandState
	// seen is the id of the last output that was passed on.
	seen     int64
	writeErr error
}

// watch repeats the first request until the command has an id, or wanted ends.
// From then on it attaches by that id. Every request is made under ctx.
func (k execution[R]) watch(wanted, ctx context.Context, w *watcher, r request) (*R, error) {
	for retrier := w.client.retrier(r); ; {
		var attached time.Time
		seen := w.seen
		result, err := follow[R](ctx, w.client, r, func(event streamEvent) error {
			if attached.IsZero() {
				attached = time.Now()
			}
			return w.handle(event)
		})
		if err == nil {
			return result, nil
		}
		if w.seen > seen || !attached.IsZero() && time.Since(attached) > steadyStream {
			retrier.failures = 0
		}
		patience := wanted
		if w.command.id() != "" {
			// By now a conversation may have another sandbox.
			r = w.client.Sandbox(w.command.SandboxID).request(http.MethodGet, k.path, w.command.id(), "events").
				with("after", strconv.FormatInt(w.seen, 10)).withInlineBytes(w.inlineBytes)
			patience = ctx
		}
		if err := retrier.pause(patience, err); err != nil {
			return nil, err
		}
	}
}

func (w *watcher) handle(event streamEvent) error {
	switch {
	case event.name == "started" && w.command.id() == "":
		state, err := decode[commandState](w.client, event.data)
		if err != nil {
			return err
		}
		w.command = *state
		w.started(w.command)
	case event.name == "stdout":
		return w.copy(w.stdout, event)
	case event.name == "stderr":
		return w.copy(w.stderr, event)
	case (event.name == "call" || event.name == "waiting") && w.calls != nil:
		return w.calls.handle(w.command, event)
	}
	return nil
}

func (w *watcher) copy(to io.Writer, event streamEvent) error {
	number, err := strconv.ParseInt(event.id, 10, 64)
	if err != nil {
		return w.client.foreign(fmt.Errorf("output has the id %.40q", event.id))
	} else if number <= w.seen {
		return nil
	}
	if w.seen = number; to == nil {
		return nil
	}
	output, err := decode[outputText](w.client, event.data)
	if err != nil {
		return err
	}
	if _, err := io.WriteString(to, output.exact()); err != nil {
		w.writeErr = fmt.Errorf("writing the command's %s: %w", event.name, err)
		w.stdout, w.stderr = nil, nil
		w.writeFailed()
	}
	return nil
}
