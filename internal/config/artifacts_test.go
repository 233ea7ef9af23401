package config

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

// s3Settings returns a sound section, after one change. The changed setting is on line 3,
// unless its value is empty.
func s3Settings(name, value string) string {
	others := map[string]string{"endpoint": "https://s3.example.com", "bucket": "files", "access_key_id": "env:ID", "secret_access_key": "env:KEY"}
	delete(others, name)
	text := "artifacts:\n  s3:\n"
	if value != "" {
		text += "    " + name + ": " + value + "\n"
	}
	for _, other := range slices.Sorted(maps.Keys(others)) {
		text += "    " + other + ": " + others[other] + "\n"
	}
	return text
}

func TestSoundArtifactSettings(t *testing.T) {
	for _, text := range []string{
		s3Settings("endpoint", "http://127.0.0.1:8333/"),
		s3Settings("prefix", "glovebox/env=production/"),
		s3Settings("prefix", "a"),
		s3Settings("region", "eu-west-1") + "  max_bytes: 48GiB",
		"artifacts: {s3: {endpoint: 'https://s3.example.com', bucket: my.files, ambient_credentials: true}}",
		"artifacts: {directory: /srv/files, max_bytes: 1TiB}",
	} {
		mustLoad(t, text)
	}
}

func TestMistakesAboutArtifactsNameTheirLine(t *testing.T) {
	for _, c := range [][2]string{
		{s3Settings("endpoint", ""), ":3: artifacts.s3.endpoint is not set"},
		{s3Settings("endpoint", "s3.example.com"), ":3: artifacts.s3.endpoint is not a plain URL"},
		{s3Settings("endpoint", "https://id:hunter2@s3.example.com"), ":3: artifacts.s3.endpoint is not a plain URL"},
		{s3Settings("endpoint", "http://s3.example.com"), ":3: artifacts.s3.endpoint is not https"},
		{s3Settings("endpoint", "https://s3.example.com/files"), ":3: artifacts.s3.endpoint has a path"},
		{s3Settings("bucket", ""), ":3: artifacts.s3.bucket is not set"},
		{s3Settings("bucket", "s3://files"), `:3: artifacts.s3.bucket is "s3://files"`},
		{s3Settings("bucket", "a..b"), `:3: artifacts.s3.bucket is "a..b"`},
		{s3Settings("bucket", strings.Repeat("a", 64)), ":3: artifacts.s3.bucket is"},
		{s3Settings("region", "eu west"), ":3: artifacts.s3.region is"},
		{s3Settings("prefix", "/a"), ":3: artifacts.s3.prefix is"},
		{s3Settings("prefix", "a/../b"), ":3: artifacts.s3.prefix is"},
		{s3Settings("prefix", "a//b"), ":3: artifacts.s3.prefix is"},
		{s3Settings("access_key_id", ""), ":3: artifacts.s3.access_key_id is not set"},
		{s3Settings("secret_access_key", ""), ":3: artifacts.s3.secret_access_key is not set"},
		{s3Settings("ambient_credentials", "true"), ":3: artifacts.s3 has both keys and ambient_credentials"},
		{s3Settings("timeout", "0s"), ":3: artifacts.s3.timeout is"},
		{s3Settings("bucket", "files") + "  directory: /srv", ":7: artifacts has both a directory and s3"},
		{s3Settings("bucket", "files") + "  max_bytes: 49GiB", ":7: artifacts.max_bytes is 49GiB"},
		{"artifacts:\n  s3: {region: eu-west-1}", ":2: artifacts.s3.endpoint is not set"},
		{"artifacts:\n  upload_bytes: 0", ":2: artifacts.upload_bytes is"},
		{"artifacts:\n  retention: 0s", ":2: artifacts.retention is"},
		{"artifacts:\n  upload_retention: 0s", ":2: artifacts.upload_retention is"},
	} {
		if _, err := load(t, c[0]); err == nil || !strings.Contains(err.Error(), c[1]) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("with %q: got %v, want %q and no secret", c[0], err, c[1])
		}
	}
}
