package kubernetes

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	guestMemoryBytes = 64 << 20
	// A sidecar needs a base, and an amount for each file that it keeps track of.
	sidecarMemoryBytes   = 96 << 20
	sidecarBytesPerInode = 2 << 10
	// The quota layer also tracks the holes of sparse files.
	quotaBytesPerMemoryByte = 64
	sidecarMillicores       = 1000
	// Under gVisor only the pod's sum is enforced, so a command can take the sidecar's share too.
	sharedSidecarMillicores = 50
	// What the scheduler sets aside for a sidecar, which is mostly idle.
	helperMillicoresRequest = 5
	helperMemoryRequest     = 16 << 20
)

const gpuResource = "nvidia.com/gpu"

func amounts(millicores, memoryBytes int64) corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(millicores, resource.DecimalSI),
		corev1.ResourceMemory: inBytes(memoryBytes),
	}
}

func inBytes(count int64) resource.Quantity { return *resource.NewQuantity(count, resource.BinarySI) }

// helperResources has limits, because a pod gets none unless all its containers have them.
func helperResources(millicores, memoryBytes int64) corev1.ResourceRequirements {
	return corev1.ResourceRequirements{Limits: amounts(millicores, memoryBytes), Requests: amounts(helperMillicoresRequest, helperMemoryRequest)}
}

func (b blueprint) sidecarMemory() int64 {
	return sidecarMemoryBytes + b.Limits.InodesMax*sidecarBytesPerInode
}

func (b blueprint) filesResources() corev1.ResourceRequirements {
	if b.onGVisor() {
		return helperResources(sharedSidecarMillicores, b.sidecarMemory())
	}
	return helperResources(sidecarMillicores, b.sidecarMemory())
}

func (b blueprint) sandboxResources(workspace workspacePlan) corev1.ResourceRequirements {
	limits, own, operators := b.Limits, b.Pod.Requests, b.settings.Requests
	r := corev1.ResourceRequirements{
		// The guest stops a command at memory_bytes. The kernel, which is behind it, would stop the pod.
		Limits: amounts(limits.CPUMillicores, guestMemoryBytes+2*int64(limits.MemoryBytes)+workspace.memoryBytes),
		Requests: amounts(
			min(cmp.Or(own.CPUMillicores, operators.CPUMillicores, limits.CPUMillicores), limits.CPUMillicores),
			int64(min(cmp.Or(own.MemoryBytes, operators.MemoryBytes, limits.MemoryBytes), limits.MemoryBytes))),
	}
	// For its log and the guest, and the workspace if that is on the machine's disk.
	const baseBytes = 128 << 20
	r.Limits[corev1.ResourceEphemeralStorage], r.Requests[corev1.ResourceEphemeralStorage] = inBytes(baseBytes+workspace.diskBytes), inBytes(baseBytes/8)
	if b.Pod.GPUs > 0 {
		gpus := *resource.NewQuantity(b.Pod.GPUs, resource.DecimalSI)
		r.Limits[gpuResource], r.Requests[gpuResource] = gpus, gpus
	}
	return r
}
