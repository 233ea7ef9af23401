// Package e2b drives E2B's own SDKs, unmodified, against a real `glovebox serve` on
// real gVisor. Each testdata/*.test.mjs is one subject, and each of its cases a subtest.
// `-args -sdk 2.45` runs them on another release.
package e2b
