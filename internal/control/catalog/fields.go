package catalog

import (
	"encoding/json/v2"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Size is a number of bytes in a spec, written as 4294967296 or as "4GiB".
type Size sandbox.Bytes

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *Size) UnmarshalText(text []byte) error {
	size, err := sandbox.ParseBytes(string(text))
	*s = Size(size)
	return err
}

// UnmarshalJSON takes a whole number or a string.
func (s *Size) UnmarshalJSON(value []byte) error {
	var text string
	if json.Unmarshal(value, &text) == nil {
		return s.UnmarshalText([]byte(text))
	}
	if json.Unmarshal(value, (*int64)(s)) != nil {
		return fault.Invalid.Errorf(`%.40q is not a size; write a whole number of bytes, or a string like "2GiB"`, value)
	}
	return nil
}

// bytesOr returns a size that was given, or else the default.
func (s *Size) bytesOr(fallback sandbox.Bytes) sandbox.Bytes {
	return valueOr((*sandbox.Bytes)(s), fallback)
}

func valueOr[T any](given *T, fallback T) T {
	if given == nil {
		return fallback
	}
	return *given
}

// refuse blames a field for another check's error, if there is one.
func refuse(field string, err error) error {
	if err == nil {
		return nil
	}
	return fault.Field(field, "is refused: %v", err)
}

// refuseNamed is [refuse] for an error whose message begins with the field's name.
func refuseNamed(prefix string, err error) error {
	if err == nil {
		return nil
	}
	name, rest, _ := strings.Cut(err.Error(), " ")
	return fault.Field(prefix+name, "%s", rest)
}

func oneOf[T ~string](field string, value T, choices ...T) error {
	if slices.Contains(choices, value) {
		return nil
	}
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	return fault.Field(field, "is %.80q; choose from %s", value, strings.Join(names, ", "))
}

func sizeUpTo(field string, value, most sandbox.Bytes) error {
	if value < 1 || value > most {
		return fault.Field(field, "is %s; it must be from 1B to %s", value, most)
	}
	return nil
}

// sortedSet returns a copy in which order and repeats no longer make a difference.
func sortedSet(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }
