package artifacts

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"

	"github.com/glovebox-sh/glovebox/internal/artifact"
	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
)

// Open returns an artifact and its bytes. A caller may see the reader's errors. Read
// from start to end, it gives the last bytes only if the whole has its digest.
func (s *Service) Open(ctx context.Context, caller auth.Principal, id string) (artifact.Artifact, io.ReadSeekCloser, error) {
	record, content, err := s.open(ctx, caller, id)
	if err == nil {
		s.config.Trail.Record(eventOf(caller, record, "artifact.read", nil))
	}
	return record.Artifact, content, err
}

func (s *Service) open(ctx context.Context, caller auth.Principal, id string) (Record, io.ReadSeekCloser, error) {
	record, err := s.Get(ctx, caller, id)
	if err != nil {
		return Record{}, nil, err
	}
	object, err := s.config.Objects.Open(ctx, record.Tenant, record.ID)
	if err != nil {
		// It may have been deleted just now.
		_, gone := s.Get(ctx, caller, id)
		return Record{}, nil, cmp.Or(gone, errStore(err))
	}
	return record, &reader{ctx: ctx, object: object, ref: record.Ref, digest: sha256.New()}, nil
}

// reader holds a store's object to its record.
type reader struct {
	ctx    context.Context
	object io.ReadSeekCloser
	ref    artifact.Ref
	offset int64
	// digest has had the first hashed bytes.
	digest  hash.Hash
	hashed  int64
	failure error
}

func (r *reader) Read(data []byte) (int, error) {
	left := r.ref.SizeBytes - r.offset
	if r.failure != nil || left <= 0 {
		return 0, cmp.Or(r.failure, io.EOF)
	}
	count, err := r.object.Read(data[:min(int64(len(data)), left)])
	if r.offset == r.hashed {
		r.digest.Write(data[:count])
		r.hashed += int64(count)
	}
	r.offset += int64(count)
	switch ended := err == io.EOF; { //nolint:errorlint // An error that only wraps EOF is not the end.
	case err != nil && !ended:
		r.failure = cmp.Or(r.ctx.Err(), errStore(err))
	case ended && r.offset < r.ref.SizeBytes, r.hashed == r.ref.SizeBytes && hex.EncodeToString(r.digest.Sum(nil)) != r.ref.SHA256:
		r.failure = fault.ArtifactIntegrity.Errorf("the stored bytes of the artifact %s are damaged; store it again, and tell the operator", r.ref.ID).
			Because(fmt.Errorf("the object %s doesn't have the digest %s", r.ref.ID, r.ref.SHA256))
	default:
		return count, nil
	}
	return 0, r.failure
}

func (r *reader) Seek(offset int64, whence int) (int64, error) {
	if offset += map[int]int64{io.SeekCurrent: r.offset, io.SeekEnd: r.ref.SizeBytes}[whence]; offset < 0 {
		return 0, errors.New("can't seek to before an artifact's start")
	}
	// At the end and past it, the object is never read.
	if offset < r.ref.SizeBytes {
		if _, err := r.object.Seek(offset, io.SeekStart); err != nil {
			return 0, errStore(err)
		}
	}
	r.offset = offset
	return offset, nil
}

func (r *reader) Close() error { return r.object.Close() }
