//go:build linux

package kube

import (
	"os"
	"path/filepath"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/glovebox-sh/glovebox/test/rig/registry"
)

const pauseName = "pause:1"

// pause returns the image that holds each pod's namespaces.
func pause(tb testing.TB) v1.Image {
	tb.Helper()
	layer := registry.Layer(tb, map[string]string{"pause": debianFile(tb, "usr/bin/catatonit")})
	image, err := mutate.Config(registry.Image(tb, nil, layer), v1.Config{User: "65535:65535", Entrypoint: []string{"/pause", "-P"}})
	must(tb, err)
	return image
}

func debianFile(tb testing.TB, name string) string {
	tb.Helper()
	root, err := debianPrograms()
	must(tb, err)
	content, err := os.ReadFile(filepath.Join(root, name))
	must(tb, err)
	return string(content)
}
