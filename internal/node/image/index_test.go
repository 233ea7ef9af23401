//go:build linux

package image

import (
	"archive/tar"
	"bytes"
	"errors"
	"reflect"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

func TestAnIndexDescribesAnImage(t *testing.T) {
	bash := file("usr/bin/bash", "").with(func(h *tar.Header) { h.Mode = 0o755 })
	for name, test := range map[string]struct {
		layers  [][]byte
		hasBash bool
	}{
		"none":              {[][]byte{tarOf(file("usr/bin/sh", ""))}, false},
		"in a lower layer":  {[][]byte{tarOf(bash), tarOf(file("usr/bin/.wh.bas", ""))}, true},
		"whited out":        {[][]byte{tarOf(bash), tarOf(file("usr/.wh.bin", ""))}, false},
		"behind an opaque":  {[][]byte{tarOf(bash), tarOf(file("usr/.wh..wh..opq", ""))}, false},
		"beside an opaque":  {[][]byte{tarOf(bash), tarOf(bash, file("usr/.wh..wh..opq", ""))}, true},
		"replaced by a dir": {[][]byte{tarOf(bash), tarOf(dir("usr/bin/bash"))}, false},
	} {
		index, image := NewIndex(), imageOf(test.layers...)
		image.config.Config.Env = []string{"PATH=/usr/bin"}
		digest, stream := image.seal()
		if _, err := index.InstallImage(t.Context(), digest, bytes.NewReader(tarOf(stream[:len(stream)-1]...))); !errors.Is(err, sandbox.ErrRejected) {
			t.Errorf("%s: without its last layer: %v", name, err)
		}
		_, err := index.InstallImage(t.Context(), digest, bytes.NewReader(tarOf(stream...)))
		must(t, err)
		unpacked, err := image.install(t, newStore(t))
		must(t, err)
		if got, _ := index.Image(t.Context(), digest); !reflect.DeepEqual(got, unpacked) || got.HasBash != test.hasBash {
			t.Errorf("%s: the index has %+v, and a store %+v", name, got, unpacked)
		}
		must(t, index.RemoveImage(t.Context(), digest))
		if _, err := index.Image(t.Context(), digest); !errors.Is(err, sandbox.ErrNotFound) {
			t.Errorf("%s: once removed: %v", name, err)
		}
	}
}

func TestAnIndexRefusesVolumes(t *testing.T) {
	image := imageOf(tarOf(dir("data")))
	image.config.Config.Volumes = map[string]struct{}{"/data": {}}
	digest, stream := image.seal()
	if _, err := NewIndex().InstallImage(t.Context(), digest, bytes.NewReader(tarOf(stream...))); !errors.Is(err, sandbox.ErrRejected) {
		t.Errorf("got %v", err)
	}
}
