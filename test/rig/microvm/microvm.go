//go:build linux

// Package microvm readies an installation for the mechanism microvm. Its guests
// are emulated, since build machines have no working KVM.
package microvm

import (
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/internal/debian"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

// Package returns Debian's kernel package. The first call on a machine downloads it.
func Package(tb testing.TB) string {
	tb.Helper()
	deb, err := debian.Kernel()
	if err != nil {
		tb.Fatalf("microvm: %v", err)
	}
	return deb
}

// Settings prepares the installation, and returns the lines of its settings file.
func Settings(tb testing.TB, install *product.Installation) string {
	tb.Helper()
	if outcome := install.Glovebox(tb, "microvm", "prepare", install.Reachable(tb, Package(tb))); outcome.ExitCode != 0 {
		tb.Fatalf("microvm: %+v", outcome)
	}
	return "microvm: {emulation: true}\n"
}
