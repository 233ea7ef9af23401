package artifacts

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/artifact"
	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
)

// Upload is all that a caller may say about bytes of its own. They are never trusted.
type Upload struct {
	Content io.Reader
	// Size, if it is known, lets content that is too large be refused before it is sent.
	Size                int64
	Filename, MediaType string
	// Origin defaults to [artifact.Upload].
	Origin artifact.Origin
	RunID  string
	// SHA256, if set, is the digest in hex that the content must have.
	SHA256 string
}

func (u Upload) validate() error {
	if digest, err := hex.DecodeString(u.SHA256); u.SHA256 != "" && (err != nil || len(digest) != sha256.Size) {
		return fault.Field("sha256", "is %.80q; give 64 hex digits, as sha256sum prints them", u.SHA256)
	}
	if u.RunID != "" && u.Origin == artifact.Upload {
		return fault.Field("run_id", "can't go with the origin %s, which has no run; leave it out, or give another origin", u.Origin)
	}
	return cmp.Or(checkOrigin(u.Origin, callersOrigins), Filter{RunID: u.RunID}.validate())
}

// Upload stores a caller's bytes as the artifact with an id.
func (s *Service) Upload(ctx context.Context, caller auth.Principal, id string, upload Upload) (Record, error) {
	upload.Origin = cmp.Or(upload.Origin, artifact.Upload)
	if err := cmp.Or(caller.Require(auth.ArtifactWrite), upload.validate()); err != nil {
		return Record{}, err
	}
	w := writer{service: s, caller: caller, owner: caller.Owner, source: Source{ID: id, Origin: upload.Origin, RunID: upload.RunID}, size: upload.Size}
	if upload.SHA256 != "" {
		w.digest = func() string { return strings.ToLower(upload.SHA256) }
	}
	record, unused, err := w.write(ctx, artifact.Draft{Content: upload.Content, Filename: upload.Filename, MediaType: upload.MediaType})
	if err != nil || unused == nil {
		return record, err
	}
	// Other bytes must not be acknowledged as stored.
	if same, err := Matches(record.Ref, unused); err != nil || !same {
		return Record{}, cmp.Or[error](err, fault.KeyReused.Errorf("this Idempotency-Key was used for other content; use a new key for each upload, and the same one for its retries"))
	}
	return record, nil
}

// Matches reads content, and reports whether it is that of an artifact.
func Matches(ref artifact.Ref, content io.Reader) (bool, error) {
	digest := sha256.New()
	_, err := io.Copy(digest, io.LimitReader(content, ref.SizeBytes+1))
	return err == nil && hex.EncodeToString(digest.Sum(nil)) == ref.SHA256, err
}
