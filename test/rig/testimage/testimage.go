// Package testimage builds the root file systems that tests boot. [Tarball] is a
// small Debian with Python and the usual shell tools; [Base] is the product's
// image base. Package bootstrap makes both, so they need neither Docker nor an
// image registry.
package testimage

import (
	"context"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/node/bootstrap"
)

var small = bootstrap.Recipe{
	Name: "testimage",
	// Debian's essential set already has bash, coreutils, findutils, grep, sed and
	// util-linux. The image is also the root of the virtual machine, where Glovebox
	// itself needs e2fsprogs.
	Packages: []string{"e2fsprogs", "mount", "procps", "python3"},
	Omitted:  []string{"/usr/lib/*/gconv"},
}

// Tarball returns the path of the image as an uncompressed tar file, which
// the caller must not change. The first call on a machine downloads and builds
// it, so a test that seals its network calls Tarball before it does.
func Tarball(tb testing.TB) string {
	tb.Helper()
	return build(tb, small)
}

// Base is like [Tarball], for the image base. It is the very file that
// `glovebox image build` caches. Building it needs micromamba on the PATH.
func Base(tb testing.TB) string {
	tb.Helper()
	return build(tb, bootstrap.Base())
}

func build(tb testing.TB, recipe bootstrap.Recipe) string {
	tb.Helper()
	// Not the test's context: other tests may be waiting for this build.
	path, err := recipe.Tarball(context.Background(), false, func(step string) { tb.Log(step) })
	if err != nil {
		tb.Fatalf("the image %s: %v", recipe.Name, err)
	}
	return path
}
