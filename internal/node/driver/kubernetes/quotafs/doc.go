// Package quotafs is a FUSE file system that passes through to a directory, and
// holds it to a hard quota of bytes and inodes. Start at [Serve].
//
// Bytes are charged in blocks of 4 KiB, before they are written: the blocks of a
// file that hold data, a block for a long link target, extended attributes, and
// for a directory the most room that its names have taken. Each name costs an
// inode, and so does a deleted file until its last close. The directories
// workspace and state, and the file state/provenance, cost nothing.
//
// The tree of names is read once and kept in memory, so nothing else may change
// the backing directory while it is served. No path that a user gives reaches
// the backing file system: each call names one component beneath a descriptor.
//
// Linux tells a FUSE server nothing of syncfs, so the directory state stands in
// for it. Setting its attributes writes back every page that was changed through
// a mapping. An fsync of it does that too, and then syncs the backing file system.
package quotafs
