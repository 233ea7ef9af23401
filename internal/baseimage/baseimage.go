// Package baseimage holds what control and the node's program agree on about the
// image base. Control starts no other program, so the node's builds it.
package baseimage

// Name is the name under which the built image is added.
const Name = "base"

// BuildCommand is the first argument that has the node's program build the image,
// print its tarball's path and exit. "true" follows it to build again what is
// cached, and otherwise "false". Each step is a line on stderr.
const BuildCommand = "build-base"
