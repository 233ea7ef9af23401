package images

import (
	"context"
	"io"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

const (
	layoutMarker = "oci-layout"
	layoutIndex  = "index.json"
	layoutBlobs  = "blobs/sha256/"
)

// stageLayout stages an image from an OCI layout.
func (im *importer) stageLayout(ctx context.Context, files files) (v1.Hash, error) {
	raw, err := readFile(files, layoutIndex)
	if err != nil {
		return v1.Hash{}, err
	}
	var top manifest
	if err := decode(layoutIndex, raw, &top); err != nil {
		return v1.Hash{}, err
	}
	members, err := forThisPlatform(top.Manifests)
	if err != nil {
		return v1.Hash{}, err
	}
	candidates := make([]candidate, len(members))
	for i, member := range members {
		candidates[i] = candidate{id: member.Digest.String(), name: im.recordedName(member)}
	}
	chosen, err := im.choose(candidates)
	if err != nil {
		return v1.Hash{}, err
	}
	if raw, err = fetchManifest(ctx, layout{files}, members[chosen]); err != nil {
		return v1.Hash{}, err
	}
	return im.catalog.fetch(ctx, layout{files}, raw, im.staged, StageCopying, im.progress)
}

// recordedName returns the name that a layout gives an image, or "". Some tools
// record only a tag, which then goes after the file's name.
func (im *importer) recordedName(member v1.Descriptor) string {
	if name := member.Annotations["io.containerd.image.name"]; name != "" {
		return name
	}
	name := member.Annotations["org.opencontainers.image.ref.name"]
	if name == "" || strings.ContainsAny(name, "/:") {
		return name
	}
	return NameOfFile(im.path) + ":" + name
}

// A layout is the source that an OCI layout is.
type layout struct {
	files files
}

func (l layout) manifest(_ context.Context, digest v1.Hash) ([]byte, error) {
	return readFile(l.files, layoutBlobs+digest.Hex)
}

func (l layout) blob(_ context.Context, digest v1.Hash) (io.ReadCloser, error) {
	return l.files.open(layoutBlobs + digest.Hex)
}
