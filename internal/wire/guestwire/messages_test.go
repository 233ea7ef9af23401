package guestwire

import (
	"crypto/sha256"
	"encoding/hex"
	"testing"
)

// Both ends compute the digest, so a change to it is a new major version.
func TestBundleDigestIsPinned(t *testing.T) {
	bundle := Bundle{MemoryBytes: 2 << 30, PIDsMax: 512, Syscalls: []string{"read", "write"}, ExpiresAt: 1 << 40}
	// Spelled out from RFC 8949: shorter keys first, and the shortest integers.
	const canonical = "\xa5" +
		"\x67network" + "\xf4" +
		"\x68pids_max" + "\x19\x02\x00" +
		"\x68syscalls" + "\x82\x64read\x65write" +
		"\x6aexpires_at" + "\x1b\x00\x00\x01\x00\x00\x00\x00\x00" +
		"\x6cmemory_bytes" + "\x1a\x80\x00\x00\x00"
	const pinned = "d257b833c964562adff91e2cf7517676df5e164de73dae3879eb081485c0dc2b"
	if sum := sha256.Sum256([]byte(canonical)); hex.EncodeToString(sum[:]) != pinned {
		t.Fatalf("the canonical form hashes to %x", sum)
	}
	if got := bundle.Digest(); got != pinned {
		t.Errorf("the digest is %s, want %s", got, pinned)
	}
}
