// Package driver defines what a node needs from an isolation mechanism.
//
// A driver does one thing: it boots an image with the guest as PID 1 and no
// network interface, under the limits, and returns the byte stream and the
// workspace. Timeouts, kill reasons, output caps and the guest protocol are
// written once, above it.
package driver

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Driver makes machines.
type Driver interface {
	// Describe says what the driver can enforce on this host.
	Describe() sandbox.Description

	// Footprint says what a machine under these limits may take from the host.
	Footprint(limits sandbox.Limits) Footprint

	// Create sets up a machine, ready to boot.
	Create(ctx context.Context, order Order) (Machine, error)

	// DeleteVolume erases a persistent volume, if it exists. The caller sees to
	// it that no machine has the volume or is being created on it.
	DeleteVolume(volumeID string) error
}

// Order describes a machine. It says nothing of the machine's owner or environment,
// so that a machine can be made before it is claimed.
type Order struct {
	// SandboxID is for what an operator may look at. A spare has a name of its own.
	SandboxID string
	Image     sandbox.Digest
	Limits    sandbox.Limits
	// VolumeID names a persistent volume, which is made at first use. While
	// another machine has it, even one of a node that has just died, Create waits.
	VolumeID string
	Pod      sandbox.Pod
	// Standby, unless zero, makes the machine a spare, which may wait so long for its
	// sandbox. A spare boots at idle priority, and never waits for room.
	Standby time.Duration
}

// Spare reports whether the machine is made ahead of its sandbox.
func (o Order) Spare() bool { return o.Standby > 0 }

// Footprint is the most that one machine may take from its host.
type Footprint struct {
	MemoryBytes int64
	Tasks       int64
	DiskBytes   int64
}

// Machine is one sandbox's kernel and volume. Its life is Create, then Boot and
// Halt any number of times in turn, then Remove. Its methods are called one at
// a time, apart from Hurry and Volume.
type Machine interface {
	// Boot starts the guest, and returns its stream. It need not wait for the
	// guest to answer. The guest must find [Scratches] mounted. Halt cleans up
	// after an error.
	Boot(ctx context.Context) (io.ReadWriteCloser, error)

	// Hurry gives a spare the priority of any other machine, from now on.
	Hurry() error

	// Assign gives a spare to a sandbox. It fails if Create would no longer make the same machine.
	Assign(ctx context.Context, sandboxID string) error

	// Throttle applies the exact CPU quota, or lifts it so that a kill is prompt.
	Throttle(on bool) error

	// Breaches counts the times that the host's own limits have been hit.
	Breaches() (Breaches, error)

	// Halt stops every process from outside, and keeps the volume. It returns
	// the runtime's last words, which are for the operator's log alone. A machine
	// that isn't running halts without error.
	Halt() (log string, err error)

	// Reboots is false for a machine whose volume is out of reach once it has halted.
	Reboots() bool

	// Remove halts the machine and erases its volume, unless that is persistent.
	// After an error it may be called again.
	Remove() error

	Volume() Volume
}

// ErrDiedStarting is the error for a guest that never answered.
var ErrDiedStarting = sandbox.ErrUnavailable.Errorf("the sandbox's kernel stopped while it was starting; the node's log says why (--verbose prints it)")

// ErrNoRoom is the error of a Create that would have a spare wait for room.
var ErrNoRoom = errors.New("there is no room for a spare")

// RemovalRetryInterval is the pause after a [Machine.Remove] that failed.
const RemovalRetryInterval = time.Minute

// ErrSurvivor is the error of a Halt or Remove that left a process alive.
var ErrSurvivor = errors.New("a process survived the sandbox")

// Breaches holds the host's counters, which only rise.
type Breaches struct {
	OOMKills     uint64
	RefusedForks uint64
}

// Volume is a machine's workspace, as the node sees it.
type Volume interface {
	sandbox.Workspace

	// BeginCommand notes the state of the files, and EndCommand returns what has
	// changed since. Undisturbed says that no process has run since the last EndCommand.
	BeginCommand(ctx context.Context, undisturbed bool) error
	EndCommand(ctx context.Context, maxEntries int) (changes []sandbox.FileChange, truncated bool, err error)

	// Exhausted lists what the volume has run out of.
	Exhausted() ([]sandbox.DiskResource, error)

	// Used measures what the files take of the quota. Rounding may make either negative.
	Used(ctx context.Context) (bytes, inodes int64, err error)

	// Polled lists the limits that no file system holds it to, where a command gets no ENOSPC.
	Polled() []sandbox.DiskResource

	// Reused says that the volume is persistent, and is older than the machine.
	Reused() bool

	// Verify fails if the workspace is no longer the directory that was created.
	Verify() error
}
