package images

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"runtime"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/glovebox-sh/glovebox/internal/compression"
)

// rootConfig is the configuration of an image made of a root file system. It has
// no date, so that one file always gives one digest.
const rootConfig = `{"architecture":%q,"os":"linux",` +
	`"config":{"Env":["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"]},` +
	`"rootfs":{"type":"layers","diff_ids":[%q]}}`

// stageRoot stages an image whose one layer is the tarball as it is.
func (im *importer) stageRoot(ctx context.Context, tarball *io.SectionReader, packing compression.Kind) (v1.Hash, error) {
	if err := im.settleName(""); err != nil {
		return v1.Hash{}, err
	}
	meter := im.progress.start(ctx, StageCopying, tarball.Size())
	layer, err := im.staged.putLayer(meter.watch(tarball), packing)
	if err != nil {
		return v1.Hash{}, err
	}
	diffID, err := contentDigest(ctx, im.staged.path(layer.Digest), packing)
	if err != nil {
		return v1.Hash{}, err
	}
	return im.staged.putImage(fmt.Appendf(nil, rootConfig, runtime.GOARCH, diffID), []v1.Descriptor{layer})
}

// contentDigest returns the digest of a decompressed tarball. It checks that the
// tarball is whole, which no digest from elsewhere vouches for.
func contentDigest(ctx context.Context, path string, packing compression.Kind) (v1.Hash, error) {
	file, err := os.Open(path)
	if err != nil {
		return v1.Hash{}, err
	}
	defer file.Close()
	content, err := decompress(ctx, packing, file, maxImageBytes)
	if err != nil {
		return v1.Hash{}, err
	}
	defer content.Close()
	sum := sha256.New()
	if err := walk(io.TeeReader(content, sum), func(*tar.Header, int64) error { return nil }); err != nil {
		return v1.Hash{}, err
	}
	_, err = io.Copy(sum, content)
	return digestOf(sum), err
}
