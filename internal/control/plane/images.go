package plane

import (
	"context"
	"fmt"
	"io"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// RemoteImages stands in for a node, to the operator's catalog on a replica whose
// nodes are services. Such a replica may have no privilege, and its nodes need not
// be up yet: each is given an image when a sandbox first needs it there.
type RemoteImages struct{ Settings *config.Settings }

// Image implements [sandbox.Images].
func (RemoteImages) Image(_ context.Context, digest sandbox.Digest) (sandbox.Image, error) {
	return sandbox.Image{Digest: digest}, nil
}

// InstallImage implements [sandbox.Images].
func (r RemoteImages) InstallImage(ctx context.Context, digest sandbox.Digest, _ io.Reader) (sandbox.Image, error) {
	return r.Image(ctx, digest)
}

// RemoveImage implements [sandbox.Images], on every node.
func (r RemoteImages) RemoveImage(ctx context.Context, digest sandbox.Digest) error {
	for i, remote := range r.Settings.Nodes {
		node, _, hangUp, err := dialNode(r.Settings, i)
		if err != nil {
			return sandbox.ErrRejected.Errorf("%v", err)
		}
		defer hangUp()
		if err := node.RemoveImage(ctx, digest); err != nil {
			refusal := sandbox.AsError("removing the image", err)
			return &sandbox.Error{Code: refusal.Code, Message: fmt.Sprintf("%s: %s", remote.ID, refusal.Message)}
		}
	}
	return nil
}
