//go:build linux

package image

import (
	"archive/tar"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"
	"io"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// A descriptor is a manifest's reference to a blob.
type descriptor struct {
	Digest sandbox.Digest `json:"digest"`
	Size   int64          `json:"size"`
}

// A blobStream reads the tar stream of [sandbox.Images.InstallImage].
type blobStream struct {
	archive *tar.Reader
}

func newBlobStream(r io.Reader) *blobStream {
	return &blobStream{archive: tar.NewReader(r)}
}

// nextNamed returns the next blob, which must be the one with this digest, and
// its size. The reader checks the digest before it returns [io.EOF].
func (b *blobStream) nextNamed(digest sandbox.Digest) (io.Reader, int64, error) {
	header, err := b.archive.Next()
	if err != nil {
		return nil, 0, corrupt("the blob %.80q is missing", digest)
	}
	if header.Typeflag != tar.TypeReg || header.Name != string(digest) {
		return nil, 0, corrupt("%.80q came in place of the blob %.80q", header.Name, digest)
	}
	return verify(b.archive, digest, "a blob"), header.Size, nil
}

// next is like nextNamed, for a blob whose size is known too.
func (b *blobStream) next(want descriptor) (io.Reader, error) {
	blob, size, err := b.nextNamed(want.Digest)
	if err == nil && size != want.Size {
		return nil, corrupt("the blob %.80q has %d bytes, and the manifest says %d", want.Digest, size, want.Size)
	}
	return blob, err
}

// end checks that the stream holds nothing more.
func (b *blobStream) end() error {
	if _, err := b.archive.Next(); !errors.Is(err, io.EOF) {
		return corrupt("something follows its last layer")
	}
	return nil
}

// A verifier fails, in place of ending, if what it read has the wrong digest.
type verifier struct {
	r    io.Reader
	hash hash.Hash
	want sandbox.Digest
	what string
}

func verify(r io.Reader, want sandbox.Digest, what string) io.Reader {
	return &verifier{r: r, hash: sha256.New(), want: want, what: what}
}

func (v *verifier) Read(p []byte) (int, error) {
	n, err := v.r.Read(p)
	v.hash.Write(p[:n])
	if errors.Is(err, io.EOF) && "sha256:"+hex.EncodeToString(v.hash.Sum(nil)) != string(v.want) {
		return n, corrupt("%s does not match its digest %.80q", v.what, v.want)
	}
	return n, err
}

func corrupt(format string, args ...any) error {
	return sandbox.ErrRejected.Errorf("the image is corrupt: "+format+"; fetch or build it again", args...)
}

// unreadable classes an error from reading or decoding a blob.
func unreadable(err error) error {
	if _, classed := errors.AsType[*sandbox.Error](err); classed {
		return err
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return corrupt("a blob is cut short")
	}
	return corrupt("a layer is not a plain, gzip or zstd tar archive (%.100v)", err)
}
