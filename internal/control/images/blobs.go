package images

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"os"
	"path/filepath"

	"github.com/glovebox-sh/glovebox/internal/iofunc"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// A blobDir holds one image's blobs, each named by the hex of its digest.
type blobDir string

func (d blobDir) path(digest v1.Hash) string {
	return filepath.Join(string(d), digest.Hex)
}

// put stores what r holds, synced, and describes it. A failure may leave a
// temporary file, so put is only for staging.
func (d blobDir) put(r io.Reader) (v1.Descriptor, error) {
	file, err := os.CreateTemp(string(d), "partial-")
	if err != nil {
		return v1.Descriptor{}, err
	}
	sum := sha256.New()
	size, err := io.Copy(io.MultiWriter(file, sum), r)
	if err == nil {
		err = file.Sync()
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return v1.Descriptor{}, err
	}
	blob := v1.Descriptor{Digest: digestOf(sum), Size: size}
	return blob, os.Rename(file.Name(), d.path(blob.Digest))
}

func (d blobDir) putBytes(data []byte) (v1.Descriptor, error) {
	return d.put(bytes.NewReader(data))
}

// borrow links a blob from any image under dir that has an intact copy.
func (d blobDir) borrow(dir string, want v1.Descriptor) bool {
	images, _ := os.ReadDir(dir) // without them, the blob is fetched
	for _, image := range images {
		lender := blobDir(filepath.Join(dir, image.Name()))
		if lender.has(want) && os.Link(lender.path(want.Digest), d.path(want.Digest)) == nil {
			return true
		}
	}
	return false
}

func (d blobDir) has(want v1.Descriptor) bool {
	file, err := os.Open(d.path(want.Digest))
	if err != nil {
		return false
	}
	defer file.Close()
	_, err = io.Copy(io.Discard, verified(file, want))
	return err == nil
}

// verified returns a reader that fails, in place of ending, unless r holds
// exactly the blob. It reads at most one byte too many.
func verified(r io.Reader, want v1.Descriptor) io.Reader {
	sum, rest := sha256.New(), &io.LimitedReader{R: r, N: want.Size + 1}
	return iofunc.Reader(func(p []byte) (int, error) {
		n, err := rest.Read(p)
		sum.Write(p[:n])
		switch {
		case rest.N == 0:
			return n, corrupt("the blob %s is longer than its stated %d bytes", want.Digest, want.Size)
		case errors.Is(err, io.EOF) && (rest.N != 1 || digestOf(sum) != want.Digest):
			return n, corrupt("the blob %s does not match its digest", want.Digest)
		}
		return n, err
	})
}

func digestOf(sum hash.Hash) v1.Hash {
	return v1.Hash{Algorithm: "sha256", Hex: hex.EncodeToString(sum.Sum(nil))}
}
