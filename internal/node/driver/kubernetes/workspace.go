package kubernetes

import (
	"crypto/sha256"
	"encoding/hex"

	corev1 "k8s.io/api/core/v1"

	"github.com/glovebox-sh/glovebox/internal/node/driver/kubernetes/sidecar"
	"github.com/glovebox-sh/glovebox/internal/node/volume"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
	"github.com/glovebox-sh/glovebox/internal/workspace"
)

// workspacePlan is what a workspace's mode adds to a pod.
type workspacePlan struct {
	volumes            []corev1.Volume
	inSandbox, inFiles []corev1.VolumeMount
	// quota is the quota sidecar, if there is one.
	quota   []corev1.Container
	sidecar sidecar.Settings
	// memoryBytes and diskBytes are the most that it takes of the pod's machine.
	memoryBytes, diskBytes int64
}

// volumeName is that of a persistent volume's claim, or of its folder on the shared volume.
func volumeName(node, volumeID string) string {
	sum := sha256.Sum256([]byte(node + "/" + volumeID))
	return "workspace-" + hex.EncodeToString(sum[:16])
}

func emptyDir(name string, medium corev1.StorageMedium, sizeBytes int64) corev1.Volume {
	// A tmpfs holds whole pages, and the kubelet evicts a pod whose volume has a byte more than its limit.
	// Rounding further would add to the quota.
	const pageBytes = 4 << 10
	sizeBytes = (sizeBytes + pageBytes - 1) / pageBytes * pageBytes
	return corev1.Volume{Name: name, EmptyDir: &corev1.EmptyDirVolumeSource{Medium: medium, SizeLimit: new(inBytes(sizeBytes))}}
}

func claimed(name, claim string) corev1.Volume {
	return corev1.Volume{Name: name, PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
}

func (b blueprint) dedicated() bool { return b.VolumeID != "" && !b.Pod.SharedVolume }

func (b blueprint) workspace() workspacePlan {
	quota := volume.Quota{Bytes: int64(b.Limits.WorkspaceBytes), Inodes: b.Limits.InodesMax}
	plan := workspacePlan{sidecar: sidecar.Settings{Quota: quota, Persistent: b.VolumeID != ""}}
	switch {
	case b.dedicated():
		b.mountDirectly(&plan, claimed("volume", volumeName(b.node, b.VolumeID)))
	case b.VolumeID != "":
		plan.sidecar.Shared = true
		b.mountThroughFUSE(&plan, claimed("backing", b.settings.SharedClaim), volumeName(b.node, b.VolumeID))
	case b.onGVisor():
		plan.sidecar.InMemory, plan.memoryBytes = true, quota.Bytes+workspace.RecordBytes()
		b.mountDirectly(&plan, emptyDir("volume", corev1.StorageMediumMemory, plan.memoryBytes))
	default:
		const blockBytes, recordBytes, views = 4 << 10, 64 << 20, 3
		backstop := 2*quota.Bytes + quota.Inodes*blockBytes + recordBytes
		// The kubelet also counts what it sees through each mount of the layer.
		plan.diskBytes = views * backstop
		b.mountThroughFUSE(&plan, emptyDir("backing", corev1.StorageMediumDefault, backstop), "")
	}
	return plan
}

func (b blueprint) mountDirectly(plan *workspacePlan, source corev1.Volume) {
	plan.volumes = []corev1.Volume{source}
	plan.inSandbox = []corev1.VolumeMount{{Name: source.Name, MountPath: sandbox.WorkspaceRoot, SubPath: guestwire.WorkspaceDirectory}}
	if b.onGVisor() {
		plan.sidecar.Source = sidecar.Lent
		plan.inSandbox = append(plan.inSandbox, corev1.VolumeMount{Name: source.Name, MountPath: guestwire.VolumeDirectory})
	} else {
		plan.sidecar.Source = sidecar.Mounted
		plan.inFiles = []corev1.VolumeMount{{Name: source.Name, MountPath: sidecar.VolumeDirectory}}
	}
}

func (b blueprint) mountThroughFUSE(plan *workspacePlan, backing corev1.Volume, folder string) {
	plan.sidecar.Source = sidecar.ThroughFUSE
	quota := container(quotaContainer, b.settings.Image, append([]string{NodeProgram}, plan.sidecar.Arguments(sidecar.Quota)...))
	quota.SecurityContext = &corev1.SecurityContext{RunAsUser: new(int64(0)), RunAsGroup: new(int64(0)), ReadOnlyRootFilesystem: new(true), Privileged: new(true)}
	quota.Resources = helperResources(sidecarMillicores, b.sidecarMemory()+int64(b.Limits.WorkspaceBytes)/quotaBytesPerMemoryByte)
	quota.VolumeMounts = []corev1.VolumeMount{{Name: backing.Name, MountPath: sidecar.BackingDirectory, SubPath: folder}}
	plan.volumes = []corev1.Volume{backing}
	// Each of these is only a place through which a mount spreads from one container to another.
	spread := func(name, path string) []corev1.VolumeMount {
		plan.volumes = append(plan.volumes, corev1.Volume{Name: name, EmptyDir: &corev1.EmptyDirVolumeSource{}})
		quota.VolumeMounts = append(quota.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: path, MountPropagation: new(corev1.MountPropagationBidirectional)})
		return []corev1.VolumeMount{{Name: name, MountPath: path, MountPropagation: new(corev1.MountPropagationHostToContainer)}}
	}
	plan.inSandbox, plan.inFiles = spread("workspace", sandbox.WorkspaceRoot), spread("volume", sidecar.VolumeDirectory)
	plan.quota = []corev1.Container{quota}
}
