//go:build linux

package quotafs

import (
	"iter"
	"slices"
	"sort"
)

// The offsets of a listing that come before any entry's.
const (
	offsetOfDot    = 1
	offsetOfDotDot = 2
)

// A directory keeps its entries in an order that changes don't disturb, and
// counts the room that they take.
type directory struct {
	// slots is sorted by offset. A removed entry leaves its slot vacant for a while.
	slots      []slot
	vacant     int
	lastOffset uint64

	nameBytes int64
	// blocks never falls, as a directory on ext4 never shrinks. Otherwise making
	// and deleting names in one directory after another would fill the disk.
	blocks int64
}

type slot struct {
	offset uint64
	entry  *entry
}

func newDirectory() *directory { return &directory{lastOffset: offsetOfDotDot, blocks: 1} }

// nameBytes allows for an entry's header, and for blocks that are half full.
func nameBytes(name string) int64 { return 2 * (int64(len(name)) + 12) }

// growth returns the blocks that the directory would gain with more bytes of names.
func (d *directory) growth(more int64) int64 {
	return max(0, int64(blocksFor(uint64(d.nameBytes+more)))-d.blocks)
}

func (d *directory) add(e *entry) {
	d.lastOffset++
	e.offset = d.lastOffset
	d.slots = append(d.slots, slot{e.offset, e})
	d.blocks += d.growth(nameBytes(e.name))
	d.nameBytes += nameBytes(e.name)
}

func (d *directory) remove(e *entry) {
	d.nameBytes -= nameBytes(e.name)
	d.slots[d.search(e.offset)].entry = nil
	if d.vacant++; d.vacant > len(d.slots)/2 {
		occupied := slices.DeleteFunc(d.slots, func(s slot) bool { return s.entry == nil })
		d.slots, d.vacant = append([]slot(nil), occupied...), 0
	}
}

func (d *directory) isEmpty() bool { return d.nameBytes == 0 }

func (d *directory) search(offset uint64) int {
	return sort.Search(len(d.slots), func(i int) bool { return d.slots[i].offset >= offset })
}

// after yields the entries that follow an offset. The newest come first, so that
// a program that makes a file for each one it lists reaches the end.
func (d *directory) after(offset uint64) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		rest := d.slots
		if offset > offsetOfDotDot {
			rest = rest[:d.search(offset)]
		}
		for _, s := range slices.Backward(rest) {
			if s.entry != nil && !yield(s.entry) {
				return
			}
		}
	}
}
