package artifact

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
)

// Meter holds the content of a [Store.Put] to its options. It returns [io.EOF]
// only once they are met, so a store that commits after that can't forget them.
type Meter struct {
	ctx     context.Context
	content io.Reader
	options PutOptions

	sum  hash.Hash
	size int64
	err  error
}

// NewMeter returns a meter of content, which stops when ctx ends.
func NewMeter(ctx context.Context, content io.Reader, options PutOptions) *Meter {
	return &Meter{ctx: ctx, content: content, options: options, sum: sha256.New()}
}

// Read implements [io.Reader]. It yields no byte past the cap.
func (m *Meter) Read(p []byte) (n int, _ error) {
	if m.err == nil {
		m.err = m.ctx.Err()
	}
	if m.err != nil {
		return 0, m.err
	}
	n, m.err = m.content.Read(p)
	if int64(n) > m.options.MaxBytes-m.size {
		n, m.err = 0, fmt.Errorf("%w of %d bytes", ErrTooLarge, m.options.MaxBytes)
	}
	m.size += int64(n)
	m.sum.Write(p[:n])
	if m.ended() && m.options.SHA256 != nil {
		if sent, arrived := m.options.SHA256(), m.digest(); sent != arrived {
			m.err = fmt.Errorf("%w: %.80q was sent, and %q arrived", ErrIntegrity, sent, arrived)
		}
	}
	return n, m.err
}

func (m *Meter) ended() bool {
	return m.err == io.EOF //nolint:errorlint // An error that only wraps EOF is not the end.
}

func (m *Meter) digest() string { return hex.EncodeToString(m.sum.Sum(nil)) }

// Outcome returns the results of a Put whose writing ended with err. It blames
// the store only for what was not the content's doing, or the caller's.
func (m *Meter) Outcome(err error) (Stored, error) {
	switch {
	case m.err != nil && !m.ended():
		return Stored{}, m.err
	case err != nil:
		return Stored{}, Unavailable(m.ctx, err)
	}
	return Stored{SizeBytes: m.size, SHA256: m.digest()}, nil
}

// Unavailable makes an [ErrUnavailable] of a store's own error, unless that is nil
// or the caller has given up. Only its text is kept, so that the store's timeout
// or missing file is never taken for the caller's.
func Unavailable(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return fmt.Errorf("%w: %s", ErrUnavailable, err.Error())
}
