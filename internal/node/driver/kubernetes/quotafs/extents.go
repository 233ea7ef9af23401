//go:build linux

package quotafs

import (
	"iter"
	"slices"
	"sort"
)

// A span is the blocks of a file from one up to, but not including, another.
type span struct{ from, to uint64 }

func (s span) blocks() int64 { return int64(s.to - s.from) }

// extents are the blocks that a file is charged for: sorted spans that don't touch.
//
// The backing file system's own count can't serve. It doesn't say what a write
// will cost, and may include room taken ahead of need, or lag behind.
type extents []span

func (e extents) blocks() (total int64) {
	for _, s := range e {
		total += s.blocks()
	}
	return total
}

func (e extents) end() uint64 {
	if len(e) == 0 {
		return 0
	}
	return e[len(e)-1].to
}

// near returns the range of the spans that overlap or touch s.
func (e extents) near(s span) (first, last int) {
	first = sort.Search(len(e), func(i int) bool { return e[i].to >= s.from })
	last = sort.Search(len(e), func(i int) bool { return e[i].from > s.to })
	return first, last
}

// gaps yields the parts of s that e lacks, in order.
func (e extents) gaps(s span) iter.Seq[span] {
	return func(yield func(span) bool) {
		first, last := e.near(s)
		next := s.from
		for _, held := range e[first:last] {
			if held.from > next && !yield(span{next, held.from}) {
				return
			}
			next = max(next, held.to)
		}
		if next < s.to {
			yield(span{next, s.to})
		}
	}
}

// missing counts the blocks of s that e lacks.
func (e extents) missing(s span) (total int64) {
	for gap := range e.gaps(s) {
		total += gap.blocks()
	}
	return total
}

// reach returns the block at which filling s must stop, given so many new blocks.
func (e extents) reach(s span, blocks int64) uint64 {
	for gap := range e.gaps(s) {
		if gap.blocks() > blocks {
			return gap.from + uint64(blocks)
		}
		blocks -= gap.blocks()
	}
	return s.to
}

// add returns the number of blocks that were new.
func (e *extents) add(s span) int64 {
	added := e.missing(s)
	if added == 0 {
		return 0
	}
	first, last := e.near(s)
	if first < last {
		s = span{min(s.from, (*e)[first].from), max(s.to, (*e)[last-1].to)}
	}
	e.replace(first, last, s)
	return added
}

// remove returns the number of blocks that were held.
func (e *extents) remove(s span) int64 {
	if s.from >= s.to {
		return 0
	}
	removed := s.blocks() - e.missing(s)
	if removed == 0 {
		return 0
	}
	first, last := e.near(s)
	var kept []span
	if from := (*e)[first].from; from < s.from {
		kept = append(kept, span{from, s.from})
	}
	if to := (*e)[last-1].to; to > s.to {
		kept = append(kept, span{s.to, to})
	}
	e.replace(first, last, kept...)
	return removed
}

// replace also sheds spare capacity, which no quota would bound.
func (e *extents) replace(first, last int, with ...span) {
	if *e = slices.Replace(*e, first, last, with...); cap(*e) > 2*len(*e)+1 {
		*e = append(extents(nil), *e...)
	}
}
