package library

import (
	"context"
	"errors"
	"io"

	"github.com/glovebox-sh/glovebox/internal/control/images"
	"github.com/glovebox-sh/glovebox/internal/iofunc"

	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

type installKey struct {
	node   sandbox.Images
	digest sandbox.Digest
}

// An install is the work of one caller, for which others may wait.
type install struct {
	done chan struct{}
	// These are set before done is closed.
	image sandbox.Image
	err   error
	// finished is false if the caller gave up, which says nothing of the image.
	finished bool
}

// Install makes sure that a node has an image. If it does, that costs one call to
// the node and nothing else. Concurrent calls with equal nodes, which must be
// comparable, share one transfer. The node's errors come back as they are.
//
// It doesn't ask whose the image is: the digest must come from [Library.Resolve].
func (l *Library) Install(ctx context.Context, node sandbox.Images, digest sandbox.Digest) (sandbox.Image, error) {
	if image, err := node.Image(ctx, digest); !errors.Is(err, sandbox.ErrNotFound) {
		return image, err
	}
	key := installKey{node, digest}
	for {
		work, isNew := l.join(key)
		if isNew {
			return l.lead(ctx, key, work)
		}
		select {
		case <-ctx.Done():
			return sandbox.Image{}, ctx.Err()
		case <-work.done:
		}
		if work.finished {
			return work.image, work.err
		}
	}
}

func (l *Library) join(key installKey) (work *install, isNew bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if isNew = l.installs[key] == nil; isNew {
		l.installs[key] = &install{done: make(chan struct{})}
	}
	return l.installs[key], isNew
}

func (l *Library) lead(ctx context.Context, key installKey, work *install) (sandbox.Image, error) {
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.installs, key)
		close(work.done)
	}()
	work.image, work.err = l.transfer(ctx, key.node, key.digest)
	work.finished = ctx.Err() == nil
	return work.image, work.err
}

func (l *Library) transfer(ctx context.Context, node sandbox.Images, digest sandbox.Digest) (sandbox.Image, error) {
	// Another transfer may have ended since the node was asked.
	if image, err := node.Image(ctx, digest); !errors.Is(err, sandbox.ErrNotFound) {
		return image, err
	}
	shared, localErr := l.shared()
	if images.Holds(shared, digest) {
		return send(ctx, node, digest, func(w io.Writer) error { return hideLocal(l.local.Export(ctx, digest, w)) })
	}
	stored, err := l.db.HeldImage(ctx, digest)
	switch {
	case err == nil:
		return send(ctx, node, digest, func(w io.Writer) error { return l.readChunks(ctx, stored, w, nil) })
	case !errors.Is(err, store.ErrNoRecord):
		return sandbox.Image{}, err
	case localErr != nil:
		return sandbox.Image{}, localErr
	}
	return sandbox.Image{}, sandbox.ErrNotFound.Errorf("the image %s is no longer here; pull or import it again", digest)
}

// send installs what write produces.
func send(ctx context.Context, node sandbox.Images, digest sandbox.Digest, write func(io.Writer) error) (sandbox.Image, error) {
	r, w := io.Pipe()
	// failed gets a failure before the node can see it, and so before the node returns.
	failed, done := make(chan error, 1), make(chan struct{})
	go func() {
		defer close(done)
		var refused bool
		err := write(iofunc.Writer(func(data []byte) (int, error) {
			n, err := w.Write(data)
			refused = err != nil
			return n, err
		}))
		if err != nil && !refused {
			failed <- err
		}
		w.CloseWithError(err)
	}()
	image, err := node.InstallImage(ctx, digest, r)
	if err != nil && ctx.Err() == nil && len(failed) > 0 {
		err = <-failed // The node saw only a broken stream.
	}
	r.Close() // The node may stop reading at any point.
	<-done
	return image, err
}
