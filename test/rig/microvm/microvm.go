//go:build linux

// Package microvm readies an installation for the mechanism microvm.
package microvm

import (
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/product"
)

// Settings prepares the installation, and returns the lines of its settings file.
func Settings(tb testing.TB, _ *product.Installation) string {
	tb.Fatal("there is no rig yet")
	return ""
}

// Prefetch fills the cache with all that needs the network.
func Prefetch(testing.TB) {}
