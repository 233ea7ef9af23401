package sandbox

import "testing"

var sizes = map[string]Bytes{
	"0": 0, "4096": 4096, "010": 10, "1B": 1, "512MiB": 512 << 20, "512 mib": 512 << 20, "2Gi": 2 << 30, "1.5GiB": 3 << 29,
	"2GB": 2e9, "512m": 512e6, "9223372036854775807": 1<<63 - 1,
}

var notSizes = []string{"", "GiB", "-1", "+1", " 1", "1\n", "1,5GiB", "1,000", "1e3", "0x10", ".5GiB", "1GiBs", "8EiB", "9223372036854775808"}

func TestParseBytes(t *testing.T) {
	for text, want := range sizes {
		if got, err := ParseBytes(text); err != nil || got != want {
			t.Errorf("%q: got %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range notSizes {
		if got, err := ParseBytes(text); err == nil {
			t.Errorf("%q was read as %d", text, got)
		}
	}
}

func TestBytesAreWrittenExactly(t *testing.T) {
	for size, want := range map[Bytes]string{0: "0B", 1025: "1025B", 3 << 29: "1536MiB", 2 << 30: "2GiB", 1 << 50: "1024TiB"} {
		if got := size.String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// A size in a message can be pasted back into a flag.
func FuzzParseBytes(f *testing.F) {
	for text := range sizes {
		f.Add(text)
	}
	for _, text := range notSizes {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		size, err := ParseBytes(text)
		if err != nil {
			return
		}
		if again, err := ParseBytes(size.String()); size < 0 || again != size {
			t.Errorf("%q is %d, written %s, and read back as %d, %v", text, size, size, again, err)
		}
	})
}
