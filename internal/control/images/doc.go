// Package images is control's catalog of images. It maps names to digests, and
// keeps each image's blobs so that any node can be given the image later. Start
// at [Open]. An [Intake] fetches in the same way, for images that are kept elsewhere.
//
// The catalog fetches and verifies, but never unpacks a layer: the node does.
// Errors are one line that names the cause and the fix, and have a
// [sandbox.Code], apart from the error of a context that the caller ended.
//
// Several processes may share a catalog, and any of them may be killed at any
// moment. The layout under its directory is
//
//	index.json                      the entries; replaced whole, so read unlocked
//	images/<hex digest>/<hex blob>  a blob that images share is a hard link
//	staging/<random>/<hex blob>     an image on its way in
//	catalog.lock                    held to change the index, images/ or a node
//	staging.lock                    shared by all who have a directory in staging/
package images
