//go:build linux

package image

import (
	"encoding/json"
	"io"
	"runtime"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// A manifest is what the node needs of an OCI or Docker image manifest.
type manifest struct {
	SchemaVersion int          `json:"schemaVersion"`
	Config        descriptor   `json:"config"`
	Layers        []descriptor `json:"layers"`
}

// A config is what the node needs of an image's configuration. The entry point
// and user play no part in a sandbox.
type config struct {
	OS           string `json:"os"`
	Architecture string `json:"architecture"`
	Config       struct {
		Env     []string            `json:"Env"`
		Volumes map[string]struct{} `json:"Volumes,omitempty"`
	} `json:"config"`
	RootFS struct {
		DiffIDs []sandbox.Digest `json:"diff_ids"`
	} `json:"rootfs"`
}

func readManifest(blobs *blobStream, digest sandbox.Digest) (*manifest, error) {
	blob, size, err := blobs.nextNamed(digest)
	if err != nil {
		return nil, err
	}
	var m manifest
	if err := decode("manifest", blob, size, maxManifestBytes, &m); err != nil {
		return nil, err
	}
	if m.SchemaVersion != 2 || m.Config.Digest == "" {
		return nil, sandbox.ErrRejected.Errorf("%s is not the manifest of a single OCI or Docker image", digest)
	}
	if len(m.Layers) > maxLayers {
		return nil, sandbox.ErrRejected.Errorf("the image has more than %d layers; squash it", maxLayers)
	}
	return &m, nil
}

func readConfig(blobs *blobStream, m *manifest) (*config, error) {
	blob, err := blobs.next(m.Config)
	if err != nil {
		return nil, err
	}
	var c config
	if err := decode("configuration", blob, m.Config.Size, maxConfigBytes, &c); err != nil {
		return nil, err
	}
	if c.OS != "linux" || c.Architecture != runtime.GOARCH {
		return nil, sandbox.ErrRejected.Errorf("the image is for %.40q, and this node is linux/%s; use an image built for it",
			c.OS+"/"+c.Architecture, runtime.GOARCH)
	}
	if len(c.RootFS.DiffIDs) != len(m.Layers) {
		return nil, corrupt("its manifest has %d layers, and its configuration %d", len(m.Layers), len(c.RootFS.DiffIDs))
	}
	c.Config.Env = slices.DeleteFunc(c.Config.Env, func(variable string) bool {
		return strings.IndexByte(variable, '=') < 1 || strings.ContainsRune(variable, 0)
	})
	if len(strings.Join(c.Config.Env, " ")) > maxEnvironmentBytes {
		return nil, sandbox.ErrRejected.Errorf("the image's environment is over %s; move the data to a file", sandbox.Bytes(maxEnvironmentBytes))
	}
	return &c, nil
}

// decode parses a JSON blob, after its digest has been verified.
func decode(what string, blob io.Reader, size, limit int64, into any) error {
	if size > limit {
		return sandbox.ErrRejected.Errorf("the image's %s is over %s", what, sandbox.Bytes(limit))
	}
	data, err := io.ReadAll(blob)
	if err != nil {
		return unreadable(err)
	}
	if err := json.Unmarshal(data, into); err != nil {
		return corrupt("its %s is malformed", what)
	}
	return nil
}
