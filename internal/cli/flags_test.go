package cli

import (
	"fmt"
	"maps"
	"strconv"
	"strings"
	"testing"
	"time"
)

func assertParses[T comparable](t *testing.T, parse func(string) (T, error), good map[string]T, bad ...string) {
	t.Helper()
	for text, want := range good {
		if got, err := parse(text); err != nil || got != want {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range bad {
		if got, err := parse(text); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}

func TestParseCPU(t *testing.T) {
	assertParses(t, parseCPU, map[string]int64{"2": 2000, "0.5": 500, ".5": 500, "1.001": 1001, "250m": 250},
		"", "m", "-1", "0,5", "1e3", "NaN", "Inf", "0x1", "2M", "50%", "99999999999999999999")
}

func TestParseTimeout(t *testing.T) {
	assertParses(t, parseTimeout, map[string]time.Duration{"30": 30 * time.Second, "0.5": time.Second / 2, "1m30s": 90 * time.Second},
		"", "0", "0s", "-1s", "1d", "5 m", "1,5", "9999999999h")
}

func TestParseCount(t *testing.T) {
	assertParses(t, parseCount, map[string]int64{"512": 512, "010": 10}, "", "1.5", "1,000", "1k", "0x10", "99999999999999999999")
}

func TestParseVariables(t *testing.T) {
	want := map[string]string{"A": "2", "B": "x=y,z", "C": ""}
	if got, err := parsePairs("--env", []string{"A=1", "B=x=y,z", "C=", "A=2"}); err != nil || !maps.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

// Any text is refused in one line with a fix, or has a value that survives being written out.
func FuzzFlagValues(f *testing.F) {
	for _, text := range []string{"2", ".5", "250m", "1h2m", "999999999.999999999", "-1", "A=b", "\n"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		roundTrip(t, text, parseCount, func(count int64) string { return strconv.FormatInt(count, 10) })
		roundTrip(t, text, parseTimeout, time.Duration.String)
		roundTrip(t, text, parseCPU, func(millicores int64) string {
			// Rounding can add a digit to the most that may be written.
			if millicores < 0 || millicores > 1e12 {
				t.Errorf("%q is %d millicores", text, millicores)
			} else if millicores == 1e12 {
				return text
			}
			return fmt.Sprintf("%d.%03d", millicores/1000, millicores%1000)
		})
		roundTrip(t, text, func(entry string) (pair [2]string, err error) {
			variables, err := parsePairs("--env", []string{entry})
			for name, value := range variables {
				pair = [2]string{name, value}
			}
			return pair, err
		}, func(pair [2]string) string { return pair[0] + "=" + pair[1] })
	})
}

func roundTrip[T comparable](t *testing.T, text string, parse func(string) (T, error), format func(T) string) {
	t.Helper()
	value, err := parse(text)
	if err != nil {
		if message := err.Error(); oneLine(message) != message || !strings.Contains(message, "; ") {
			t.Errorf("%q: the error is %q", text, message)
		}
	} else if again, err := parse(format(value)); err != nil || again != value {
		t.Errorf("%q is %v, and then %v, %v", text, value, again, err)
	}
}
