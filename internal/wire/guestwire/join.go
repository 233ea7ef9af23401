package guestwire

import (
	"encoding/binary"
	"io"
)

// maxJoinedBytes is the size from which a copy would cost more than a second write.
const maxJoinedBytes = 16 << 10

// joiner writes a small yamux frame at once, where yamux writes its header and then
// its body. Each write wakes the other side.
type joiner struct {
	peer io.Writer
	// bodyNext says that the last write was a header with a body to follow.
	bodyNext bool
	held     []byte
}

func (j *joiner) Write(data []byte) (int, error) {
	if j.bodyNext {
		j.bodyNext = false
	} else if len(data) == muxHeaderBytes && data[1] == muxTypeData {
		size := binary.BigEndian.Uint32(data[8:])
		if j.bodyNext = size > 0; j.bodyNext && size < maxJoinedBytes {
			j.held = append(j.held, data...)
			return len(data), nil
		}
	}
	if len(j.held) == 0 {
		return j.peer.Write(data)
	}
	frame := append(j.held, data...) //nolint:gocritic // The buffer is kept for the next.
	j.held = frame[:0]
	n, err := j.peer.Write(frame)
	return max(n-muxHeaderBytes, 0), err
}
