// Package sandbox defines the ports between the control plane and a node, with
// their types and errors. Start at [Environment], which runs commands.
// [Workspace] moves files and [Images] installs root file systems; they are
// separate so that holding one of them gives no way to start a process.
//
// Nothing here names a host path, a container or a socket, in a field or in an
// error message. Field tags are the names on the wire, and never change.
package sandbox
