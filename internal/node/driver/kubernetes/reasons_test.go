package kubernetes

import (
	"context"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
)

func TestTheClustersWordsLoseWhatIsPrivate(t *testing.T) {
	id := strings.Repeat("ab", 32)
	for message, want := range map[string]string{
		"0/2 nodes are available: 2 Insufficient nvidia.com/gpu.":             "0/2 nodes are available: 2 Insufficient nvidia.com/gpu.",
		`mount "/var/lib/kubelet/pods/x" on /run/a failed in ` + id:           `mount "…" on … failed in …`,
		"Head https://r.internal/v2/x: dial 10.0.0.5:443,\n[fd00::1]:443\x1b": "Head … dial …, …",
	} {
		if got := quote("Why", message); got != "Why: "+want {
			t.Errorf("%q became %q", message, got)
		}
	}
}

func TestAPodThatTheKernelKilledHasBreachedItsMemory(t *testing.T) {
	m := newMachine(&Driver{}, driver.Order{}, "")
	status := corev1.PodStatus{InitContainerStatuses: []corev1.ContainerStatus{{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}}}}
	m.observe(&corev1.Pod{Status: status}, false)
	if breaches, _ := m.Breaches(); m.life.Err() != nil || breaches.OOMKills != 0 {
		t.Fatalf("once the guest is installed: %v, %+v", context.Cause(m.life), breaches)
	}
	status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "OOMKilled", ExitCode: 137}}}}
	m.observe(&corev1.Pod{Status: status}, false)
	if breaches, _ := m.Breaches(); m.life.Err() == nil || breaches.OOMKills != 1 {
		t.Errorf("once a container is killed: %v, %+v", context.Cause(m.life), breaches)
	}
}
