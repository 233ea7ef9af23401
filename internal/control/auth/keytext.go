package auth

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/google/uuid"
)

// A key is written as the prefix, its id, "_" and its secret, both in lower-case
// hexadecimal. The prefix lets a scanner find a key that has leaked.
const (
	keyPrefix      = "gbx_"
	keySecretBytes = 32
)

func newKeyText(id uuid.UUID) string {
	random := make([]byte, keySecretBytes)
	rand.Read(random)
	return keyPrefix + hex.EncodeToString(id[:]) + "_" + hex.EncodeToString(random)
}

// respell returns a key that is written for E2B's SDKs in its own form, and any
// other credential as it is. Some of those SDKs take only "e2b_" and hexadecimal.
func respell(credential string) string {
	digits, prefixed := strings.CutPrefix(credential, "e2b_")
	if !prefixed {
		return credential
	}
	idLength := hex.EncodedLen(len(uuid.UUID{}))
	if isHex(digits, len(uuid.UUID{})+keySecretBytes) {
		digits = digits[:idLength] + "_" + digits[idLength:]
	}
	return keyPrefix + digits
}

// parseKeyText returns the id in a key, if it has the form of one.
func parseKeyText(text string) (uuid.UUID, bool) {
	rest, prefixed := strings.CutPrefix(text, keyPrefix)
	id, random, _ := strings.Cut(rest, "_")
	if !prefixed || !isHex(id, len(uuid.UUID{})) || !isHex(random, keySecretBytes) {
		return uuid.Nil, false
	}
	parsed, err := uuid.Parse(id)
	return parsed, err == nil
}

func isHex(text string, bytes int) bool {
	return len(text) == hex.EncodedLen(bytes) && strings.Trim(text, "0123456789abcdef") == ""
}

// hashKeyText needs neither salt nor stretching, as the secret is random and long.
func hashKeyText(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}
