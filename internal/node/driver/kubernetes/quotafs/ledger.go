//go:build linux

package quotafs

import (
	"sync"

	"golang.org/x/sys/unix"
)

const blockBytes = 4096

// blocksFor rounds bytes up to blocks.
func blocksFor(bytes uint64) uint64 { return (bytes + blockBytes - 1) / blockBytes }

type cost struct{ blocks, inodes int64 }

// A ledger counts what is in use. Room is reserved before the backing file
// system is asked for it, and refunded after it is given back.
type ledger struct {
	limit cost

	mu   sync.Mutex
	used cost
}

func (l *ledger) free() cost {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.freeLocked()
}

func (l *ledger) freeLocked() cost {
	return cost{max(0, l.limit.blocks-l.used.blocks), max(0, l.limit.inodes-l.used.inodes)}
}

// reserve takes all of c, or nothing.
func (l *ledger) reserve(c cost) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if free := l.freeLocked(); c.blocks > free.blocks || c.inodes > free.inodes {
		return unix.ENOSPC
	}
	l.used = cost{l.used.blocks + c.blocks, l.used.inodes + c.inodes}
	return nil
}

// reserveUpTo takes as many of the blocks as are free, and returns their number.
func (l *ledger) reserveUpTo(blocks int64) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	blocks = min(blocks, l.freeLocked().blocks)
	l.used.blocks += blocks
	return blocks
}

// spend reserves c for a change, and refunds it if the change fails.
func (l *ledger) spend(c cost, change func() error) error {
	if err := l.reserve(c); err != nil {
		return err
	}
	err := change()
	if err != nil {
		l.refund(c)
	}
	return err
}

// record counts what already exists, even past the limit.
func (l *ledger) record(c cost) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.used = cost{l.used.blocks + c.blocks, l.used.inodes + c.inodes}
}

func (l *ledger) refund(c cost) { l.record(cost{-c.blocks, -c.inodes}) }
