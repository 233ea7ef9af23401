package guest

import (
	"slices"
	"strings"
)

// variable returns a value from NAME=VALUE entries, or "".
func variable(environment []string, name string) string {
	for _, entry := range slices.Backward(environment) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// override adds our entries, in place of any with the same names.
func override(environment []string, ours ...string) []string {
	return append(slices.DeleteFunc(environment, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.ContainsFunc(ours, func(our string) bool { return strings.HasPrefix(our, name+"=") })
	}), ours...)
}
