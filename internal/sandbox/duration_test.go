package sandbox

import (
	"testing"
	"time"
)

func TestDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0s": 0, "0.25s": 250 * time.Millisecond, "90s": 90 * time.Second, "15m": 15 * time.Minute, "24h": day, "30d": 30 * day,
	} {
		var got Duration
		if err := got.UnmarshalText([]byte(text)); err != nil || time.Duration(got) != want || got.String() != text {
			t.Errorf("%s reads as %s (%v)", text, got, err)
		}
	}
	for _, text := range []string{"", "15", "-1s", "1.5d", "d", "99999d", "1 m", "soon"} {
		if new(Duration).UnmarshalText([]byte(text)) == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func FuzzDuration(f *testing.F) {
	f.Add("1h30m")
	f.Add("30d")
	f.Fuzz(func(t *testing.T, text string) {
		var first, second Duration
		if first.UnmarshalText([]byte(text)) != nil || time.Duration(first)%time.Millisecond != 0 || first > Duration(3650*day) {
			return
		}
		if err := second.UnmarshalText([]byte(first.String())); err != nil || second != first {
			t.Errorf("%q became %s, and then %s (%v)", text, first, second, err)
		}
	})
}
