package kubernetes

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
)

// Assign implements [driver.Machine]. The pod names its sandbox from now on, and may last only as long.
func (m *machine) Assign(ctx context.Context, sandboxID string) error {
	if err := context.Cause(m.life); err != nil {
		return err
	}
	m.assigned.Store(&sandboxID)
	patch, err := json.Marshal(map[string]any{
		"metadata": map[string]any{"annotations": map[string]string{SandboxAnnotation: sandboxID}, "labels": map[string]any{SpareLabel: nil}},
		"spec":     map[string]any{"activeDeadlineSeconds": m.deadlineAfter(min(time.Since(m.created), m.Standby))},
	})
	if err != nil {
		return err
	}
	var patched corev1.Pod
	if err := m.driver.api.patch(ctx, pods, m.name, string(patch)).Into(&patched); err != nil {
		return err
	}
	// From now on no node can evict it, but one may just have.
	if patched.DeletionTimestamp != nil {
		return errors.New("its pod is being deleted")
	}
	return nil
}

// evictSpares deletes those of every node, since all share the cluster's room. It
// reports whether any has yet to go.
func (d *Driver) evictSpares(ctx context.Context) (found bool) {
	var spares corev1.PodList
	errs := []error{d.api.list(ctx, pods, metav1.ListOptions{LabelSelector: SpareLabel}, &spares)}
	for _, pod := range spares.Items {
		// One that has changed may be a sandbox's by now.
		for stillSpare := true; stillSpare && pod.DeletionTimestamp == nil; {
			err := d.api.deleteUnchanged(ctx, &pod)
			if !apierrors.IsConflict(err) {
				errs = append(errs, err)
				break
			}
			name := pod.Name
			pod = corev1.Pod{}
			stillSpare = d.api.get(ctx, pods, name, &pod) == nil && pod.Labels[SpareLabel] != ""
		}
	}
	if err := errors.Join(slices.DeleteFunc(errs, apierrors.IsNotFound)...); err != nil && ctx.Err() == nil {
		d.Log.Warn("can't make spares give way", "error", err)
	}
	return len(spares.Items) > 0
}

// How a pod waits for its namespace's quota.
const (
	quotaPause = 250 * time.Millisecond
	// quotaLag is how long the quota may still count a pod that has gone.
	quotaLag      = time.Second
	quotaPatience = 10 * time.Second
)

// createPod waits for the quota only while spares, or pods that are being deleted, have some of it.
func (m *machine) createPod(ctx context.Context) error {
	d := m.driver
	for began, lastHope := time.Now(), time.Now(); ; {
		err := d.api.create(ctx, pods, m.pod())
		switch {
		case err == nil:
			return nil
		case overQuota(err) && m.Spare():
			return driver.ErrNoRoom
		case !overQuota(err) || time.Since(lastHope) > quotaLag || time.Since(began) > quotaPatience:
			return refusal("the sandbox's pod", err)
		}
		if d.evictSpares(ctx) || slices.ContainsFunc(d.pods.List(), func(pod any) bool { return pod.(*corev1.Pod).DeletionTimestamp != nil }) {
			lastHope = time.Now()
		}
		select {
		case <-time.After(quotaPause):
		case <-ctx.Done():
			return refusal("the sandbox's pod", err)
		}
	}
}
