package kubernetes

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/wire/nodewire"
)

// Kata and GPUs can't run on a build machine, so these specs are all that is checked of them.

func kataBlueprint(changes ...func(*blueprint)) blueprint {
	b := blueprint{
		SandboxID: "box-1", Limits: config.Default().Limits, node: "node-0", name: "sandbox-a", image: "private.example.com/tools@sha256:1234",
		Pod: sandbox.Pod{RuntimeClass: "kata-vm-isolation", NodePool: "gpu"}, tokenDigest: "the-digest",
		settings: nodewire.Kubernetes{
			Image: "public.example.com/glovebox-node:1", SharedClaim: "everyones",
			RuntimeClasses: map[string]nodewire.Isolation{"kata-vm-isolation": nodewire.InMicroVM, "gvisor": nodewire.InGVisor},
			Registries:     []nodewire.PodRegistry{{Registry: "private.example.com", PullSecret: "login"}, {Registry: "other.example.com", PullSecret: "other"}},
			NodePools:      map[string]nodewire.NodePool{"gpu": {NodeSelector: map[string]string{"agentpool": "gpu"}, Tolerations: []string{"sku"}}},
		},
	}
	for _, change := range changes {
		change(&b)
	}
	return b
}

func containerOf(t *testing.T, pod *corev1.Pod, name string) corev1.Container {
	t.Helper()
	i := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == name })
	if i < 0 {
		t.Fatalf("the pod has no container %s", name)
	}
	return pod.Spec.Containers[i]
}

// wantJSON compares values as the API server would get them.
func wantJSON(t *testing.T, want string, values ...any) {
	t.Helper()
	if got, _ := json.Marshal(values); string(got) != "["+want+"]" {
		t.Errorf("got  %s\nwant [%s]", got, want)
	}
}

func TestAPodOnKata(t *testing.T) {
	pod := kataBlueprint().pod()
	spec, box := pod.Spec, containerOf(t, pod, sandboxContainer)
	wantJSON(t, `"kata-vm-isolation","Never",86430,false,false`, spec.RuntimeClassName, spec.RestartPolicy, spec.ActiveDeadlineSeconds, spec.AutomountServiceAccountToken, spec.EnableServiceLinks)
	wantJSON(t, `{"agentpool":"gpu"},[{"key":"sku","operator":"Exists"}],[{"name":"login"}]`, spec.NodeSelector, spec.Tolerations, spec.ImagePullSecrets)
	wantJSON(t, `{"glovebox.sh/node":"node-0","glovebox.sh/role":"sandbox"},{"glovebox.sh/sandbox":"box-1"}`, pod.Labels, pod.Annotations)
	wantJSON(t, `"private.example.com/tools@sha256:1234",[{"name":"GLOVEBOX_SANDBOX_ID","value":"box-1"}],null`, box.Image, box.Env, box.Ports)
	wantJSON(t, `"2","4160Mi","2","2Gi"`, box.Resources.Limits.Cpu(), box.Resources.Limits.Memory(), box.Resources.Requests.Cpu(), box.Resources.Requests.Memory())
	wantJSON(t, `[{"name":"files","containerPort":8081}]`, containerOf(t, pod, filesContainer).Ports)
	temporary := box.VolumeMounts[slices.IndexFunc(box.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == "/tmp" })]
	wantJSON(t, `{"medium":"Memory","sizeLimit":"512Mi"}`, spec.Volumes[slices.IndexFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == temporary.Name })].EmptyDir)
	if text, _ := json.Marshal(box); bytes.Contains(text, []byte("the-digest")) || bytes.Contains(text, []byte(gpuResource)) {
		t.Errorf("the sandbox's container is %s", text)
	}
}

func TestGPUsAndRequests(t *testing.T) {
	resources := containerOf(t, kataBlueprint(func(b *blueprint) {
		b.Pod.GPUs, b.Pod.Requests.CPUMillicores = 2, 100
		b.settings.Requests = sandbox.Requests{CPUMillicores: 500, MemoryBytes: 8 << 30}
	}).pod(), sandboxContainer).Resources
	wantJSON(t, `"2","2","100m","2Gi"`, resources.Limits[gpuResource], resources.Requests[gpuResource], resources.Requests.Cpu(), resources.Requests.Memory())
}

func TestWorkspaceModes(t *testing.T) {
	const folder = "workspace-"
	for _, test := range []struct {
		class, volume         string
		shared                bool
		source, subPath, fuse string
	}{
		{"kata-vm-isolation", "", false, `"emptyDir":{"sizeLimit":`, "", quotaContainer},
		{"kata-vm-isolation", "v", true, `"claimName":"everyones"`, folder, quotaContainer},
		{"kata-vm-isolation", "v", false, `"claimName":"` + folder, "", ""},
		{"gvisor", "", false, `"medium":"Memory"`, "", ""},
		{"gvisor", "v", false, `"claimName":"` + folder, "", ""},
	} {
		pod := kataBlueprint(func(b *blueprint) {
			b.Pod.RuntimeClass, b.VolumeID, b.Pod.SharedVolume = test.class, test.volume, test.shared
		}).pod()
		var privileged string
		for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			if c.SecurityContext.Privileged != nil {
				privileged += c.Name
			}
			if c.Resources.Limits.Cpu().IsZero() || c.Resources.Limits.Memory().IsZero() {
				t.Errorf("%+v: %s has no limits, and so its pod has none", test, c.Name)
			}
			for _, mount := range c.VolumeMounts {
				if mount.Name == "backing" && (c.Name != quotaContainer || !strings.HasPrefix(mount.SubPath, test.subPath)) {
					t.Errorf("%+v: %s mounts %+v", test, c.Name, mount)
				}
			}
		}
		if source, _ := json.Marshal(pod.Spec.Volumes[0]); privileged != test.fuse || !bytes.Contains(source, []byte(test.source)) {
			t.Errorf("%+v: %q is privileged, and the volume is %s", test, privileged, source)
		}
	}
}

func TestAFullMemoryVolumeIsWithinItsLimit(t *testing.T) {
	for size, want := range map[int64]int64{9_117_728: 9_121_792, 8 << 20: 8 << 20, 1: 4 << 10} {
		if got := emptyDir("v", corev1.StorageMediumMemory, size).EmptyDir.SizeLimit.Value(); got != want {
			t.Errorf("the limit for %d bytes is %d, want %d", size, got, want)
		}
	}
}
