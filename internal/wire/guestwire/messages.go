// Package guestwire is the protocol between a node and the guest in a sandbox.
//
// One byte stream carries a yamux session, in which only the node opens
// streams. The first frame of a stream says what the stream is for:
//
//	node: Hello        guest: Hello
//	node: Request      guest: Accepted, then Stdout and Stderr, then Result
//	      [Kill]
//	node: Request for a process, and then the same, with Signal and Resize;
//	                   guest: Started, Channel and Exited among its frames
//	node: Stdin, then the raw input until the end of the stream
//	node: Connection   guest: Accepted, once the command connects to the relay;
//	      raw bytes           Sent, [HalfClose], and the stream's end if the client has gone
//	node: BridgeConnection, and then the same, for the bridge's socket
//	node: Refresh      guest: the stream's end
//	node: Usage        guest: Usage
//
// In place of any answer the guest may send Refusal. A frame is a type byte, a
// 32-bit big-endian length and a payload, which is raw for Stdout, Stderr,
// Channel and Sent, and CBOR otherwise.
package guestwire

import (
	"crypto/sha256"
	"encoding/hex"
	"time"
)

// Major is the protocol's version. It changes when an older peer would
// misunderstand a newer one.
const Major = 1

// AcceptWindow is how long a request stays valid after it leaves the node's queue.
const AcceptWindow = 30 * time.Second

// RelayAddress is where the guest listens, while a command has the network, for
// connections to carry to the node's proxy, unless an earlier command has left
// the port in use. It is below gVisor's ephemeral ones.
const RelayAddress = "127.0.0.1:13128"

// GuestDirectory is all that the bridge asks of a driver: a small file system in
// memory, apart from those that commands can fill, which only its owner may write.
// It is under /dev because every image has that mount point.
const GuestDirectory = "/dev/glovebox"

// The variables of a command with the bridge. The guest sets the first, and the
// node the second.
const (
	BridgeSocketVariable = "GLOVEBOX_BRIDGE_SOCKET"
	BridgeTokenVariable  = "GLOVEBOX_BRIDGE_TOKEN" //nolint:gosec // A name.
)

// Hello opens a session. Each side states its version.
type Hello struct {
	Major int `cbor:"major"`
	// Syscalls, from the node, are those of the bundles to come. The guest may install their filter ahead.
	Syscalls []string `cbor:"syscalls,omitempty"`
	// NoLoopback, from the guest, says that commands can't open IP sockets at all,
	// and so can't reach the relay.
	NoLoopback bool `cbor:"no_loopback,omitempty"`
}

// Identity ties an answer to its request.
type Identity struct {
	SandboxID string `cbor:"sandbox_id"`
	// OperationID is never used twice.
	OperationID  string `cbor:"operation_id"`
	BundleDigest string `cbor:"bundle_digest"`
}

// Bundle is what the guest must enforce on a command.
type Bundle struct {
	MemoryBytes int64 `cbor:"memory_bytes"`
	PIDsMax     int64 `cbor:"pids_max"`
	// Syscalls lists the allowed system calls, sorted.
	Syscalls []string `cbor:"syscalls"`
	Network  bool     `cbor:"network"`
	Bridge   bool     `cbor:"bridge"`
	// ExpiresAt is the last moment to accept the request, in Unix milliseconds.
	ExpiresAt int64 `cbor:"expires_at"`
}

// Digest returns the SHA-256, in hex, of the bundle's canonical form: a CBOR
// map of the fields above, in the core deterministic encoding of RFC 8949,
// section 4.2.1.
func (b Bundle) Digest() string {
	canonical, err := encoder.Marshal(b)
	if err != nil {
		panic(err) // Integers, strings and booleans always encode.
	}
	sum := sha256.Sum256(canonical)
	return hex.EncodeToString(sum[:])
}

// Request asks the guest to run a command.
type Request struct {
	Identity Identity `cbor:"identity"`
	Bundle   Bundle   `cbor:"bundle"`
	Argv     []string `cbor:"argv"`
	// Environment holds NAME=VALUE entries.
	Environment []string `cbor:"environment"`
	// Directory is absolute.
	Directory string `cbor:"directory"`
	// Stdin says that a Stdin stream follows the acceptance.
	Stdin bool `cbor:"stdin"`
	// Background is nil for a command.
	Background *Background `cbor:"background,omitempty"`
	// Rehearsal asks a guest that has no sandbox yet to put the bundle in force, and to go
	// through the motions of a command. It has no sandbox id and no argv, and runs nothing of the image's.
	Rehearsal bool `cbor:"rehearsal,omitempty"`
}

// Breach names a limit for which the guest killed a command.
type Breach string

// The limits that the guest meters.
const (
	BreachMemory Breach = "memory"
	BreachPIDs   Breach = "pids"
)

// Result says that a command and all that it started have ended.
type Result struct {
	Identity Identity `cbor:"identity"`
	ExitCode uint8    `cbor:"exit_code"`
	Breach   Breach   `cbor:"breach"`
	// NoDirectory says that a process never started, for want of its directory.
	NoDirectory bool `cbor:"no_directory,omitempty"`
}

// Refresh asks the guest to look up a path that the node has deleted or replaced.
// Until something does, the sandbox's kernel may hold the old file open in its
// cache, and so keep its share of the quota.
type Refresh struct {
	// Path is absolute.
	Path string `cbor:"path"`
}

// Usage is what all that runs in the sandbox takes of its limits.
type Usage struct {
	MemoryBytes    int64 `cbor:"memory_bytes"`
	Tasks          int64 `cbor:"tasks"`
	TemporaryBytes int64 `cbor:"temporary_bytes"`
	// CPUMicroseconds counts from the guest's start, and includes its own.
	CPUMicroseconds int64 `cbor:"cpu_microseconds"`
}

// Refusal says why the guest did not do what was asked.
type Refusal struct {
	Reason string `cbor:"reason"`
}
