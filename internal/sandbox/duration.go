package sandbox

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Duration is a length of time. People write it as 90s, 15m, 1h30m or 30d.
type Duration time.Duration

const day = 24 * time.Hour

// UnmarshalText reads a duration that is not negative.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if count, inDays := strings.CutSuffix(string(text), "d"); inDays {
		var days uint64
		days, err = strconv.ParseUint(count, 10, 16)
		parsed = time.Duration(days) * day
	}
	if err != nil || parsed < 0 {
		return fmt.Errorf("%.40q is not a length of time; write it like 90s, 15m, 8h or 30d", text)
	}
	*d = Duration(parsed)
	return nil
}

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// String writes the duration exactly, in the largest unit that divides it.
func (d Duration) String() string {
	switch length := time.Duration(d); {
	case length == 0 || length%time.Minute != 0:
		return strconv.FormatFloat(length.Seconds(), 'f', -1, 64) + "s"
	case length%time.Hour != 0:
		return fmt.Sprintf("%dm", length/time.Minute)
	case length%day != 0 || length == day:
		return fmt.Sprintf("%dh", length/time.Hour)
	default:
		return fmt.Sprintf("%dd", length/day)
	}
}

// CheckRange refuses a duration outside a range. The message begins with the name.
func (d Duration) CheckRange(name string, least, most time.Duration) error {
	if time.Duration(d) < least || time.Duration(d) > most {
		return ErrRejected.Errorf("%s is %s; it must be from %s to %s", name, d, Duration(least), Duration(most))
	}
	return nil
}
