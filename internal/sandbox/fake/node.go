// Package fake implements the ports of package sandbox in memory, for tests. It
// runs nothing: it records each command, and answers with what was scripted.
// It passes the same contract suites as a real node.
package fake

import (
	"context"
	"io"
	"reflect"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Node implements [sandbox.Node].
type Node struct {
	mu sync.Mutex
	// sandboxes keeps those that have ended too.
	sandboxes map[string]*box
	images    map[sandbox.Digest]bool
	scripts   map[string]Script
	commands  []sandbox.Command
}

var _ sandbox.Node = (*Node)(nil)

type box struct {
	spec   sandbox.Spec
	handle sandbox.Handle
	files  *Workspace
	// turn is held by the running command.
	turn      chan struct{}
	runs      map[string]*run
	destroyed context.Context
	destroy   context.CancelFunc
}

// NewNode returns a node that has only the host image.
func NewNode() *Node {
	return &Node{
		sandboxes: map[string]*box{},
		images:    map[sandbox.Digest]bool{sandbox.HostImage: true},
		scripts:   map[string]Script{},
	}
}

// Describe implements [sandbox.Node].
func (*Node) Describe(context.Context) (sandbox.Description, error) {
	return sandbox.Description{Mechanism: sandbox.Fake, Facts: []sandbox.Fact{{Subject: "commands", Detail: "recorded, and never run"}}}, nil
}

// Provision implements [sandbox.Environment].
func (n *Node) Provision(_ context.Context, spec sandbox.Spec) (sandbox.Handle, error) {
	if err := spec.Validate(); err != nil {
		return sandbox.Handle{}, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	b := n.sandboxes[spec.EnvironmentID]
	switch {
	case b != nil && b.destroyed.Err() != nil:
		return sandbox.Handle{}, gone(b.handle)
	case b != nil && !reflect.DeepEqual(b.spec, spec):
		return sandbox.Handle{}, sandbox.ErrRejected.Errorf("the sandbox %s exists, with a different spec", spec.EnvironmentID)
	case b != nil:
		return b.handle, nil
	case !n.images[spec.ImageDigest]:
		return sandbox.Handle{}, sandbox.ErrRejected.Errorf("the image %s is not installed", spec.ImageDigest)
	}
	b = &box{spec: spec, handle: spec.Handle(time.Now()), files: NewWorkspace(), turn: make(chan struct{}, 1), runs: map[string]*run{}}
	b.destroyed, b.destroy = context.WithDeadline(context.Background(), b.handle.ExpiresAt)
	n.sandboxes[spec.EnvironmentID] = b
	return b.handle, nil
}

func gone(handle sandbox.Handle) error {
	return sandbox.ErrGone.Errorf("the sandbox %.140q is gone", handle.EnvironmentID)
}

func (n *Node) find(handle sandbox.Handle) (*box, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	b := n.sandboxes[handle.EnvironmentID]
	switch {
	case b == nil || b.destroyed.Err() != nil:
		return nil, gone(handle)
	case b.handle.TenantID != handle.TenantID:
		b.destroy()
		return nil, sandbox.ErrEscapeSuspected.Errorf("a handle named another tenant, so the sandbox %s was destroyed", handle.EnvironmentID)
	}
	return b, nil
}

// Destroy implements [sandbox.Environment].
func (n *Node) Destroy(_ context.Context, handle sandbox.Handle) error {
	b, err := n.find(handle)
	if err == nil {
		b.destroy()
	} else if sandbox.AsError("", err).Code != sandbox.ErrGone {
		return err
	}
	return nil
}

// Workspace implements [sandbox.Workspaces].
func (n *Node) Workspace(handle sandbox.Handle) sandbox.Workspace {
	return sandbox.GuardWorkspace(func(ctx context.Context, operation sandbox.WorkspaceOperation) error {
		b, err := n.find(handle)
		if err != nil {
			return err
		}
		return operation(ctx, b.files)
	})
}

// Image implements [sandbox.Images].
func (n *Node) Image(_ context.Context, digest sandbox.Digest) (sandbox.Image, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.images[digest] {
		return sandbox.Image{}, sandbox.ErrNotFound.Errorf("the image %.200s is not installed", digest)
	}
	return sandbox.Image{Digest: digest}, nil
}

// InstallImage implements [sandbox.Images]. It reads the blobs, and keeps none.
func (n *Node) InstallImage(_ context.Context, digest sandbox.Digest, blobs io.Reader) (sandbox.Image, error) {
	if err := digest.Validate(); err != nil {
		return sandbox.Image{}, err
	}
	if _, err := io.Copy(io.Discard, blobs); err != nil {
		return sandbox.Image{}, sandbox.AsError("reading the image", err)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.images[digest] = true
	return sandbox.Image{Digest: digest}, nil
}

// RemoveImage implements [sandbox.Images].
func (n *Node) RemoveImage(_ context.Context, digest sandbox.Digest) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, b := range n.sandboxes {
		if b.spec.ImageDigest == digest && b.destroyed.Err() == nil {
			return sandbox.ErrConflict.Errorf("a sandbox is using the image %s", digest)
		}
	}
	delete(n.images, digest)
	return nil
}
