//go:build linux

package quotafs

import (
	"maps"
	"slices"
	"sync"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// mappings tracks the files that may be mapped for writing. Such a write moves
// no timestamp until its page is written back, and syncfs doesn't wait for that.
type mappings struct {
	mu sync.Mutex
	// opens counts, by node id, the open files that have O_RDWR.
	opens map[uint64]int

	// writing guards stopped, and is held throughout a write-back.
	writing sync.Mutex
	stopped bool
}

// mappable is the handle of a file that mappings counts. Others have no handle.
const mappable = 1

func (fs *fileSystem) Open(_ <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	*out = fs.open(in.NodeId, in.Flags)
	return fuse.OK
}

func (fs *fileSystem) open(id uint64, flags uint32) fuse.OpenOut {
	out := fuse.OpenOut{OpenFlags: fuse.FOPEN_KEEP_CACHE}
	if flags&unix.O_ACCMODE == unix.O_RDWR {
		out.Fh = mappable
		fs.mappings.count(id, +1)
	}
	return out
}

// Release must not block: no request is read until it returns.
func (fs *fileSystem) Release(_ <-chan struct{}, in *fuse.ReleaseIn) {
	if in.Fh == mappable {
		fs.mappings.count(in.NodeId, -1)
	}
}

func (fs *fileSystem) isState(n *node) bool {
	fs.mu.RLock()
	defer fs.mu.RUnlock()
	return n == fs.tree.state
}

func (m *mappings) count(id uint64, change int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.opens[id] += change; m.opens[id] <= 0 {
		delete(m.opens, id)
	}
}

// writeBack brings every write through a mapping to the backing directory.
func (m *mappings) writeBack(kernel *connection) {
	m.writing.Lock()
	defer m.writing.Unlock()
	if m.stopped {
		return
	}
	m.mu.Lock()
	ids := slices.Collect(maps.Keys(m.opens))
	m.mu.Unlock()
	for _, id := range ids {
		kernel.writeBack(id)
	}
}

// stop writes back for the last time. A write-back that outlived the workers
// would wait for them forever.
func (m *mappings) stop(kernel *connection) {
	select {
	case <-kernel.ended:
	default:
		m.writeBack(kernel)
	}
	m.writing.Lock()
	defer m.writing.Unlock()
	m.stopped = true
}
