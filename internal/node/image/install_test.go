//go:build linux

package image

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/registry"
)

func TestInstall(t *testing.T) {
	s := newStore(t)
	image := imageOf(tarOf(file("plain", "1")), tarOf(file("gzip", "2")), tarOf(file("zstd", "3")), tarOf(file("pzstd", "4")))
	const skippableFrame = "\x50\x2a\x4d\x18\x00\x00\x00\x00"
	image.blobs[1], image.blobs[2] = registry.Gzip(image.blobs[1]), registry.Zstd(image.blobs[2])
	image.blobs[3] = append([]byte(skippableFrame), registry.Zstd(image.blobs[3])...)
	image.config.Config.Env = []string{"A=1", "nameless", "=1", "NUL=\x00", "B="}
	digest, _ := image.seal()
	want := sandbox.Image{Digest: digest, Environment: []string{"A=1", "B="}}

	check := func(got sandbox.Image, err error) {
		t.Helper()
		must(t, err)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("image (-want +got):\n%s", diff)
		}
	}
	check(image.install(t, s))
	check(s.Image(t.Context(), digest))
	check(s.InstallImage(t.Context(), digest, strings.NewReader("not read")))
	wantTree(t, acquire(t, s, digest).Path, listing{"plain": "1", "gzip": "2", "zstd": "3", "pzstd": "4"})
}

func TestBadImagesAreRejected(t *testing.T) {
	// A zstd frame that asks for a window of 1 GiB.
	const greedyFrame = "\x28\xb5\x2f\xfd\x00\xa0\x01\x00\x00"
	for want, spoil := range map[string]func(*draft){
		`is for "linux/other"`:        func(d *draft) { d.config.Architecture = "other" },
		`is for "windows/`:            func(d *draft) { d.config.OS = "windows" },
		"has 1 layers":                func(d *draft) { d.config.RootFS.DiffIDs = nil },
		"content of a layer does not": func(d *draft) { d.blobs[0] = tarOf(file("other", "")) },
		"not a plain, gzip or zstd":   func(d *draft) { *d = *imageOf(bytes.Repeat([]byte("text"), 200)) },
		"cut short":                   func(d *draft) { d.blobs[0] = registry.Gzip(d.blobs[0])[:30] },
		"window size exceeded":        func(d *draft) { d.blobs[0] = []byte(greedyFrame) },
		"more than 256 layers":        func(d *draft) { *d = *imageOf(slices.Repeat(d.blobs, maxLayers+1)...) },
		"environment is over 128KiB":  func(d *draft) { d.config.Config.Env = []string{"A=" + strings.Repeat("x", maxEnvironmentBytes)} },
		"configuration is over 4MiB":  func(d *draft) { d.config.OS = strings.Repeat("x", maxConfigBytes) },
	} {
		t.Run(want, func(t *testing.T) {
			s, image := newStore(t), imageOf(tarOf(file("a", "1")))
			spoil(image)
			_, err := image.install(t, s)
			wantError(t, s, err, sandbox.ErrRejected, want)
			wantEmpty(t, s)
		})
	}
}

func TestBadStreamsAreRejected(t *testing.T) {
	layer := tarOf(file("a", "genuine"))
	image := imageOf(layer)
	digest, good := image.seal()
	forge := func(blob item, old, replacement string) item {
		return file(blob.Name, strings.Replace(blob.content, old, replacement, 1))
	}
	for name, test := range map[string]struct {
		stream []item
		want   string
	}{
		"empty":                {nil, "is missing"},
		"no layer":             {good[:2], "is missing"},
		"out of order":         {[]item{good[0], good[2], good[1]}, "came in place of"},
		"a blob too many":      {append(slices.Clone(good), good[2]), "follows its last layer"},
		"forged manifest":      {[]item{forge(good[0], ":2", ": 2"), good[1], good[2]}, "does not match"},
		"forged configuration": {[]item{good[0], forge(good[1], "Env", "env"), good[2]}, "does not match"},
		"forged layer":         {[]item{good[0], good[1], forge(good[2], "genuine", "forgery")}, "does not match"},
		"longer layer":         {[]item{good[0], good[1], forge(good[2], "genuine", "genuine!")}, "the manifest says"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStore(t)
			_, err := s.InstallImage(t.Context(), digest, bytes.NewReader(tarOf(test.stream...)))
			wantError(t, s, err, sandbox.ErrRejected, test.want)
			wantEmpty(t, s)
		})
	}
}

func TestOnlyAnImagesManifestIsTaken(t *testing.T) {
	s := newStore(t)
	for raw, want := range map[string]string{
		`{"schemaVersion":2,"manifests":[]}`:    "not the manifest of a single",
		`{`:                                     "manifest is malformed",
		strings.Repeat(" ", maxManifestBytes+1): "manifest is over 4MiB",
	} {
		digest := digestOf([]byte(raw))
		_, err := s.InstallImage(t.Context(), digest, bytes.NewReader(tarOf(file(string(digest), raw))))
		wantError(t, s, err, sandbox.ErrRejected, want)
	}
}

// largeStream is long enough for its middle to come in the midst of unpacking.
func largeStream() (sandbox.Digest, []byte) {
	digest, blobs := imageOf(tarOf(file("large", string(make([]byte, 2<<20))))).seal()
	return digest, tarOf(blobs...)
}

func TestInterruptedInstallLeavesNothing(t *testing.T) {
	s := newStore(t)
	digest, stream := largeStream()

	_, err := s.InstallImage(t.Context(), digest, io.LimitReader(bytes.NewReader(stream), 1<<20))
	wantError(t, s, err, sandbox.ErrRejected, "cut short")
	wantEmpty(t, s)

	_, err = s.InstallImage(t.Context(), digest, interrupted(stream, func() error { return unix.ECONNRESET }))
	wantError(t, s, err, sandbox.ErrUnavailable, "receiving the image: connection reset")
	wantEmpty(t, s)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err = s.InstallImage(ctx, digest, interrupted(stream, func() error { cancel(); return nil }))
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want a cancellation", err)
	}
	wantEmpty(t, s)
}
