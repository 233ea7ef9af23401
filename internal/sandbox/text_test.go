package sandbox

import "testing"

func TestWholeCharacters(t *testing.T) {
	for data, want := range map[string]string{
		"":              "",
		"aé€😀":          "aé€😀",
		"a\xc3":         "a",
		"a\xe2\x82":     "a",
		"\xf0\x9f\x98":  "",
		"a\xff":         "a\xff",
		"a\x82\x82\x82": "a\x82\x82\x82",
		"\xe2a":         "\xe2a",
	} {
		if got := string(WholeCharacters([]byte(data))); got != want {
			t.Errorf("of %q it keeps %q, want %q", data, got, want)
		}
	}
}
