package images

import (
	"encoding/json"
	"io"
	"runtime"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// platform is what this machine's sandboxes run.
const platform = "linux/" + runtime.GOARCH

// A manifest is an image's manifest or, if it lists others, an index. The
// content says which, because media types are often missing or wrong.
type manifest struct {
	SchemaVersion int             `json:"schemaVersion"`
	MediaType     types.MediaType `json:"mediaType,omitempty"`
	Config        v1.Descriptor   `json:"config"`
	Layers        []v1.Descriptor `json:"layers"`
	Manifests     []v1.Descriptor `json:"manifests,omitempty"`
}

// blobs returns the configuration and then the layers.
func (m *manifest) blobs() []v1.Descriptor {
	return append([]v1.Descriptor{m.Config}, m.Layers...)
}

// validate checks an image's manifest before anything that it names is fetched.
func (m *manifest) validate() error {
	switch {
	case m.SchemaVersion != 2 || m.Config.Digest == v1.Hash{}:
		return sandbox.ErrRejected.Errorf("the manifest is not that of an OCI or Docker schema 2 image; build the image with a current tool")
	case len(m.Layers) > maxLayers:
		return tooManyLayers()
	case m.Config.Size > maxDocumentBytes:
		return tooLarge("the image's configuration", maxDocumentBytes)
	}
	var total int64
	sizes := map[v1.Hash]int64{}
	for _, blob := range m.blobs() {
		if err := checkDescriptor(blob); err != nil {
			return err
		}
		if blob.Size > maxImageBytes-total {
			return tooLarge("the image", maxImageBytes)
		}
		total += blob.Size
		// A blob is fetched and measured once, however often it is named.
		if earlier, repeated := sizes[blob.Digest]; repeated && earlier != blob.Size {
			return corrupt("the manifest gives the blob %s two sizes", blob.Digest)
		}
		sizes[blob.Digest] = blob.Size
	}
	return nil
}

func tooManyLayers() error {
	return sandbox.ErrTooLarge.Errorf("the image has more than %d layers; squash it", maxLayers)
}

// checkDescriptor also makes a digest safe to use as a file's name.
func checkDescriptor(blob v1.Descriptor) error {
	if sandbox.Digest(blob.Digest.String()).Validate() != nil || blob.Size < 0 {
		return corrupt("the blob %.80q needs a SHA-256 digest and a size", blob.Digest)
	}
	return nil
}

func totalSize(blobs []v1.Descriptor) (total int64) {
	for _, blob := range blobs {
		total += blob.Size
	}
	return total
}

// forThisPlatform returns the members of an index that may run here.
func forThisPlatform(members []v1.Descriptor) ([]v1.Descriptor, error) {
	var suitable []v1.Descriptor
	var others []string
	for _, member := range members {
		if p := member.Platform; p == nil || p.OS+"/"+p.Architecture == platform {
			suitable = append(suitable, member)
		} else if p.OS != "unknown" { // an attestation
			others = append(others, p.OS+"/"+p.Architecture)
		}
	}
	switch {
	case len(suitable) > 0:
		return suitable, nil
	case len(others) > 0:
		return nil, wrongPlatform(strings.Join(slices.Compact(others), ", "))
	default:
		return nil, corrupt("its index lists no image")
	}
}

// checkPlatform reads an image's configuration.
func checkPlatform(config []byte) error {
	var built struct{ OS, Architecture string }
	if err := decode("configuration", config, &built); err != nil {
		return err
	}
	if built.OS == "" {
		return sandbox.ErrRejected.Errorf("this is an artifact without an operating system, not an image; name a container image")
	}
	if name := built.OS + "/" + built.Architecture; name != platform {
		return wrongPlatform(name)
	}
	return nil
}

func wrongPlatform(offered string) error {
	return sandbox.ErrRejected.Errorf("the image is for %.200q, and this machine needs %s; use an image built for it", offered, platform)
}

// readDocument reads what is small enough to be parsed in memory.
func readDocument(what string, r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxDocumentBytes+1))
	if len(data) > maxDocumentBytes {
		return nil, tooLarge("the image's "+what, maxDocumentBytes)
	}
	return data, err
}

func decode(what string, data []byte, into any) error {
	if err := json.Unmarshal(data, into); err != nil {
		return corrupt("its %s is malformed (%s)", what, oneLine(err))
	}
	return nil
}
