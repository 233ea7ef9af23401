//go:build linux

package workspace

import (
	"context"

	"golang.org/x/sys/unix"
)

// Usage is what a workspace's files take from their file system.
type Usage struct {
	Bytes, Inodes int64
	// Incomplete says that the walk met a limit, so that there may be more.
	Incomplete bool
}

// Measure walks the workspace, for a volume whose file system keeps no count.
func (w *Workspace) Measure(ctx context.Context) (Usage, error) {
	var usage Usage
	linked := map[uint64]bool{}
	walker := w.newWalker(true, func(_ string, stat *unix.Stat_t) error {
		if linked[stat.Ino] {
			return nil
		}
		if stat.Nlink > 1 {
			linked[stat.Ino] = true
		}
		usage.Bytes += stat.Blocks * 512
		usage.Inodes++
		return nil
	})
	err := walker.walk(ctx, ".", ".")
	usage.Incomplete = walker.incomplete
	return usage, portError("measuring", ".", err)
}
