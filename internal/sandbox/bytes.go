package sandbox

import (
	"fmt"
	"math"
	"regexp"
	"strconv"

	"github.com/dustin/go-humanize"
)

// Bytes is a size. People write it as 4096, 512MiB, 1.5GiB or 2GB.
type Bytes int64

// The library reads "1,5GiB" as 15GiB, so the form is checked first.
var sizePattern = regexp.MustCompile(`^[0-9]+(\.[0-9]+)? ?[A-Za-z]*$`)

// ParseBytes reads a size. KiB, MiB, GiB and TiB are powers of 1024; kB, MB,
// GB and TB, with or without the B, are powers of 1000.
func ParseBytes(text string) (Bytes, error) {
	if len(text) <= 32 && sizePattern.MatchString(text) {
		if size, err := humanize.ParseBytes(text); err == nil && size <= math.MaxInt64 {
			return Bytes(size), nil
		}
	}
	return 0, fmt.Errorf("%.40q is not a size; write it like 512MiB or 2GiB", text)
}

// String writes the size exactly, in the largest binary unit that divides it.
func (b Bytes) String() string {
	value, unit := int64(b), "B"
	for _, larger := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if value == 0 || value%1024 != 0 {
			break
		}
		value, unit = value/1024, larger
	}
	return strconv.FormatInt(value, 10) + unit
}

// Rounded writes the size for a person to glance at.
func (b Bytes) Rounded() string {
	return humanize.IBytes(uint64(max(b, 0)))
}
