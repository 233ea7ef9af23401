package tools

import "unicode/utf8"

// Window is a part of a file or an artifact.
type Window struct {
	Text       string `json:"text"`
	Offset     int64  `json:"offset" doc:"Where the text begins, in bytes."`
	NextOffset *int64 `json:"next_offset,omitempty" doc:"Where the rest begins. It is absent at the end."`
	SizeBytes  int64  `json:"size_bytes" doc:"The size of the whole."`
}

// newWindow takes the bytes at an offset. If they are text, it moves their ends to lie between characters.
func newWindow(data []byte, offset, size int64) Window {
	text, skipped := data, 0
	if offset > 0 {
		skipped = strayStart(text)
	}
	if text = text[skipped:]; offset+int64(len(data)) < size {
		text = trimEnd(text)
	}
	// A window with nothing in it would never let its reader move on.
	if utf8.Valid(text) && len(text) > 0 {
		data, offset = text, offset+int64(skipped)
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

// strayStart counts the bytes at the start that may be the rest of a character.
func strayStart(data []byte) (count int) {
	for count < min(len(data), utf8.UTFMax-1) && !utf8.RuneStart(data[count]) {
		count++
	}
	return count
}

// trimEnd drops a character that has only begun.
func trimEnd(data []byte) []byte {
	for i := len(data) - 1; i >= max(0, len(data)-utf8.UTFMax+1); i-- {
		if utf8.RuneStart(data[i]) && !utf8.FullRune(data[i:]) {
			return data[:i]
		}
	}
	return data
}
