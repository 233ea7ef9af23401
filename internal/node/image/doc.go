// Package image is the node's store of unpacked images. Start at [Open].
//
// Every image is hostile input. It is verified and unpacked in a staging
// directory, made ready for sandboxes, synced, and only then renamed into view.
// Several processes may share a store, and any of them may be killed at any
// moment: they coordinate through flock alone, which the kernel releases.
//
// The layout under the store's directory is
//
//	v1/images/<hex digest>/image.json   what [Store.Image] answers
//	v1/images/<hex digest>/root/        the root file system
//	v1/images/host-<recipe>/root/       the skeleton of the host image
//	v1/staging/<random>/                an image being built or deleted
//
// A shared lock on an image's directory means that a sandbox uses it, and an
// exclusive lock on a staging directory means that its owner lives. The lock on
// v1 itself is held only for the instant in which one of those is found and
// locked, or renamed.
package image
