package config

import (
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Artifacts says where artifacts are kept, how large they may be, and for how long.
type Artifacts struct {
	// Directory is empty for one in the data directory. It is not used beside S3.
	Directory string `yaml:"directory"`
	S3        S3     `yaml:"s3"`

	MaxBytes sandbox.Bytes `yaml:"max_bytes"`
	// UploadBytes lowers MaxBytes for the origin UPLOAD.
	UploadBytes sandbox.Bytes    `yaml:"upload_bytes"`
	Retention   sandbox.Duration `yaml:"retention"`
	// UploadRetention is for an upload that nothing has claimed.
	UploadRetention sandbox.Duration `yaml:"upload_retention"`
}

// S3 names a bucket.
type S3 struct {
	Bucket string `yaml:"bucket"`
}

func defaultArtifacts() Artifacts {
	return Artifacts{
		MaxBytes: 512 << 20, UploadBytes: 32 << 20,
		Retention: sandbox.Duration(30 * 24 * time.Hour), UploadRetention: sandbox.Duration(24 * time.Hour),
	}
}

func (s *Settings) checkArtifacts() error {
	return s.sizeUpTo("artifacts.max_bytes", s.Artifacts.MaxBytes, sandbox.HardCeilings().WorkspaceBytes)
}
