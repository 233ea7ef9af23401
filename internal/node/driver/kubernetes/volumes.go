package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/node/driver/kubernetes/sidecar"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// unusedLabel is on a claim until a sandbox has started on it. No record of
// control's names such a claim, so it is the only kind that the sweep may take.
const (
	unusedLabel = "glovebox.sh/unused"
	markUsed    = `{"metadata":{"labels":{"` + unusedLabel + `":null}}}`
)

// awaitVolume waits until no pod has a persistent volume, not even one of the node's last life.
func (d *Driver) awaitVolume(ctx context.Context, name string) error {
	for slices.ContainsFunc(d.pods.List(), func(pod any) bool { return pod.(*corev1.Pod).Labels[volumeLabel] == name }) {
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (b blueprint) claim() *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{
		Name: volumeName(b.node, b.VolumeID), Labels: map[string]string{NodeLabel: b.node, unusedLabel: "true"},
		Annotations: map[string]string{volumeAnnotation: b.VolumeID},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: inBytes(int64(b.Limits.WorkspaceBytes))}},
		},
	}
	if b.settings.StorageClass != "" {
		claim.Spec.StorageClassName = &b.settings.StorageClass
	}
	return claim
}

var errClaimGoing = errors.New("the claim of an earlier workspace of this name is still being deleted")

// takeClaim waits out a deleted claim of the same name, which stays until the cluster has seen that no pod uses it.
func (m *machine) takeClaim(ctx context.Context) (err error) {
	if keepTrying(ctx, func(time.Duration) error {
		if err = m.makeOrGrowClaim(ctx); errors.Is(err, errClaimGoing) {
			return err
		}
		return nil
	}) != nil {
		return context.Cause(ctx)
	}
	return err
}

// makeOrGrowClaim makes the claim of a dedicated workspace or, if the quota has grown, asks for more room.
func (m *machine) makeOrGrowClaim(ctx context.Context) error {
	d, wanted := m.driver, m.claim()
	d.claiming.RLock()
	defer d.claiming.RUnlock()
	var claim corev1.PersistentVolumeClaim
	switch err := d.api.get(ctx, claims, wanted.Name, &claim); {
	case apierrors.IsNotFound(err):
		m.unusedClaim = true
		if err := d.api.create(ctx, claims, wanted); err != nil {
			return refusal("the workspace's claim", err)
		}
		return nil
	case err != nil:
		return refusal("the workspace's claim", err)
	case claim.DeletionTimestamp != nil:
		return errClaimGoing
	}
	_, m.unusedClaim = claim.Labels[unusedLabel]
	if size := wanted.Spec.Resources.Requests.Storage(); claim.Spec.Resources.Requests.Storage().Cmp(*size) < 0 {
		if err := d.api.patch(ctx, claims, claim.Name, fmt.Sprintf(`{"spec":{"resources":{"requests":{"storage":%q}}}}`, size)).Error(); err != nil {
			d.Log.Warn("a workspace's claim can't grow, and keeps its size", "claim", claim.Name, "error", err)
		}
	}
	return nil
}

// DeleteVolume implements [driver.Driver].
func (d *Driver) DeleteVolume(volumeID string) error {
	ctx, cancel := context.WithTimeout(context.Background(), apiTimeout)
	defer cancel()
	name := volumeName(d.NodeID, volumeID)
	if err := d.awaitVolume(ctx, name); err != nil {
		return sandbox.ErrUnavailable.Errorf("a pod still has the volume; try again later")
	}
	switch err := d.api.request(http.MethodDelete, claims).Name(name).Do(ctx).Error(); {
	case err == nil:
		return nil
	case !apierrors.IsNotFound(err):
		return refusal("the deletion of the workspace's claim", err)
	case d.Settings.SharedClaim == "":
		return nil
	}
	return d.eraseFolder(ctx, name)
}

// eraseFolder has a pod do it, so that the node needs neither the shared volume nor root.
func (d *Driver) eraseFolder(ctx context.Context, folder string) error {
	m := newMachine(d, driver.Order{}, "")
	d.machines.Store(m.name, m)
	defer m.abandon()
	m.asked = true
	if err := d.api.create(ctx, pods, m.eraser(folder)); err != nil {
		return refusal("the pod that erases a workspace", err)
	}
	select {
	case <-m.life.Done():
	case <-ctx.Done():
		return sandbox.ErrUnavailable.Errorf("the pod that erases the workspace has not finished; try again later")
	}
	for _, status := range m.latest.Load().Status.ContainerStatuses {
		if ended := status.State.Terminated; ended != nil && ended.ExitCode == 0 {
			return nil
		}
	}
	return context.Cause(m.life)
}

// eraser runs nothing of a tenant's, and so needs no RuntimeClass.
func (b blueprint) eraser(folder string) *corev1.Pod {
	c := container(sidecar.Erase, b.settings.Image, []string{NodeProgram, sidecar.Erase, folder}, "DAC_OVERRIDE", "FOWNER")
	c.VolumeMounts = []corev1.VolumeMount{{Name: "backing", MountPath: sidecar.BackingDirectory}}
	c.Resources = helperResources(sidecarMillicores, sidecarMemoryBytes)
	pod := b.barePod(config.DefaultPool, b.settings.Image)
	pod.Labels[volumeLabel] = folder
	pod.Spec.Containers, pod.Spec.Volumes = []corev1.Container{c}, []corev1.Volume{claimed("backing", b.settings.SharedClaim)}
	pod.Spec.ActiveDeadlineSeconds = new(int64(time.Hour / time.Second))
	return pod
}
