//go:build linux

// Package docker runs a Docker daemon for a test.
package docker

import (
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/product"
)

// Daemon is a running daemon.
type Daemon struct{}

// Start starts a daemon for an installation, until the test ends.
func Start(tb testing.TB, _ *product.Installation) *Daemon {
	tb.Fatal("there is no rig yet")
	return nil
}

// Settings returns the lines of a settings file that name the daemon.
func (d *Daemon) Settings() string { return "" }

// Prefetch fills the cache with all that needs the network.
func Prefetch(testing.TB) {}
