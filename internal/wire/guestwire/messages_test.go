package guestwire

import (
	"crypto/sha256"
	"encoding/hex"
	"testing"
)

// Both ends compute the digest, so a change to it is a new major version.
func TestBundleDigestIsPinned(t *testing.T) {
	bundle := Bundle{MemoryBytes: 2 << 30, PIDsMax: 512, Syscalls: []string{"read", "write"}, Bridge: true, ExpiresAt: 1 << 40}
	// Spelled out from RFC 8949: shorter keys first, and the shortest integers.
	const canonical = "\xa6" +
		"\x66bridge" + "\xf5" +
		"\x67network" + "\xf4" +
		"\x68pids_max" + "\x19\x02\x00" +
		"\x68syscalls" + "\x82\x64read\x65write" +
		"\x6aexpires_at" + "\x1b\x00\x00\x01\x00\x00\x00\x00\x00" +
		"\x6cmemory_bytes" + "\x1a\x80\x00\x00\x00"
	const pinned = "d52db39c6f62518f67e2d86677c70414cfee08e3a60979056d0e0ffeb3733719"
	if sum := sha256.Sum256([]byte(canonical)); hex.EncodeToString(sum[:]) != pinned {
		t.Fatalf("the canonical form hashes to %x", sum)
	}
	if got := bundle.Digest(); got != pinned {
		t.Errorf("the digest is %s, want %s", got, pinned)
	}
}
