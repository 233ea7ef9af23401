package s3store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

var errStalled = errors.New("the server has stalled")

// A watch is the context of one request, which ends if the server keeps it waiting
// too long. A deadline wouldn't do, as a large object on a slow link takes hours.
type watch struct {
	context.Context
	cancel  context.CancelCauseFunc
	timer   *time.Timer
	timeout time.Duration
}

func (s *Store) newWatch(ctx context.Context) *watch {
	w := &watch{timeout: s.timeout}
	w.Context, w.cancel = context.WithCancelCause(ctx)
	w.timer = time.AfterFunc(s.timeout, func() { w.cancel(errStalled) })
	return w
}

// call makes one request under a watch.
func (s *Store) call(ctx context.Context, request func(*watch) error) error {
	w := s.newWatch(ctx)
	defer w.end()
	return w.explain(request(w))
}

func (w *watch) restart() { w.timer.Reset(w.timeout) }

func (w *watch) pause() { w.timer.Stop() }

func (w *watch) end() {
	w.pause()
	w.cancel(nil)
}

func (w *watch) explain(err error) error {
	if err != nil && errors.Is(context.Cause(w), errStalled) {
		return fmt.Errorf("%w for %s", errStalled, w.timeout)
	}
	return err
}

// watchedBody counts each read of a request's body as progress.
type watchedBody struct {
	io.ReadSeeker
	watch *watch
}

func (b watchedBody) Read(p []byte) (int, error) {
	b.watch.restart()
	return b.ReadSeeker.Read(p)
}
