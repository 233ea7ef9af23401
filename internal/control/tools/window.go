package tools

import (
	"unicode/utf8"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Window is a part of a file or an artifact.
type Window struct {
	Text       string `json:"text"`
	Offset     int64  `json:"offset" doc:"Where the text begins, in bytes."`
	NextOffset *int64 `json:"next_offset,omitempty" doc:"Where the rest begins. It is absent at the end."`
	SizeBytes  int64  `json:"size_bytes" doc:"The size of the whole."`
}

// lookBehind returns how many bytes before an offset [newWindow] needs.
func lookBehind(offset int64) int64 { return min(offset, utf8.UTFMax-1) }

// newWindow takes the bytes at an offset, after those of [lookBehind], and moves
// their ends to lie between characters. It needs room for one: [utf8.UTFMax] bytes.
func newWindow(fetched []byte, offset, size int64) Window {
	behind := int(lookBehind(offset))
	start := behind
	for i := range behind {
		if _, width := utf8.DecodeRune(fetched[i:]); i+width > behind {
			start = i + width
		}
	}
	data := fetched[start:]
	if offset += int64(start - behind); offset+int64(len(data)) < size {
		data = sandbox.WholeCharacters(data)
	}
	window := Window{Text: string(data), Offset: offset, SizeBytes: size}
	if end := offset + int64(len(data)); end < size {
		window.NextOffset = &end
	}
	return window
}

func checkOffset(offset, size int64) error {
	if offset < 0 {
		return invalid("offset", "is %d; give a number of bytes from the start, or leave it out", offset)
	} else if offset > size {
		return invalid("offset", "is %d, past the end; give one up to %d", offset, size)
	}
	return nil
}
