package images

import (
	"context"
	"io"
	"sync"

	"github.com/glovebox-sh/glovebox/internal/iofunc"
)

// Progress is told how far a stage has come. Calls never overlap, and within a
// stage doneBytes never falls. It may be nil.
type Progress func(stage string, doneBytes, totalBytes int64)

// The stages, in the order in which they come.
const (
	StageDownloading   = "downloading"
	StageDecompressing = "decompressing"
	StageCopying       = "copying"
	StageStoring       = "storing"
	StageUnpacking     = "unpacking"
)

// A meter counts the bytes of one stage, and ends it when its context ends.
type meter struct {
	ctx      context.Context
	progress Progress
	stage    string
	total    int64

	mu   sync.Mutex
	done int64
}

func (p Progress) start(ctx context.Context, stage string, total int64) *meter {
	m := &meter{ctx: ctx, progress: p, stage: stage, total: total}
	m.add(0)
	return m
}

func (m *meter) add(n int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.done += n
	if m.progress != nil {
		m.progress(m.stage, min(m.done, m.total), m.total)
	}
}

// watch returns a reader that counts what is read from r.
func (m *meter) watch(r io.Reader) io.Reader {
	return iofunc.Reader(func(p []byte) (int, error) {
		if err := m.ctx.Err(); err != nil {
			return 0, err
		}
		n, err := r.Read(p)
		m.add(int64(n))
		return n, err
	})
}
