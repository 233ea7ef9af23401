package volume

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/workspace"
)

func (tmpfs) makeKept(path string, _ Quota) error { return os.Mkdir(path, 0o700) }

func (tmpfs) openKept(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
}

func (t tmpfs) mountKept(target string, file *os.File) (backing, error) {
	if err := unix.Mount(file.Name(), target, "", unix.MS_BIND, ""); err != nil {
		return nil, fmt.Errorf("binding the volume's directory: %w", err)
	}
	return &directory{lock: file, floorBytes: t.floorBytes}, nil
}

// InDirectory is [InMemory] with ephemeral volumes on the host's disk too, so that
// all can be reached from outside the node's namespaces. See [Volume.Link].
func InDirectory(floorBytes int64) Backend { return plain{tmpfs{floorBytes}} }

type plain struct{ tmpfs }

func (plain) String() string { return "a directory on the host's disk" }

func (p plain) mount(target string, _ Quota) (backing, error) {
	file, err := p.openKept(target)
	if err != nil {
		return nil, err
	}
	return &directory{lock: file, floorBytes: p.floorBytes, ephemeral: true}, nil
}

// Link makes a symbolic link that leads to the workspace in any mount namespace.
// Only a volume that is a plain directory has such a place.
func (v *Volume) Link(name string) error {
	d, ok := v.backing.(*directory)
	if !ok {
		return errors.New("the volume is mounted only in the node's own namespace")
	}
	// A persistent one has moved since it was opened.
	path, err := os.Readlink(fmt.Sprint("/proc/self/fd/", d.lock.Fd()))
	if err != nil {
		return err
	}
	return os.Symlink(filepath.Join(path, workspaceDirectory), name)
}

// directory is a volume that no file system holds to its quota. It is walked
// instead, and can overshoot between two walks.
type directory struct {
	lock       *os.File
	floorBytes int64
	ephemeral  bool
	// ownFileSystem says that the file system holds nothing else, so that its own counts will do.
	ownFileSystem bool

	mu sync.Mutex
	// usage stands until staleAt.
	usage   workspace.Usage
	staleAt time.Time
	// began is the usage before the command.
	began workspace.Usage
	// freeAtBeginning is the host's free space at that time.
	freeAtBeginning int64
}

// unseenGrowthBytes is how far the host's free space may fall during a command whose
// workspace doesn't seem to grow. A walk misses files that were deleted while open.
const unseenGrowthBytes = 64 << 20

// A walk that takes longer than quickWalk is followed by a rest of restFactor
// times its length, so that a large workspace doesn't keep a core busy.
const (
	quickWalk  = 10 * time.Millisecond
	restFactor = 4
)

// measure brings usage up to date. The caller holds mu.
func (d *directory) measure(ctx context.Context, v *Volume) error {
	start := time.Now()
	if start.Before(d.staleAt) {
		return nil
	}
	if d.ownFileSystem {
		return d.count(v)
	}
	usage, err := v.Measure(ctx)
	if err != nil {
		return err
	}
	d.usage = usage
	if took := time.Since(start); took > quickWalk {
		d.staleAt = time.Now().Add(restFactor * took)
	}
	return nil
}

// fewInodes can be walked in a moment, even through FUSE.
const fewInodes = 1000

// used is the usage to report. A file system's own counts leave out all the room for
// bookkeeping, taken or not, which would hide most of a small workspace.
func (d *directory) used(ctx context.Context, v *Volume) (workspace.Usage, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.measure(ctx, v); err != nil || !d.ownFileSystem || d.usage.Inodes > fewInodes {
		return d.usage, err
	}
	return v.Measure(ctx)
}

// limit admits a volume that is over its quota: any command may have left it so.
func (*directory) limit(context.Context, *Volume) error { return nil }

func (d *directory) beginCommand(ctx context.Context, v *Volume) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.staleAt = time.Time{}
	host, err := statfs(v.mountPoint)
	if err != nil {
		return err
	}
	err = d.measure(ctx, v)
	d.began, d.freeAtBeginning = d.usage, freeBytes(host)
	return err
}

func (d *directory) admitWrite(ctx context.Context, v *Volume) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.measure(ctx, v); err != nil {
		return err
	}
	if d.usage.Bytes >= v.quota.Bytes || d.usage.Inodes >= v.quota.Inodes {
		return sandbox.ErrWorkspaceFull.Errorf("the workspace is full; delete files, or raise workspace_bytes or inodes_max")
	}
	return nil
}

// exhausted counts only growth, so that a command which starts over the quota
// can delete files, and still can't add any.
func (d *directory) exhausted(v *Volume) ([]sandbox.DiskResource, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.measure(context.Background(), v); err != nil {
		return nil, err
	}
	var exhausted []sandbox.DiskResource
	if d.usage.Bytes > max(v.quota.Bytes, d.began.Bytes) {
		exhausted = append(exhausted, sandbox.DiskBytes)
	}
	if d.usage.Inodes > max(v.quota.Inodes, d.began.Inodes) || d.usage.Incomplete && !d.began.Incomplete {
		exhausted = append(exhausted, sandbox.DiskInodes)
	}
	host, err := statfs(v.mountPoint)
	if err != nil {
		return exhausted, err
	}
	if d.ownFileSystem {
		exhausted = append(exhausted, usedUp(host)...)
	}
	if free := freeBytes(host); free < d.floorBytes && (d.usage.Bytes > d.began.Bytes || free < d.freeAtBeginning-unseenGrowthBytes) {
		exhausted = append(exhausted, sandbox.DiskHost)
	}
	return exhausted, nil
}

func (d *directory) close() (err error) {
	if d.ephemeral {
		err = os.RemoveAll(d.lock.Name())
	}
	return errors.Join(err, d.lock.Close())
}
