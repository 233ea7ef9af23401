package sandbox

import (
	"context"
	"io"
	"regexp"
)

// Images is the port through which control installs images on a node. The node
// never talks to a registry.
type Images interface {
	// Image describes an installed image, or returns [ErrNotFound].
	Image(ctx context.Context, digest Digest) (Image, error)

	// InstallImage unpacks an image. The blobs are a tar stream that holds the
	// manifest, the configuration and then the layers in the manifest's order,
	// each named by its digest. The node verifies them all, and the image is
	// invisible until it is whole. Installing an image twice is no error.
	InstallImage(ctx context.Context, digest Digest, blobs io.Reader) (Image, error)

	// RemoveImage deletes an image, unless a sandbox uses it ([ErrConflict]). It
	// succeeds on an image that is not installed.
	RemoveImage(ctx context.Context, digest Digest) error
}

// Image is what control needs to know of an installed image.
type Image struct {
	Digest Digest `json:"digest"`
	// Environment holds the image's own variables, as NAME=VALUE.
	Environment []string `json:"environment"`
	// HasBash says that bash is on the image's PATH.
	HasBash bool `json:"has_bash,omitempty"`
}

// Digest identifies an image by the SHA-256 of its manifest.
type Digest string

// HostImage stands in for a digest, and names the node's own /usr under a
// generated /etc. It is for development only.
const HostImage Digest = "host"

var digestPattern = regexp.MustCompile(`^sha256:[0-9a-f]+$`)

// Validate refuses anything but a digest or [HostImage], such as a tag.
func (d Digest) Validate() error {
	if d != HostImage && (len(d) != len("sha256:")+64 || !digestPattern.MatchString(string(d))) {
		return ErrRejected.Errorf("the image %.200q is not a digest; resolve a tag to sha256:… first", d)
	}
	return nil
}
