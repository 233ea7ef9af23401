package images

import (
	"encoding/json"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/glovebox-sh/glovebox/internal/compression"
)

// putLayer stores a layer from a local file.
func (d blobDir) putLayer(r io.Reader, packing compression.Kind) (v1.Descriptor, error) {
	layer, err := d.put(explainReads(io.NopCloser(r), unreadable))
	layer.MediaType = types.OCIUncompressedLayer + types.MediaType(packing)
	return layer, err
}

// putImage stores a configuration, and a manifest for an image that came without
// one. It returns the manifest's digest.
func (d blobDir) putImage(config []byte, layers []v1.Descriptor) (v1.Hash, error) {
	stored, err := d.putBytes(config)
	if err != nil {
		return v1.Hash{}, err
	}
	stored.MediaType = types.OCIConfigJSON
	raw, err := json.Marshal(&manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: stored, Layers: layers})
	if err != nil {
		return v1.Hash{}, err
	}
	stored, err = d.putBytes(raw)
	return stored.Digest, err
}
