package testimage

import (
	"testing"

	"github.com/glovebox-sh/glovebox/internal/node/bootstrap"
)

// Base is like [Tarball], for the image base. It is the very file that
// `glovebox image build` caches. Building it needs micromamba on the PATH.
func Base(tb testing.TB) string {
	tb.Helper()
	path, err := bootstrap.Base().Tarball(tb.Context(), false, func(step string) { tb.Log(step) })
	if err != nil {
		tb.Fatalf("the image base: %v", err)
	}
	return path
}
