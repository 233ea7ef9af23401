package secret

import (
	"errors"
	"strings"
)

const (
	envScheme  = "env:"
	fileScheme = "file:"
)

// Reference says where a secret is kept: env:NAME or file:PATH.
type Reference string

// Validate checks the form of the reference. Its error doesn't quote the
// reference, because the likely mistake is to have written the secret itself.
func (r Reference) Validate() error {
	if name, ok := strings.CutPrefix(string(r), envScheme); ok && isVariableName(name) {
		return nil
	}
	if path, ok := strings.CutPrefix(string(r), fileScheme); ok && path != "" && !strings.ContainsAny(path, "\x00\r\n") {
		return nil
	}
	return errors.New("a secret must be given by reference; write env:NAME or file:PATH, not the secret itself")
}

func isVariableName(name string) bool {
	for i, c := range name {
		isLetter := c == '_' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
		if !isLetter && (i == 0 || c < '0' || c > '9') {
			return false
		}
	}
	return name != ""
}

// Variable returns the name of the variable that holds the secret, if one does.
func (r Reference) Variable() (string, bool) { return strings.CutPrefix(string(r), envScheme) }
