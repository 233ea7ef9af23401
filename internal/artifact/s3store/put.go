package s3store

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"io"

	"github.com/minio/minio-go/v7"

	"github.com/glovebox-sh/glovebox/internal/artifact"
)

// partBytes is the smallest part that S3 takes, and all that a Put holds in memory.
// S3 takes 10,000 of them.
const partBytes = 5 << 20

// Put implements [artifact.Store]. Content under 5 MiB takes one request.
func (s *Store) Put(ctx context.Context, tenant, id string, content io.Reader, options artifact.PutOptions) (artifact.Stored, error) {
	key, err := s.key(tenant, id)
	if err != nil {
		return artifact.Stored{}, err
	}
	meter := artifact.NewMeter(ctx, content, options)
	current := &part{content: meter}
	switch err = current.next(); {
	case err != nil:
	case current.last:
		err = s.putWhole(ctx, key, current)
	default:
		err = s.putParts(ctx, key, current)
	}
	return meter.Outcome(err)
}

// Each body goes with a signed Content-MD5 in place of a SHA-256, which not every server checks.
var putOptions = minio.PutObjectOptions{DisableContentSha256: true}

func (s *Store) putWhole(ctx context.Context, key string, whole *part) error {
	return s.call(ctx, func(w *watch) error {
		_, err := s.client.PutObject(w, s.bucket, key, whole.body(w), whole.size(), whole.digest(), "", putOptions)
		return err
	})
}

func (s *Store) putParts(ctx context.Context, key string, current *part) (err error) {
	var uploadID string
	if err := s.call(ctx, func(w *watch) (err error) {
		uploadID, err = s.client.NewMultipartUpload(w, s.bucket, key, putOptions)
		return err
	}); err != nil {
		return err
	}
	defer func() {
		// A stalled server would only keep the caller waiting again.
		if err != nil && !errors.Is(err, errStalled) {
			_ = s.abort(context.WithoutCancel(ctx), key, uploadID) // What is left, Delete finds.
		}
	}()

	var parts []minio.CompletePart
	for current.size() > 0 {
		if err := s.call(ctx, func(w *watch) error {
			sent, err := s.client.PutObjectPart(w, s.bucket, key, uploadID, len(parts)+1, current.body(w), current.size(),
				minio.PutObjectPartOptions{Md5Base64: current.digest(), DisableContentSha256: true})
			parts = append(parts, minio.CompletePart{PartNumber: sent.PartNumber, ETag: sent.ETag})
			return err
		}); err != nil {
			return err
		}
		if err := current.next(); err != nil {
			return err
		}
	}
	return s.call(ctx, func(w *watch) error {
		_, err := s.client.CompleteMultipartUpload(w, s.bucket, key, uploadID, parts, putOptions)
		return err
	})
}

// part is the stretch of the content that is on its way. It is held whole, so that
// a request can be repeated, and never waits for a slow sender.
type part struct {
	content io.Reader
	data    []byte
	// last says that the content ended, and so met its options.
	last bool
}

// next reads the following part, which is empty after the last.
func (p *part) next() error {
	for p.data = p.data[:0]; !p.last && len(p.data) < partBytes; {
		if len(p.data) == cap(p.data) {
			// Most artifacts are small, and long strides leave little garbage.
			p.data = append(make([]byte, 0, max(8*cap(p.data), partBytes/8/8/8)), p.data...)
		}
		n, err := p.content.Read(p.data[len(p.data):cap(p.data)])
		p.data = p.data[:len(p.data)+n]
		if p.last = err == io.EOF; err != nil && !p.last {
			return err
		}
	}
	return nil
}

func (p *part) size() int64 { return int64(len(p.data)) }

func (p *part) body(w *watch) io.Reader { return watchedBody{bytes.NewReader(p.data), w} }

func (p *part) digest() string {
	sum := md5.Sum(p.data)
	return base64.StdEncoding.EncodeToString(sum[:])
}
