package artifact

import (
	"context"
	"errors"
	"io"
)

// Store holds artifacts' bytes, each under the key of its tenant and id. It knows
// no metadata, and authorizes nobody.
type Store interface {
	// Put streams content in, hashing as it goes. Nothing can be opened until it
	// succeeds, and then the object survives a crash. An error of the reader's
	// comes back as it is, for [errors.Is]. After an error nothing is stored, unless
	// the store failed, or ctx ended, during the commit: only Delete makes sure.
	Put(ctx context.Context, tenant, id string, content io.Reader, options PutOptions) (Stored, error)

	// Open returns an object, or [ErrNotFound]. Seeking transfers nothing.
	Open(ctx context.Context, tenant, id string) (io.ReadSeekCloser, error)

	// Delete removes an object, and all that any unfinished Put of it has left,
	// even one whose process was killed. It succeeds if there is nothing.
	Delete(ctx context.Context, tenant, id string) error
}

// PutOptions are the options of [Store.Put].
type PutOptions struct {
	// MaxBytes is required. Longer content is [ErrTooLarge].
	MaxBytes int64
	// SHA256, if set, is called at the end of the content and before the commit.
	// It returns the digest in hex that the sender computed. Any other is [ErrIntegrity].
	SHA256 func() string
}

// Stored describes the bytes that a store took.
type Stored struct {
	SizeBytes int64
	SHA256    string
}

// A store's errors wrap these. Their text is for the operator, as it may name a path or a host.
var (
	ErrNotFound  = errors.New("the store has no such object")
	ErrTooLarge  = errors.New("the content is over the cap")
	ErrIntegrity = errors.New("the content does not match its digest")
	// ErrUnavailable covers every failure of the store itself, and is worth a retry.
	ErrUnavailable = errors.New("the artifact store failed")
)
