package nodewire

import (
	"maps"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Kubernetes holds the settings of that mechanism. Control reads them too, to
// refuse a class that no node would run.
type Kubernetes struct {
	// Namespace is where sandboxes' pods go.
	Namespace string `json:"namespace" yaml:"namespace"`
	// Image holds this release's programs, for the guest and the sidecars.
	Image string `json:"image" yaml:"image"`
	// RuntimeClass is that of a class which names none.
	RuntimeClass   string               `json:"runtime_class" yaml:"runtime_class"`
	RuntimeClasses map[string]Isolation `json:"runtime_classes" yaml:"runtime_classes"`
	// Registries are those from which the cluster may be asked to pull.
	Registries []PodRegistry       `json:"registries" yaml:"registries"`
	NodePools  map[string]NodePool `json:"node_pools" yaml:"node_pools"`
	// Requests are those of a class that sets none, as far as its limits go.
	Requests sandbox.Requests `json:"requests" yaml:"requests"`
	// StorageClass is that of dedicated workspaces, or empty for the cluster's default.
	StorageClass string `json:"storage_class" yaml:"storage_class"`
	// SharedClaim is the claim whose folders are the shared workspaces.
	SharedClaim string `json:"shared_claim" yaml:"shared_claim"`
}

// Isolation is what the operator says that a RuntimeClass is.
type Isolation string

// The isolations. The last is for development.
const (
	InMicroVM   Isolation = "microvm"
	InGVisor    Isolation = "gvisor"
	InContainer Isolation = "container"
)

// PodRegistry is a registry, and the name of a Secret with its login, if it needs one.
type PodRegistry struct {
	Registry   string `json:"registry" yaml:"registry"`
	PullSecret string `json:"pull_secret" yaml:"pull_secret"`
}

// NodePool says which of the cluster's machines a pool is.
type NodePool struct {
	NodeSelector map[string]string `json:"node_selector" yaml:"node_selector"`
	// Tolerations holds the keys of the taints that its pods tolerate.
	Tolerations []string `json:"tolerations" yaml:"tolerations"`
}

// RegistryOf returns the entry for an image's name, which begins with its registry.
func (k Kubernetes) RegistryOf(image string) (PodRegistry, bool) {
	host, _, _ := strings.Cut(image, "/")
	if i := slices.IndexFunc(k.Registries, func(r PodRegistry) bool { return r.Registry == host }); i >= 0 {
		return k.Registries[i], true
	}
	return PodRegistry{Registry: host}, false
}

// Check refuses a pod that the operator has not provided for, with
// [sandbox.ErrRejected]. The message begins with the name of a class's field.
func (k Kubernetes) Check(pod sandbox.Pod) error {
	isolation, listed := k.RuntimeClasses[pod.RuntimeClass]
	registry, pullable := k.RegistryOf(pod.Repository)
	_, pooled := k.NodePools[pod.NodePool]
	switch {
	case !listed:
		return sandbox.ErrRejected.Errorf("runtime_class is %.80q; choose from %q, or have the operator add it to kubernetes.runtime_classes", pod.RuntimeClass, slices.Sorted(maps.Keys(k.RuntimeClasses)))
	case pod.Repository == "":
		return sandbox.ErrRejected.Errorf("image names no registry for the cluster to pull from; write it like registry.example.com/team/tools:1.2")
	case !pullable:
		return sandbox.ErrRejected.Errorf("image is in %.80q, from which the cluster may not pull; have the operator add it to kubernetes.registries", registry.Registry)
	case !pooled:
		return sandbox.ErrRejected.Errorf("node_pool is %.80q; choose from %q, or have the operator add it to kubernetes.node_pools", pod.NodePool, slices.Sorted(maps.Keys(k.NodePools)))
	case pod.SharedVolume && isolation == InGVisor:
		return sandbox.ErrRejected.Errorf("workspace is shared, whose quota gVisor can't enforce; use dedicated")
	case pod.SharedVolume && k.SharedClaim == "":
		return sandbox.ErrRejected.Errorf("workspace is shared, and there is no shared volume; use dedicated, or have the operator set kubernetes.shared_claim")
	}
	return nil
}
