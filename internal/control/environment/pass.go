package environment

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

const maxListBytes = 64 << 10

var (
	namePattern = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	// Were a lone CR not an end, a comment could swallow the rest of the file.
	lineEnd = regexp.MustCompile(`\r\n|\r|\n`)
)

// Pass adds a name to tier 1, with its value in control's environment, if it has one.
func (b *Builder) Pass(name string, lookupEnv func(string) (string, bool)) error {
	// The text isn't quoted: the likely mistake is NAME=secret.
	if !namePattern.MatchString(name) {
		return sandbox.ErrRejected.Errorf("that is not a variable's name; give the name alone, in letters, digits and _")
	}
	if err := b.refuseCredential(name); err != nil {
		return err
	}
	if value, ok := lookupEnv(name); ok {
		b.passed[name] = value
	}
	return nil
}

// PassNothing empties tier 1. It is the answer to a list that can't be read.
func (b *Builder) PassNothing() { clear(b.passed) }

// ReadList reads a file of names, one to a line, where # begins a comment.
func ReadList(path string) ([]string, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxListBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxListBytes {
		return nil, fmt.Errorf("%s is over %s", path, sandbox.Bytes(maxListBytes))
	}
	var names []string
	for i, line := range lineEnd.Split(strings.TrimPrefix(string(text), "\ufeff"), -1) {
		name, _, _ := strings.Cut(line, "#")
		if name = strings.TrimSpace(name); namePattern.MatchString(name) {
			names = append(names, name)
		} else if name != "" {
			return nil, fmt.Errorf("line %d of %s is not one variable's name, in UTF-8", i+1, path)
		}
	}
	return names, nil
}
