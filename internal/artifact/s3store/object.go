package s3store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/minio/minio-go/v7"

	"github.com/glovebox-sh/glovebox/internal/artifact"
)

// Open implements [artifact.Store]. Reads end with ctx.
func (s *Store) Open(ctx context.Context, tenant, id string) (io.ReadSeekCloser, error) {
	key, err := s.key(tenant, id)
	if err != nil {
		return nil, err
	}
	var info minio.ObjectInfo
	err = s.call(ctx, func(w *watch) (err error) {
		info, err = s.client.StatObject(w, s.bucket, key, minio.StatObjectOptions{})
		return err
	})
	if hasCode(err, minio.NoSuchKey) {
		// The reply to a HEAD has no body to say whether it is the bucket that is missing.
		return nil, cmp.Or(s.Check(ctx), artifact.ErrNotFound)
	} else if err != nil {
		return nil, artifact.Unavailable(ctx, err)
	}
	return &object{ctx: ctx, store: s, key: key, etag: info.ETag, size: info.Size}, nil
}

// object asks for its bytes at the first read, and again after a seek.
type object struct {
	ctx          context.Context
	store        *Store
	key, etag    string
	size, offset int64

	// body is nil between requests. It began at start.
	body  io.ReadCloser
	start int64
	watch *watch
}

func (o *object) Read(p []byte) (int, error) {
	for o.offset < o.size {
		n, err := o.readBody(p)
		o.offset += int64(n)
		if err == nil {
			return n, nil
		}
		err = o.watch.explain(err)
		_ = o.Close()
		// Servers hang up on a slow reader. Ask for the rest, as long as asking brings some.
		if o.offset == o.start || errors.Is(err, errStalled) {
			return n, artifact.Unavailable(o.ctx, err)
		} else if n > 0 {
			return n, nil
		}
	}
	return 0, io.EOF
}

func (o *object) readBody(p []byte) (int, error) {
	if o.body == nil {
		if err := o.request(); err != nil {
			return 0, err
		}
	}
	// The time between reads is the reader's, and not the server's.
	o.watch.restart()
	defer o.watch.pause()
	return o.body.Read(p)
}

func (o *object) request() error {
	o.watch, o.start = o.store.newWatch(o.ctx), o.offset
	var options minio.GetObjectOptions
	if err := errors.Join(options.SetRange(o.offset, o.size-1), options.SetMatchETag(o.etag)); err != nil {
		return err
	}
	body, info, _, err := o.store.client.GetObject(o.watch, o.store.bucket, o.key, options)
	if o.body = body; err == nil && info.Size != o.size-o.offset {
		return fmt.Errorf("the server offered %d bytes for a range of %d", info.Size, o.size-o.offset)
	}
	return err
}

func (o *object) Seek(offset int64, whence int) (int64, error) {
	switch whence {
	case io.SeekCurrent:
		offset += o.offset
	case io.SeekEnd:
		offset += o.size
	}
	if offset < 0 {
		return 0, errors.New("seek before the start of an object")
	}
	if offset != o.offset {
		_ = o.Close()
		o.offset = offset
	}
	return offset, nil
}

// Close ends the request, if there is one. It never fails.
func (o *object) Close() error {
	if o.body != nil {
		_ = o.body.Close()
		o.body = nil
	}
	if o.watch != nil {
		o.watch.end()
	}
	return nil
}
