package kubernetes

import (
	"crypto/ed25519"
	"fmt"
	"math"
	"path"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/node/driver/kubernetes/files"
	"github.com/glovebox-sh/glovebox/internal/node/driver/kubernetes/sidecar"
	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
	"github.com/glovebox-sh/glovebox/internal/wire/nodewire"
)

// The labels and annotations of what a node makes.
const (
	// RoleLabel has the value "sandbox" on each pod, for NetworkPolicies to select.
	RoleLabel = "glovebox.sh/role"
	// NodeLabel names the one node that owns a pod or a claim.
	NodeLabel = "glovebox.sh/node"
	// SpareLabel is on a pod that no sandbox has yet.
	SpareLabel = "glovebox.sh/spare"
	// volumeLabel holds the name of a pod's persistent volume.
	volumeLabel = "glovebox.sh/volume"
	// SandboxAnnotation holds the sandbox's id, which need not fit in a label.
	SandboxAnnotation = "glovebox.sh/sandbox"
	volumeAnnotation  = "glovebox.sh/volume-id"
)

// The containers.
const (
	installContainer = "install"
	quotaContainer   = "quota"
	sandboxContainer = "sandbox"
	filesContainer   = "files"
)

// Where the image of Glovebox's programs has them.
const (
	GuestProgram = "/usr/local/bin/glovebox-guest"
	NodeProgram  = "/usr/local/bin/glovebox-node"
)

// guestCopy is under /dev, so that the sandbox's own root stays as it is.
const guestCopy = "/dev/glovebox-bin/glovebox-guest"

// graceSeconds is ample, since every container exits at SIGTERM.
const graceSeconds = 3

// blueprint is all that decides a pod's spec.
type blueprint struct {
	driver.Order
	settings nodewire.Kubernetes
	node     string
	name     string
	// image is a reference that the cluster can pull.
	image       string
	key         ed25519.PublicKey
	tokenDigest string
}

func (b blueprint) onGVisor() bool {
	return b.settings.RuntimeClasses[b.Pod.RuntimeClass] == nodewire.InGVisor
}

// barePod returns what all of a node's pods have in common.
func (b blueprint) barePod(poolName string, images ...string) *corev1.Pod {
	pool := b.settings.NodePools[poolName]
	spec := corev1.PodSpec{
		NodeSelector: pool.NodeSelector, Hostname: "sandbox",
		RestartPolicy: corev1.RestartPolicyNever, TerminationGracePeriodSeconds: new(int64(graceSeconds)),
		AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
		DNSPolicy: corev1.DNSNone, DNSConfig: &corev1.PodDNSConfig{Nameservers: []string{"127.0.0.1"}},
		SecurityContext: &corev1.PodSecurityContext{SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}},
	}
	for _, key := range pool.Tolerations {
		spec.Tolerations = append(spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
	}
	for _, image := range images {
		registry, _ := b.settings.RegistryOf(image)
		if secret := (corev1.LocalObjectReference{Name: registry.PullSecret}); secret.Name != "" && !slices.Contains(spec.ImagePullSecrets, secret) {
			spec.ImagePullSecrets = append(spec.ImagePullSecrets, secret)
		}
	}
	return &corev1.Pod{Name: b.name, Labels: map[string]string{RoleLabel: "sandbox", NodeLabel: b.node}, Spec: spec}
}

func (b blueprint) pod() *corev1.Pod {
	pod, workspace := b.barePod(b.Pod.NodePool, b.image, b.settings.Image), b.workspace()
	pod.Annotations = map[string]string{SandboxAnnotation: b.SandboxID}
	spec := &pod.Spec
	spec.RuntimeClassName = &b.Pod.RuntimeClass
	spec.ActiveDeadlineSeconds = new(b.deadlineAfter(b.Standby))
	if b.Spare() {
		pod.Labels[SpareLabel] = "true"
	}
	spec.InitContainers = []corev1.Container{b.installer()}
	// The kubelet starts them in this order, and the node begins its exec in the sidecar meanwhile.
	spec.Containers = slices.Concat(workspace.quota, []corev1.Container{b.filesSidecar(workspace), b.sandbox(workspace)})
	spec.Volumes = slices.Concat(workspace.volumes, []corev1.Volume{{Name: "guest", EmptyDir: &corev1.EmptyDirVolumeSource{}}})
	for i, scratch := range driver.Scratches(b.Limits) {
		spec.Volumes = append(spec.Volumes, emptyDir(scratchName(i), corev1.StorageMediumMemory, int64(scratch.Bytes)))
	}
	if b.VolumeID != "" {
		pod.Labels[volumeLabel] = volumeName(b.node, b.VolumeID)
	}
	if b.onGVisor() {
		// The guest meters each command in a cgroup, and only version 2 counts what it needs.
		pod.Annotations["dev.gvisor.flag.in-sandbox-cgroup"] = "v2"
	}
	return pod
}

// deadlineAfter returns the seconds that a pod may last, if it waits so long for its
// sandbox. The node ends it sooner, unless the node is gone.
func (b blueprint) deadlineAfter(wait time.Duration) int64 {
	return min(int64(math.Ceil(wait.Seconds()))+b.Limits.LifetimeSeconds+b.Limits.StartBudgetSeconds, math.MaxInt32)
}

func scratchName(i int) string { return fmt.Sprint("scratch-", i) }

// container returns one that runs as root, with only the capabilities named.
func container(name, image string, command []string, capabilities ...corev1.Capability) corev1.Container {
	return corev1.Container{
		Name: name, Image: image, ImagePullPolicy: corev1.PullIfNotPresent, Command: command, WorkingDir: "/",
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		SecurityContext: &corev1.SecurityContext{
			RunAsUser: new(int64(0)), RunAsGroup: new(int64(0)), ReadOnlyRootFilesystem: new(true), AllowPrivilegeEscalation: new(false),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}, Add: capabilities},
		},
	}
}

func (b blueprint) installer() corev1.Container {
	c := container(installContainer, b.settings.Image, []string{GuestProgram, guestwire.InstallCommand, guestCopy})
	c.VolumeMounts = []corev1.VolumeMount{{Name: "guest", MountPath: path.Dir(guestCopy)}}
	// It doesn't run beside the others, so this adds nothing to the pod.
	c.Resources = helperResources(b.Limits.CPUMillicores, guestMemoryBytes)
	return c
}

func (b blueprint) sandbox(workspace workspacePlan) corev1.Container {
	told := guestwire.Pod{SandboxID: b.SandboxID, Key: b.key, Scratch: driver.ScratchOptions(b.Limits)}
	// The first six let the guest start, confine and kill another user's commands. It
	// gives up the last two once it has left the pod's network. Commands get none.
	c := container(sandboxContainer, b.image,
		append([]string{guestCopy}, told.Arguments()...),
		"CHOWN", "KILL", "SETGID", "SETPCAP", "SETUID", "DAC_OVERRIDE", "NET_ADMIN", "SYS_ADMIN")
	if added := &c.SecurityContext.Capabilities.Add; b.onGVisor() {
		// For the setting by which it forbids user namespaces there.
		*added = append(*added, "SYS_RESOURCE")
	}
	// Kubernetes takes CAP_SYS_ADMIN to allow it, and a runtime's default profile forbids mounts.
	c.SecurityContext.AllowPrivilegeEscalation = nil
	c.SecurityContext.AppArmorProfile = &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeUnconfined}
	c.Env = []corev1.EnvVar{{Name: "GLOVEBOX_SANDBOX_ID", Value: b.SandboxID}}
	c.VolumeMounts = slices.Concat(workspace.inSandbox, []corev1.VolumeMount{{Name: "guest", MountPath: path.Dir(guestCopy), ReadOnly: true}})
	for i, scratch := range driver.Scratches(b.Limits) {
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: scratchName(i), MountPath: scratch.Path})
	}
	c.Resources = b.sandboxResources(workspace)
	return c
}

func (b blueprint) filesSidecar(workspace workspacePlan) corev1.Container {
	workspace.sidecar.TokenDigest = b.tokenDigest
	// A command may take away its own access to a file, which must still be listed and hashed.
	c := container(filesContainer, b.settings.Image, append([]string{NodeProgram}, workspace.sidecar.Arguments(sidecar.Files)...), "CHOWN", "DAC_OVERRIDE", "FOWNER")
	c.Ports = []corev1.ContainerPort{{Name: files.PortName, ContainerPort: files.Port}}
	c.VolumeMounts, c.Resources = workspace.inFiles, b.filesResources()
	return c
}
