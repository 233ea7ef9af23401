package node

import "github.com/glovebox-sh/glovebox/internal/sandbox"

// transcript is a command's events, at four bytes each besides their data: a
// command may print its whole allowance a byte at a time. It only grows, so a
// copy of it stays valid.
type transcript struct {
	stdout, stderr []byte
	// sizes holds the size of each event, negated for stderr, or 0 for one of wholes.
	sizes []int32
	// wholes are the bridge's calls, and a cell's displays.
	wholes []sandbox.Event
}

func (t *transcript) append(stream sandbox.Stream, data []byte) {
	if stream == sandbox.Stdout {
		t.stdout, t.sizes = append(t.stdout, data...), append(t.sizes, int32(len(data)))
	} else {
		t.stderr, t.sizes = append(t.stderr, data...), append(t.sizes, -int32(len(data)))
	}
}

func (t *transcript) appendWhole(event sandbox.Event) {
	t.wholes, t.sizes = append(t.wholes, event), append(t.sizes, 0)
}

func (t transcript) memoryBytes() int {
	size := cap(t.stdout) + cap(t.stderr) + 4*cap(t.sizes)
	for _, event := range t.wholes {
		size += entryOverheadBytes + cap(event.Data)
		if call := event.Call; call != nil {
			size += len(call.Call) + cap(call.Arguments)
		}
	}
	return size
}

// bookmark is how far one follower has read in a transcript.
type bookmark struct{ events, stdout, stderr, wholes int }

// readOn passes the events past the bookmark to sink.
func (b *bookmark) readOn(t transcript, sink sandbox.Sink) {
	for _, size := range t.sizes[b.events:] {
		b.events++
		if size == 0 {
			event := t.wholes[b.wholes]
			b.wholes, event.Number = b.wholes+1, int64(b.events)
			sink(event)
			continue
		}
		stream, text, offset := sandbox.Stdout, t.stdout, &b.stdout
		if size < 0 {
			stream, text, offset, size = sandbox.Stderr, t.stderr, &b.stderr, -size
		}
		start, end := *offset, *offset+int(size)
		*offset = end
		sink(sandbox.Event{Number: int64(b.events), Stream: stream, Data: text[start:end:end]})
	}
}
