package guestwire

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"
)

type writeLog [][]byte

func (l *writeLog) Write(data []byte) (int, error) {
	*l = append(*l, slices.Clone(data))
	return len(data), nil
}

func TestSmallFramesAreWrittenWhole(t *testing.T) {
	header := func(frameType byte, size uint32) []byte {
		return binary.BigEndian.AppendUint32([]byte{0, frameType, 0, 0, 0, 0, 0, 1}, size)
	}
	const windowUpdate = 1
	pieces := [][]byte{
		header(windowUpdate, 5),
		// A body may look like a header.
		header(muxTypeData, muxHeaderBytes), header(muxTypeData, 3),
		header(muxTypeData, 0),
		header(muxTypeData, maxJoinedBytes), make([]byte, maxJoinedBytes),
		header(muxTypeData, 1),
		{7},
	}
	var writes writeLog
	j := &joiner{peer: &writes}
	for _, piece := range pieces {
		if n, err := j.Write(piece); n != len(piece) || err != nil {
			t.Fatalf("wrote %d of %d, %v", n, len(piece), err)
		}
	}
	if len(writes) != len(pieces)-2 || !bytes.Equal(slices.Concat(writes...), slices.Concat(pieces...)) {
		t.Errorf("%d pieces came out as %d writes, or changed", len(pieces), len(writes))
	}
}
