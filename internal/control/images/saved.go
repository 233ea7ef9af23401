package images

import (
	"context"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

const savedManifest = "manifest.json"

// A savedImage is an entry in the manifest of a `docker save` archive.
type savedImage struct {
	Config   string
	RepoTags []string
	Layers   []string
}

// stageSaved stages an image from a `docker save` archive that is not also an
// OCI layout. The node checks its layers against its configuration.
func (im *importer) stageSaved(ctx context.Context, from archive) (v1.Hash, error) {
	image, err := im.chooseSaved(from)
	if err != nil {
		return v1.Hash{}, err
	}
	config, err := readFile(from, image.Config)
	if err != nil {
		return v1.Hash{}, err
	}
	if err := checkPlatform(config); err != nil {
		return v1.Hash{}, err
	}
	if len(image.Layers) > maxLayers {
		return v1.Hash{}, tooManyLayers()
	}
	contents := make([]*io.SectionReader, len(image.Layers))
	var total int64
	for i, name := range image.Layers {
		if contents[i], err = from.section(name); err != nil {
			return v1.Hash{}, err
		}
		total += contents[i].Size()
		if err := im.catalog.bound.check("the image", total); err != nil {
			return v1.Hash{}, err
		}
	}
	meter := im.progress.start(ctx, StageCopying, total)
	layers := make([]v1.Descriptor, len(contents))
	for i, content := range contents {
		packing, err := sniff(content)
		if err != nil {
			return v1.Hash{}, err
		}
		if layers[i], err = im.staged.putLayer(meter.watch(content), packing); err != nil {
			return v1.Hash{}, err
		}
	}
	return im.staged.putImage(config, layers)
}

func (im *importer) chooseSaved(from archive) (savedImage, error) {
	raw, err := readFile(from, savedManifest)
	if err != nil {
		return savedImage{}, err
	}
	var images []savedImage
	if err := decode(savedManifest, raw, &images); err != nil {
		return savedImage{}, err
	}
	var candidates []candidate
	var owners []int
	for i, image := range images {
		for _, name := range append(image.RepoTags, "") {
			candidates, owners = append(candidates, candidate{id: image.Config, name: name}), append(owners, i)
		}
	}
	chosen, err := im.choose(candidates)
	if err != nil {
		return savedImage{}, err
	}
	return images[owners[chosen]], nil
}
