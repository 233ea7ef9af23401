// Package ring keeps the latest of a process's output, for callers that come and go.
//
// Output that nobody reads is dropped, oldest first, and never holds the writer
// up. A reader that gives a name is waited for instead, while it keeps reading.
package ring

import (
	"maps"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

const (
	// chunkOverheadBytes is what a chunk costs besides its data, so that streams that
	// take turns a byte at a time stay within the size too.
	chunkOverheadBytes = 64
	// joinedBytes is the size up to which pieces of one stream share a chunk.
	joinedBytes = 16 << 10
	// maxReaders caps those that are waited for.
	maxReaders = 64
	// awaited names the reader that has yet to come.
	awaited = ""
)

// Ring is safe for concurrent use, with one writer.
type Ring struct {
	size int

	mu     sync.Mutex
	chunks []sandbox.Chunk
	// start and end are the offsets of what is kept.
	start, end int64
	cost       int
	readers    map[string]reader
	// moved wakes a writer that waits for a reader.
	moved chan struct{}
}

type reader struct {
	offset int64
	until  time.Time
}

// New returns a ring that keeps about size bytes.
func New(size int) *Ring {
	return &Ring{size: size, readers: map[string]reader{}, moved: make(chan struct{}, 1)}
}

// Append takes ownership of data. It waits for room, unless hurry is closed.
func (r *Ring) Append(stream sandbox.Stream, data []byte, hurry <-chan struct{}) {
	patient := true
	for {
		wait := r.tryAppend(stream, data, patient)
		if wait <= 0 {
			return
		}
		select {
		case <-r.moved:
		case <-time.After(wait):
		case <-hurry:
			patient = false
		}
	}
}

// tryAppend returns how long a reader may still need what must make room, or zero if it has appended.
func (r *Ring) tryAppend(stream sandbox.Stream, data []byte, patient bool) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(r.chunks) > 0 && r.cost+len(data)+chunkOverheadBytes > r.size {
		oldest := len(r.chunks[0].Data)
		for _, reader := range r.readers {
			if wait := time.Until(reader.until); patient && wait > 0 && reader.offset < r.start+int64(oldest) {
				return wait
			}
		}
		r.chunks[0] = sandbox.Chunk{}
		r.chunks, r.start, r.cost = r.chunks[1:], r.start+int64(oldest), r.cost-oldest-chunkOverheadBytes
	}
	r.end, r.cost = r.end+int64(len(data)), r.cost+len(data)
	if last := len(r.chunks) - 1; last >= 0 && r.chunks[last].Stream == stream && len(r.chunks[last].Data)+len(data) <= joinedBytes {
		r.chunks[last].Data = append(r.chunks[last].Data, data...)
	} else {
		r.chunks, r.cost = append(r.chunks, sandbox.Chunk{Stream: stream, Data: data}), r.cost+chunkOverheadBytes
	}
	return 0
}

// Read returns up to maxBytes from an offset, which the caller must not change. It sets all but the output's Info.
func (r *Ring) Read(offset, maxBytes int64) (output sandbox.ProcessOutput) {
	r.mu.Lock()
	defer r.mu.Unlock()
	output.Skipped = max(r.start-offset, 0)
	output.Next = offset + output.Skipped
	at := r.start
	for _, chunk := range r.chunks {
		from := output.Next - at
		at += int64(len(chunk.Data))
		if to := from + min(maxBytes, at-output.Next); to > from {
			output.Chunks = append(output.Chunks, sandbox.Chunk{Stream: chunk.Stream, Data: chunk.Data[from:to:to]})
			output.Next, maxBytes = output.Next+to-from, maxBytes-(to-from)
		}
		if maxBytes == 0 {
			break
		}
	}
	return output
}

// End returns the offset of the next byte.
func (r *Ring) End() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.end
}

// Cost estimates the memory that the ring holds.
func (r *Ring) Cost() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return int64(r.cost)
}

// Await keeps the start of the output for a while, or until the first [Ring.Hold].
func (r *Ring) Await(patience time.Duration) { r.Hold(awaited, 0, patience) }

// Hold keeps the output from an offset on, for a while. A patience of zero lets go.
func (r *Ring) Hold(name string, offset int64, patience time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(r.readers, func(other string, held reader) bool {
		return other == name || other == awaited || !now.Before(held.until)
	})
	if patience > 0 && len(r.readers) < maxReaders {
		r.readers[name] = reader{offset, now.Add(patience)}
	}
	select {
	case r.moved <- struct{}{}:
	default:
	}
}
