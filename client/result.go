package client

import (
	"cmp"
	"errors"
	"time"
)

// Result is how a command ended.
type Result struct {
	record `json:"-"`

	CommandID string `json:"command_id"`
	SandboxID string `json:"sandbox_id"`
	// ExitCode is -1 if KilledBy is set.
	ExitCode int `json:"exit_code"`
	// KilledBy is empty, or one of TIMEOUT, MEMORY, OUTPUT_LIMIT, PIDS, DISK,
	// CANCELLED, EXPIRED and SERVICE_SHUTDOWN.
	KilledBy string `json:"killed_by"`
	// Exhausted names the limit behind DISK.
	Exhausted string `json:"exhausted,omitzero"`
	// Timeout is the limit that applied, and Duration the time taken.
	Timeout  time.Duration `json:"-"`
	Duration time.Duration `json:"-"`

	Stdout          string `json:"stdout"`
	Stderr          string `json:"stderr"`
	StdoutTruncated bool   `json:"stdout_truncated"`
	StderrTruncated bool   `json:"stderr_truncated"`
	// These hold all of a stream that was over the inline limit, and so is an excerpt here.
	StdoutArtifact *ArtifactRef `json:"stdout_artifact,omitzero"`
	StderrArtifact *ArtifactRef `json:"stderr_artifact,omitzero"`

	FilesChanged          []FileChange    `json:"files_changed"`
	FilesChangedTruncated bool            `json:"files_changed_truncated"`
	EgressRefusals        []EgressRefusal `json:"egress_refusals,omitzero"`
	// Reset says what has been lost since the last result: nothing, "processes" or "workspace".
	Reset string `json:"reset,omitzero"`
}

// FileChange is one difference that a command made to the workspace.
type FileChange struct {
	Path string `json:"path"`
	// Change is CREATED, MODIFIED or DELETED.
	Change string `json:"change"`
	// Kind is as in [FileInfo].
	Kind      string `json:"kind"`
	SizeBytes int64  `json:"size_bytes"`
	// SHA256 is in hex. It is empty if the server has not hashed the file.
	SHA256 string `json:"sha256"`
}

// EgressRefusal counts a command's attempts to reach a destination that it may not.
type EgressRefusal struct {
	Host    string `json:"host"`
	Port    int    `json:"port"`
	Outcome string `json:"outcome"`
	Reason  string `json:"reason"`
	Count   int64  `json:"count"`
}

func (r *Result) read(text []byte) error {
	var wire struct {
		Result

		ExitCode       *int    `json:"exit_code"`
		TimeoutSeconds float64 `json:"timeout_seconds"`
		DurationMS     int64   `json:"duration_ms"`
		StdoutBase64   []byte  `json:"stdout_base64"`
		StderrBase64   []byte  `json:"stderr_base64"`
		FilesChanged   []struct {
			FileChange

			PathBase64 []byte `json:"path_base64"`
		} `json:"files_changed"`
	}
	if err := unmarshal(text, &wire); err != nil {
		return err
	}
	*r = wire.Result
	if r.ExitCode = -1; wire.ExitCode != nil {
		r.ExitCode = *wire.ExitCode
	} else if r.KilledBy == "" {
		return errors.New("a result has neither an exit code nor a reason for its kill")
	}
	r.Timeout, r.Duration = time.Duration(wire.TimeoutSeconds*float64(time.Second)), time.Duration(wire.DurationMS)*time.Millisecond
	r.Stdout, r.Stderr = exact(r.Stdout, wire.StdoutBase64), exact(r.Stderr, wire.StderrBase64)
	for _, change := range wire.FilesChanged {
		change.Path, change.Kind = exact(change.Path, change.PathBase64), cmp.Or(change.Kind, kindFile)
		r.FilesChanged = append(r.FilesChanged, change.FileChange)
	}
	return nil
}
