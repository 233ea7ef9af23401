package secret

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

const maxFileBytes = 64 << 10

// ErrCredentialUnavailable is wrapped by every error of a [Resolver].
var ErrCredentialUnavailable = errors.New("the credential is unavailable")

// A Resolver turns references into secrets.
type Resolver interface {
	// Resolve returns the secret, which is never empty.
	Resolve(ctx context.Context, reference Reference) (Value, error)
}

// Unavailable is the resolver of whatever targets a sandbox. It always answers
// [ErrCredentialUnavailable].
var Unavailable Resolver = unavailable{}

type unavailable struct{}

func (unavailable) Resolve(context.Context, Reference) (Value, error) {
	return Value{}, ErrCredentialUnavailable
}

// NewResolver returns a resolver that reads files, and variables through
// lookupEnv, such as [os.LookupEnv]. It reads anew each time, so that a rotated
// secret needs no restart.
func NewResolver(lookupEnv func(string) (string, bool)) Resolver {
	return resolver{lookupEnv: lookupEnv}
}

type resolver struct {
	lookupEnv func(string) (string, bool)
}

func (r resolver) Resolve(_ context.Context, reference Reference) (Value, error) {
	text, err := r.read(reference)
	if err != nil {
		return Value{}, fmt.Errorf("%w: %w", ErrCredentialUnavailable, err)
	}
	return NewValue(text), nil
}

func (r resolver) read(reference Reference) (string, error) {
	if err := reference.Validate(); err != nil {
		return "", err
	}
	if path, ok := strings.CutPrefix(string(reference), fileScheme); ok {
		return readFile(path)
	}
	name := strings.TrimPrefix(string(reference), envScheme)
	if text, _ := r.lookupEnv(name); text != "" {
		return text, nil
	}
	return "", fmt.Errorf("the variable %s is unset or empty; export it where Glovebox starts", name)
}

// readFile returns a file's text, without the byte order mark and the final
// line ending that editors add.
func readFile(path string) (string, error) {
	data, err := readStart(path, maxFileBytes+1)
	if err != nil {
		return "", fmt.Errorf("%w; check the path and its permissions", err)
	}
	if len(data) > maxFileBytes {
		return "", fmt.Errorf("the file %s is over %d KiB; name a file that holds only the secret", path, maxFileBytes>>10)
	}
	text := strings.TrimRight(strings.TrimPrefix(string(data), "\ufeff"), "\r\n")
	if text == "" {
		return "", fmt.Errorf("the file %s is empty; write the secret to it", path)
	}
	return text, nil
}

func readStart(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}
