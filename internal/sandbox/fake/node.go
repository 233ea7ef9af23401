// Package fake implements the ports of package sandbox in memory, for tests and the mechanism fake. It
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
	"github.com/glovebox-sh/glovebox/internal/sandbox/spool"
)

// Node implements [sandbox.Node].
type Node struct {
	mu sync.Mutex
	// sandboxes keeps those that have ended too.
	sandboxes map[string]*box
	images    map[sandbox.Digest]bool
	scripts   map[string]Script
	commands  []sandbox.Command
	// volumes holds the last sandbox of each persistent volume.
	volumes map[string]*box
	audit   *spool.Spool
}

var _ sandbox.Node = (*Node)(nil)

type box struct {
	spec   sandbox.Spec
	handle sandbox.Handle
	files  *Workspace
	audit  *spool.Share
	// life ends with a [killed] as its cause.
	life    context.Context
	endLife context.CancelCauseFunc
	expiry  *time.Timer

	// The rest is under the node's lock.
	runs map[string]*run
	// drained is closed when all the commands so far have ended.
	drained chan struct{}
	// users counts the commands and file operations that wait or run.
	users    int
	lastUsed time.Time
}

// killed is the cause of a context that was ended to kill a command.
type killed sandbox.KillReason

func (k killed) Error() string { return string(k) }

// end is called under the node's lock.
func (b *box) end(reason sandbox.KillReason) {
	b.endLife(killed(reason))
	b.expiry.Stop()
}

// NewNode returns a node that has only the host image.
func NewNode() *Node {
	return &Node{
		sandboxes: map[string]*box{},
		images:    map[sandbox.Digest]bool{sandbox.HostImage: true},
		scripts:   map[string]Script{},
		volumes:   map[string]*box{},
		audit:     spool.New(),
	}
}

// Describe implements [sandbox.Node].
func (*Node) Describe(_ context.Context, mechanism sandbox.Mechanism) (sandbox.Description, error) {
	if mechanism != "" && mechanism != sandbox.Fake {
		return sandbox.Description{}, mechanism.NotOffered(sandbox.Fake)
	}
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
	case b != nil && b.life.Err() != nil:
		return sandbox.Handle{}, gone(b.handle)
	case b != nil && !reflect.DeepEqual(b.spec, spec):
		return sandbox.Handle{}, sandbox.ErrRejected.Errorf("the sandbox %s exists, with a different spec", spec.EnvironmentID)
	case b != nil:
		return b.handle, nil
	case !n.images[spec.ImageDigest]:
		return sandbox.Handle{}, sandbox.ErrRejected.Errorf("the image %s is not installed", spec.ImageDigest)
	}
	if err := n.checkVolumeLocked(spec.VolumeID); err != nil {
		return sandbox.Handle{}, err
	}
	b = &box{
		spec: spec, handle: spec.Handle(time.Now()), files: NewWorkspace(), audit: n.audit.NewShare(spec.EnvironmentID),
		runs: map[string]*run{}, drained: make(chan struct{}), lastUsed: time.Now(),
	}
	close(b.drained)
	if last := n.volumes[spec.VolumeID]; last != nil {
		b.files, b.handle.VolumeReused = last.files, true
	}
	if spec.VolumeID != "" {
		n.volumes[spec.VolumeID] = b
	}
	b.life, b.endLife = context.WithCancelCause(context.Background())
	b.expiry = time.AfterFunc(time.Until(b.handle.ExpiresAt), func() { b.endLife(killed(sandbox.KilledExpired)) })
	n.sandboxes[spec.EnvironmentID] = b
	return b.handle, nil
}

func gone(handle sandbox.Handle) error {
	return sandbox.ErrGone.Errorf("the sandbox %.140q is gone", handle.EnvironmentID)
}

func (n *Node) findLocked(handle sandbox.Handle) (*box, error) {
	b := n.sandboxes[handle.EnvironmentID]
	switch {
	case b == nil || b.life.Err() != nil:
		return nil, gone(handle)
	case b.handle.TenantID != handle.TenantID:
		b.end(sandbox.KilledCancelled)
		return nil, sandbox.ErrEscapeSuspected.Errorf("a handle named another tenant, so the sandbox %s was destroyed", handle.EnvironmentID)
	}
	return b, nil
}

// Destroy implements [sandbox.Environment].
func (n *Node) Destroy(_ context.Context, handle sandbox.Handle) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	b, err := n.findLocked(handle)
	if err == nil {
		b.end(sandbox.KilledCancelled)
	} else if sandbox.AsError("", err).Code != sandbox.ErrGone {
		return err
	}
	return nil
}

// Workspace implements [sandbox.Workspaces].
func (n *Node) Workspace(handle sandbox.Handle) sandbox.Workspace {
	return sandbox.GuardWorkspace(func(ctx context.Context, operation sandbox.WorkspaceOperation) error {
		b, err := n.beginUse(handle)
		if err != nil {
			return err
		}
		defer n.endUse(b)
		return operation(ctx, b.files)
	})
}

func (n *Node) beginUse(handle sandbox.Handle) (*box, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	b, err := n.findLocked(handle)
	if err == nil {
		b.users++
	}
	return b, err
}

func (n *Node) endUse(b *box) {
	n.mu.Lock()
	defer n.mu.Unlock()
	b.users--
	b.lastUsed = time.Now()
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
		if b.spec.ImageDigest == digest && b.life.Err() == nil {
			return sandbox.ErrConflict.Errorf("a sandbox is using the image %s", digest)
		}
	}
	delete(n.images, digest)
	return nil
}
