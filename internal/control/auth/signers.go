package auth

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/store"
)

// A Signature is the SHA-256 of a sandbox's token, between two texts.
type Signature struct {
	Before, After string
	Digest        [sha256.Size]byte
}

const (
	// maxWaitingSignatures is how many may be in line for the one search that runs at a time.
	maxWaitingSignatures = 256
	// Before is hashed once for a search, but After once for each token.
	maxAfterBytes = 32
	// signersLifetime is how long the tokens of ended sandboxes stay among those searched.
	signersLifetime = time.Minute
	// commitSlack allows for replicas' clocks, and for the time that a commit takes.
	commitSlack = 30 * time.Second
)

// signers is this replica's copy of the live sandboxes' tokens. A signature doesn't
// say whose it is, so each of them has to be tried.
type signers struct {
	line, turn *semaphore.Weighted

	// Whoever has the turn owns the rest.
	texts [][]byte
	known map[string]bool
	// loadedAt is when the last whole reading began, and readAt the last of any kind.
	loadedAt, readAt time.Time
}

func newSigners() signers {
	return signers{line: semaphore.NewWeighted(maxWaitingSignatures), turn: semaphore.NewWeighted(1)}
}

// AuthenticateSignature is [SandboxTokens.Authenticate] for the token that made a
// signature. However many strangers call it, it uses one core and one connection to
// the database.
func (t *SandboxTokens) AuthenticateSignature(request *http.Request, signature Signature) (Principal, error) {
	if err := t.checkSource(request); err != nil {
		return Principal{}, err
	}
	text, err := t.findSigner(request.Context(), signature)
	if err != nil {
		return Principal{}, err
	} else if text == nil {
		return Principal{}, fault.Unauthenticated.Errorf("the signature is not that of a running sandbox; sign the URL again, and change nothing in it")
	}
	return t.identify(request.Context(), string(text))
}

func (t *SandboxTokens) findSigner(ctx context.Context, signature Signature) ([]byte, error) {
	s, arrived := &t.signers, time.Now()
	if len(signature.After) > maxAfterBytes {
		return nil, nil
	}
	if !s.line.TryAcquire(1) {
		return nil, fault.Unavailable.Errorf("too many signatures are being checked; try again")
	}
	defer s.line.Release(1)
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer s.turn.Release(1)

	if time.Since(s.loadedAt) > signersLifetime {
		s.texts, s.known, s.loadedAt, s.readAt = nil, map[string]bool{}, time.Now(), time.Time{}
	}
	// A reading that began after this request came has every token that can have signed it.
	if text := signature.among(s.texts); text != nil || s.readAt.After(arrived) {
		return text, nil
	}
	tried := len(s.texts)
	if err := t.readSigners(ctx); err != nil {
		return nil, err
	}
	return signature.among(s.texts[tried:]), nil
}

// readSigners adds the tokens that are new since the last reading.
func (t *SandboxTokens) readSigners(ctx context.Context) error {
	s, began := &t.signers, time.Now()
	var after time.Time
	if !s.readAt.IsZero() {
		after = s.readAt.Add(-commitSlack)
	}
	// Otherwise callers that hang up could have the whole table read again and again.
	reading, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	tokens, err := t.db.LiveSandboxTokens(reading, after)
	if err != nil {
		return err
	}
	for _, token := range tokens {
		t.addSigner(token)
	}
	s.readAt = began
	return nil
}

func (t *SandboxTokens) addSigner(token store.SandboxToken) {
	s := &t.signers
	if s.known[token.ID] {
		return
	}
	if text := t.text(token); text != "" {
		s.texts, s.known[token.ID] = append(s.texts, []byte(text)), true
	}
}

// among returns the token that made the signature, if one of these did.
func (s Signature) among(texts [][]byte) []byte {
	hash, after, sum := sha256.New(), []byte(s.After), make([]byte, 0, sha256.Size)
	hash.Write([]byte(s.Before))
	begun, _ := hash.(encoding.BinaryMarshaler).MarshalBinary() // SHA-256's can't fail.
	for _, text := range texts {
		_ = hash.(encoding.BinaryUnmarshaler).UnmarshalBinary(begun)
		hash.Write(text)
		hash.Write(after)
		if subtle.ConstantTimeCompare(hash.Sum(sum), s.Digest[:]) == 1 {
			return text
		}
	}
	return nil
}
