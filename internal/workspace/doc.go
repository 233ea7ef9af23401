// Package workspace serves one sandbox's files from outside the sandbox, and
// finds out what a command changed. It needs Linux 5.6 or later.
//
// The sandbox is hostile and may rearrange its files at any moment, while this
// code runs with the node's privileges. So the kernel is never allowed to follow
// a link: resolve reads links and works out where they lead, and openBeneath
// opens the result, refusing any link or mount on the way. Every other system
// call is given a descriptor from openBeneath and at most one name. A lost race
// makes a call fail, and can't make it leave the workspace. Start in contain.go.
package workspace
