// Package secret keeps control's credentials out of everything that is printed,
// logged, stored or sent. Settings hold a [Reference]; a [Resolver] turns it
// into a [Value] at the moment of use; and only [Value.Reveal] yields the text.
package secret

import (
	"fmt"
	"io"
	"log/slog"
)

// Redacted is what a [Value] shows in place of its text.
const Redacted = "[REDACTED]"

// Value is a secret. It prints, logs and marshals as [Redacted]. In an
// unexported field, where fmt calls no methods, it prints as an address that
// says nothing of the secret. The zero Value is the empty secret.
type Value struct {
	// Reflection can follow a pointer, but it can't look into a closure.
	reveal func() string
}

// NewValue wraps text.
func NewValue(text string) Value {
	return Value{reveal: func() string { return text }}
}

// Reveal returns the secret. Call it only where the secret is presented.
func (v Value) Reveal() string {
	if v.reveal == nil {
		return ""
	}
	return v.reveal()
}

// String returns [Redacted].
func (Value) String() string { return Redacted }

// Format writes [Redacted], whatever the verb.
func (Value) Format(state fmt.State, _ rune) { _, _ = io.WriteString(state, Redacted) }

// LogValue returns [Redacted].
func (Value) LogValue() slog.Value { return slog.StringValue(Redacted) }

// MarshalText returns [Redacted]. The JSON, YAML and XML encoders use it.
func (Value) MarshalText() ([]byte, error) { return []byte(Redacted), nil }

// MarshalCBOR returns [Redacted] as a CBOR text string.
func (Value) MarshalCBOR() ([]byte, error) {
	const shortText = 0x60 // major type 3, with the length in the low five bits
	return append([]byte{shortText | byte(len(Redacted))}, Redacted...), nil
}
