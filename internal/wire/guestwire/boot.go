package guestwire

import (
	"encoding/json"
)

// Platform is what a guest runs on. It is the guest's first argument.
type Platform string

// The platforms, and what a driver owes the guest on each.
const (
	// OnGVisor has the stream on descriptors 3 and 4, the commands' uid as its second
	// argument, cgroups, and the capabilities to confine another user.
	OnGVisor Platform = "gvisor"
	// InContainer has the stream on stdin and stdout, [TetherSocket], a view of the
	// container's cgroup, and no privilege: commands run as the guest's own user.
	InContainer Platform = "container"
	// AsInit has a bare Linux kernel, with the stream on its one virtio-serial port.
	// Before the session begins the guest sends Hello, and the node answers with [Boot].
	AsInit Platform = "init"
	// InPod has [AttachSocket] for the stream, and [Pod] in JSON as its second argument.
	// It is root, with the capabilities to confine another user and, if the cluster
	// grants them, to make namespaces and mounts.
	InPod Platform = "pod"
)

// TetherSocket is where a guest in a container connects as its first act. That
// tells the node which process it is. Nothing is sent, and the guest exits when
// the node's end closes.
const TetherSocket = "/dev/glovebox-tether"

// What a guest that is init finds in its machine.
const (
	// ModulesDirectory is in the initramfs. Its modules load in the order of their names.
	ModulesDirectory = "modules"
	// ImageTag and WorkspaceTag name the two virtiofs devices.
	ImageTag     = "image"
	WorkspaceTag = "workspace"
)

// Boot is what a guest that is init needs in order to set up its machine.
type Boot struct {
	// Time is the node's, in Unix nanoseconds. An emulated clock starts up to a second late.
	Time int64 `cbor:"time"`
	// User is the uid and gid of commands.
	User int `cbor:"user"`
	// Scratch holds the mount options of each tmpfs, by its path.
	Scratch   map[string]string `cbor:"scratch"`
	OpenFiles uint64            `cbor:"open_files"`
	// CachedFiles is how many files the kernel should keep in its cache, since each
	// takes a descriptor on the host.
	CachedFiles int64 `cbor:"cached_files"`
}

// Pod is what a guest in a pod is told. It holds no secret.
type Pod struct {
	SandboxID string `json:"sandbox_id"`
	// Key is the public half of the one that signs each [Attach].
	Key []byte `json:"key"`
	// Scratch is as in [Boot]. The pod has a volume at each path, but Kata and gVisor don't heed all their sizes.
	Scratch map[string]string `json:"scratch"`
}

// Arguments returns the guest's.
func (p Pod) Arguments() []string { return []string{string(InPod), string(must(json.Marshal(p)))} }

// PodUser is the uid and gid of commands in a pod.
const PodUser = 1000

// gVisor gives each container a cache of its own for a mount, and a file in one
// cache keeps its space after it was deleted through another. So there the guest
// has the whole volume at VolumeDirectory, which commands can't enter. It sends a
// descriptor of that to the first who connects to VolumeSocket: the files sidecar.
const (
	VolumeDirectory = "/dev/glovebox-volume"
	VolumeSocket    = "@glovebox-volume"
	// WorkspaceDirectory is the part of a volume that commands see.
	WorkspaceDirectory = "workspace"
)

// MaxOpenFiles is each process's limit on descriptors in a sandbox.
const MaxOpenFiles = 16384
