package sandbox

import "unicode/utf8"

// WholeCharacters returns a piece of output without a last character that has only
// begun. Bytes that no continuation could make valid UTF-8 stay.
func WholeCharacters(data []byte) []byte {
	for i := len(data) - 1; i >= max(0, len(data)-utf8.UTFMax+1); i-- {
		if utf8.RuneStart(data[i]) && !utf8.FullRune(data[i:]) {
			return data[:i]
		}
	}
	return data
}
