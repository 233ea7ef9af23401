package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Artifacts says where artifacts are kept, how large they may be, and for how long.
type Artifacts struct {
	// Directory is empty for one in the data directory. It may not be set beside S3.
	Directory string `yaml:"directory"`
	S3        S3     `yaml:"s3"`

	MaxBytes sandbox.Bytes `yaml:"max_bytes"`
	// UploadBytes lowers MaxBytes for the origin UPLOAD.
	UploadBytes sandbox.Bytes    `yaml:"upload_bytes"`
	Retention   sandbox.Duration `yaml:"retention"`
	// UploadRetention is for an upload that nothing has claimed.
	UploadRetention sandbox.Duration `yaml:"upload_retention"`
}

// S3 names a bucket, and says how to reach it.
type S3 struct {
	Endpoint string `yaml:"endpoint"`
	Bucket   string `yaml:"bucket"`
	Region   string `yaml:"region"`
	Prefix   string `yaml:"prefix"`
	// These are the references of secrets.
	AccessKeyID     string `yaml:"access_key_id"`
	SecretAccessKey string `yaml:"secret_access_key"`
	// AmbientCredentials takes those that AWS gives the process, in place of keys.
	AmbientCredentials bool   `yaml:"ambient_credentials"`
	CAFile             string `yaml:"ca_file"`
	// Timeout is how long the server may make no progress.
	Timeout sandbox.Duration `yaml:"timeout"`
}

// maxS3Bytes fits in the 10,000 parts that S3 allows, at 5 MiB each.
const maxS3Bytes = 48 << 30

func defaultArtifacts() Artifacts {
	return Artifacts{
		S3:       S3{Timeout: sandbox.Duration(15 * time.Second)},
		MaxBytes: 512 << 20, UploadBytes: 32 << 20,
		Retention: sandbox.Duration(30 * 24 * time.Hour), UploadRetention: sandbox.Duration(24 * time.Hour),
	}
}

func (s *Settings) checkArtifacts() error {
	largest := sandbox.HardCeilings().WorkspaceBytes
	if s.Artifacts.S3 != defaultArtifacts().S3 {
		if err := s.checkS3(); err != nil {
			return err
		}
		largest = maxS3Bytes
	}
	return cmp.Or(
		s.sizeUpTo("artifacts.max_bytes", s.Artifacts.MaxBytes, largest),
		s.sizeUpTo("artifacts.upload_bytes", s.Artifacts.UploadBytes, largest),
		s.durationIn("artifacts.retention", s.Artifacts.Retention, time.Second, 100*year),
		s.durationIn("artifacts.upload_retention", s.Artifacts.UploadRetention, time.Second, 100*year),
	)
}

func (s *Settings) checkS3() error {
	s3 := s.Artifacts.S3
	if s.Artifacts.Directory != "" {
		return s.Blame("artifacts.directory", errors.New("artifacts has both a directory and s3; remove one"))
	}
	match := func(setting, value string, maxBytes int, pattern, fix string) error {
		if len(value) > maxBytes || !regexp.MustCompile(pattern).MatchString(value) {
			return s.Blame(setting, fmt.Errorf("%s is %.80q; %s", setting, value, fix))
		}
		return nil
	}
	return cmp.Or(
		s.needNodeSetting("artifacts.s3.endpoint", s3.Endpoint, "write it like https://s3.eu-west-1.amazonaws.com"),
		s.checkNodeURL("artifacts.s3.endpoint", s3.Endpoint, true),
		s.Blame("artifacts.s3.endpoint", checkS3Path(s3.Endpoint)),
		s.needNodeSetting("artifacts.s3.bucket", s3.Bucket, "name one that exists"),
		match("artifacts.s3.bucket", s3.Bucket, 63, `^[a-z0-9]+((\.|-+|_)[a-z0-9]+)*$`,
			"give only the bucket's name, which is up to 63 lower-case letters, digits, dots and hyphens"),
		match("artifacts.s3.region", s3.Region, 63, `^[\w-]*$`, "write it like eu-west-1, or leave it out"),
		match("artifacts.s3.prefix", s3.Prefix, 256, `^(\w[\w.=-]*(/|$))*$`,
			"write it like glovebox/production, in up to 256 letters, digits or /._=-, with no slash or dot to begin a name"),
		s.checkS3Credentials(),
		s.durationIn("artifacts.s3.timeout", s3.Timeout, time.Second, 10*time.Minute),
	)
}

func checkS3Path(endpoint string) error {
	if parsed, err := url.Parse(endpoint); err == nil && strings.Trim(parsed.Path, "/") != "" {
		return errors.New("artifacts.s3.endpoint has a path; give only the server, and set bucket and prefix beside it")
	}
	return nil
}

// checkS3Credentials leaves the form of the references to package secret, which defines it.
func (s *Settings) checkS3Credentials() error {
	const fix = "give its reference, as env:NAME or file:PATH, or set ambient_credentials to use a role"
	s3 := s.Artifacts.S3
	if !s3.AmbientCredentials {
		return cmp.Or(
			s.needNodeSetting("artifacts.s3.access_key_id", s3.AccessKeyID, fix),
			s.needNodeSetting("artifacts.s3.secret_access_key", s3.SecretAccessKey, fix),
		)
	}
	if s3.AccessKeyID != "" || s3.SecretAccessKey != "" {
		return s.Blame("artifacts.s3.ambient_credentials", errors.New("artifacts.s3 has both keys and ambient_credentials; remove one"))
	}
	return nil
}
