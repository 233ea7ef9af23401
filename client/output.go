package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"
)

// ErrOutputSkipped means that a part of a process's output is no longer kept.
var ErrOutputSkipped = errors.New("the server keeps only a process's latest output")

// Following says where a process's output goes.
type Following struct {
	// Offset is where to begin. It counts the bytes of both streams.
	Offset int64
	// Stdout and Stderr may be nil. They are called from the goroutine that called Follow.
	Stdout, Stderr io.Writer
	// Skipped, if set, is told of bytes that are no longer kept, in their place among
	// the rest. Otherwise such a gap is [ErrOutputSkipped].
	Skipped func(bytes int64)
}

// Follow copies the process's output until the program has finished, and then
// describes it. A process that is ahead waits for Follow, up to five seconds at a
// time. A lost connection resumes at the same byte, if that is still within the
// latest 1 MiB. Ending ctx, or a writer's failure, leaves the process running.
func (p *Process) Follow(ctx context.Context, to Following) (*ProcessInfo, error) {
	c := p.sandbox.client
	for retrier := (retrier{limit: c.retries}); ; {
		began, from := time.Now(), to.Offset
		var attached bool
		info, err := follow[ProcessInfo](ctx, c, p.request(http.MethodGet, "events").with("after", strconv.FormatInt(from, 10)), func(event streamEvent) error {
			attached = true
			return to.handle(c, event)
		})
		if failed, ok := errors.AsType[writeError](err); ok {
			return nil, failed.error
		} else if err == nil {
			return info, nil
		}
		if to.Offset > from || attached && time.Since(began) > steadyStream {
			retrier.failures = 0
		}
		if err := retrier.pause(ctx, err); err != nil {
			return nil, err
		}
	}
}

// writeError keeps a writer's failure from being taken for one of the connection's, and retried.
type writeError struct{ error }

func (f *Following) handle(c *Client, event streamEvent) error {
	to, known := map[string]io.Writer{"stdout": f.Stdout, "stderr": f.Stderr, "skipped": nil}[event.name]
	if !known {
		return nil
	}
	end, err := strconv.ParseInt(event.id, 10, 64)
	if err != nil || end <= f.Offset {
		return c.foreign(fmt.Errorf("output after the offset %d has the id %.40q", f.Offset, event.id))
	}
	count := end - f.Offset
	switch f.Offset = end; {
	case event.name == "skipped" && f.Skipped == nil:
		return fmt.Errorf("%w, and the %d bytes before the offset %d are gone; begin there, or start it as Followed", ErrOutputSkipped, count, end)
	case event.name == "skipped":
		f.Skipped(count)
	case to != nil:
		output, err := decode[outputText](c, event.data)
		if err != nil {
			return err
		}
		if _, err := io.WriteString(to, output.exact()); err != nil {
			return writeError{fmt.Errorf("writing the process's %s: %w", event.name, err)}
		}
	}
	return nil
}

// outputText is a piece of a stream, as the server sends it.
type outputText struct {
	Text   string `json:"text"`
	Base64 []byte `json:"base64"`
}

func (o outputText) exact() string { return exact(o.Text, o.Base64) }

// Output is [Process.Follow] as a reader of both streams, which ends when the program
// has finished. Close it when done.
func (p *Process) Output(ctx context.Context, offset int64) io.ReadCloser {
	ctx, cancel := context.WithCancel(ctx)
	reader, writer := io.Pipe()
	stop := context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	go func() {
		defer stop()
		_, err := p.Follow(ctx, Following{Offset: offset, Stdout: writer, Stderr: writer})
		writer.CloseWithError(err)
	}()
	return outputReader{reader, cancel}
}

type outputReader struct {
	io.Reader

	cancel context.CancelFunc
}

func (r outputReader) Close() error {
	r.cancel()
	return nil
}

// ProcessOutput is what a process has written from an offset on.
type ProcessOutput struct {
	Stdout, Stderr string
	// Skipped counts the bytes before these that are no longer kept.
	Skipped int64
	// Next is the offset at which to read on.
	Next int64
	// Complete says that the program has finished, and this holds the last of its output.
	Complete bool
}

// OutputSoFar returns the output from an offset on, without waiting for more.
func (p *Process) OutputSoFar(ctx context.Context, offset int64) (*ProcessOutput, error) {
	wire, err := fetch[struct {
		Skipped  int64 `json:"skipped_bytes"`
		Next     int64 `json:"next_offset"`
		Complete bool  `json:"complete"`
		Chunks   []struct {
			outputText

			Stream string `json:"stream"`
		} `json:"chunks"`
	}](ctx, p.sandbox.client, p.request(http.MethodGet, "output").with("offset", strconv.FormatInt(offset, 10)))
	if err != nil {
		return nil, err
	}
	streams := map[string][]byte{}
	for _, chunk := range wire.Chunks {
		streams[chunk.Stream] = append(streams[chunk.Stream], chunk.exact()...)
	}
	return &ProcessOutput{Stdout: string(streams["stdout"]), Stderr: string(streams["stderr"]), Skipped: wire.Skipped, Next: wire.Next, Complete: wire.Complete}, nil
}
