package sandbox

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/egress"
)

// Environment is the execution port.
type Environment interface {
	// Provision starts a sandbox. It is idempotent on spec.EnvironmentID.
	Provision(ctx context.Context, spec Spec) (Handle, error)

	// Execute runs one command, after those queued before it, and passes its
	// events to sink, which may be nil.
	//
	// A command id runs at most once. A second call with the same id attaches
	// to the first, and gets its events from the start and its result.
	//
	// Ending ctx kills the command, and Execute still returns its result, with
	// [KilledCancelled] and the output so far. See [ErrDetached] for leaving
	// without a kill.
	Execute(ctx context.Context, handle Handle, command Command, sink Sink) (Result, error)

	// Destroy stops a sandbox, and returns once its commands and processes have
	// ended. The node then removes it, and erases its workspace unless that is a
	// persistent volume. It succeeds on a sandbox that is already gone.
	Destroy(ctx context.Context, handle Handle) error
}

// ErrDetached is the cause with which to end the context of [Environment.Execute]
// when the caller was cut off and did not ask for a kill. The command then
// runs on for [ReattachWindow], waiting for a caller to attach again.
var ErrDetached = errors.New("the caller went away")

// ReattachWindow is how long a command outlives its last caller.
const ReattachWindow = 30 * time.Second

// Spec describes a sandbox. It holds no credential.
type Spec struct {
	// EnvironmentID is minted by the caller.
	EnvironmentID string `json:"environment_id"`
	TenantID      string `json:"tenant_id"`
	RunID         string `json:"run_id"`
	LeaseEpoch    int64  `json:"lease_epoch"`
	ImageDigest   Digest `json:"image_digest"`
	Limits        Limits `json:"limits"`
	// Mechanism is empty for the node's default.
	Mechanism Mechanism `json:"mechanism,omitempty"`
	// OnQuota says what happens to a command that fills the workspace.
	OnQuota QuotaAction `json:"on_quota"`
	// Egress is what a command that asks for the network may reach. The node
	// refuses a destination that its operator has not listed.
	Egress egress.Policy `json:"egress"`
	// Environment is the whole environment of every command.
	Environment map[string]string `json:"environment"`
	Filter      SyscallFilter     `json:"filter"`
	// VolumeID, if set, names a persistent volume to be the workspace. The node
	// makes it at first use, and keeps it until [Supervision.DeleteVolume]. While
	// another live sandbox has it, provisioning is [ErrConflict].
	VolumeID string `json:"volume_id,omitempty"`
	Pod      Pod    `json:"pod,omitzero"`
}

// Handle names a live sandbox.
type Handle struct {
	EnvironmentID string    `json:"environment_id"`
	TenantID      string    `json:"tenant_id"`
	RunID         string    `json:"run_id"`
	LeaseEpoch    int64     `json:"lease_epoch"`
	CreatedAt     time.Time `json:"created_at"`
	// ExpiresAt is when the sandbox ends, whatever it is doing. It never moves.
	ExpiresAt time.Time `json:"expires_at"`
	// VolumeReused says that the spec's persistent volume existed already.
	VolumeReused bool `json:"volume_reused,omitempty"`
	// PoolHit says that the sandbox had been booted ahead.
	PoolHit bool `json:"pool_hit,omitempty"`
}

// QuotaAction is the answer to a command that fills the workspace.
type QuotaAction string

// The quota actions. Writes past the quota fail with ENOSPC under both.
const (
	QuotaKill  QuotaAction = "kill"
	QuotaError QuotaAction = "error"
)

// Handle returns the handle of a sandbox made from the spec at the given time.
func (s Spec) Handle(createdAt time.Time) Handle {
	createdAt = createdAt.UTC()
	return Handle{
		EnvironmentID: s.EnvironmentID,
		TenantID:      s.TenantID,
		RunID:         s.RunID,
		LeaseEpoch:    s.LeaseEpoch,
		CreatedAt:     createdAt,
		ExpiresAt:     createdAt.Add(time.Duration(s.Limits.LifetimeSeconds) * time.Second),
	}
}

// Validate refuses a spec that no node could run, with [ErrRejected].
func (s Spec) Validate() error {
	var onQuota error
	if s.OnQuota != QuotaKill && s.OnQuota != QuotaError {
		onQuota = ErrRejected.Errorf("on_quota is %q; use %q or %q", s.OnQuota, QuotaKill, QuotaError)
	}
	if err := s.Egress.Validate(); err != nil {
		return ErrRejected.Errorf("egress: %v", err)
	}
	var volume error
	if s.VolumeID != "" {
		volume = ValidateVolumeID(s.VolumeID)
	}
	_, filter := s.Filter.Allowed()
	return firstError(
		validateID("environment_id", s.EnvironmentID),
		validateID("tenant_id", s.TenantID),
		validateID("run_id", s.RunID),
		volume,
		s.ImageDigest.Validate(),
		s.Limits.Validate(HardCeilings()),
		s.Pod.Requests.Validate(s.Limits),
		onQuota,
		ValidateEnvironment(s.Environment),
		filter,
	)
}

// MaxEnvironmentBytes caps the names and values of one environment together.
const MaxEnvironmentBytes = 256 << 10

// maxArgumentBytes is Linux's limit on one argument or variable.
const maxArgumentBytes = 128<<10 - 1

// ValidateEnvironment refuses variables that execve could not carry.
func ValidateEnvironment(variables map[string]string) error {
	total := 0
	for name, value := range variables {
		size := len(name) + len("=") + len(value)
		switch {
		case name == "" || strings.ContainsAny(name, "=\x00"):
			return ErrRejected.Errorf("%.80q is not a variable name; use one that is not empty, and has no = or NUL", name)
		case strings.ContainsRune(value, 0):
			return ErrRejected.Errorf("the variable %.80q holds a NUL byte; pass binary data as a file or on stdin", name)
		case size > maxArgumentBytes:
			return ErrRejected.Errorf("the variable %.80q is over 128KiB; pass large data as a file or on stdin", name)
		}
		total += size
	}
	if total > MaxEnvironmentBytes {
		return ErrRejected.Errorf("the environment is over %s; pass large data as a file or on stdin", Bytes(MaxEnvironmentBytes))
	}
	return nil
}

var idPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._:@-]*$`)

// ValidateVolumeID refuses what can't name a persistent volume, with [ErrRejected].
func ValidateVolumeID(id string) error { return validateID("volume_id", id) }

func validateID(field, id string) error {
	if len(id) > 128 || !idPattern.MatchString(id) {
		return ErrRejected.Errorf("%s is %.140q; use 1 to 128 letters, digits or ._:@-", field, id)
	}
	return nil
}

func firstError(errs ...error) error {
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}
