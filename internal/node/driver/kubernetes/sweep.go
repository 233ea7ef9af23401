package kubernetes

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const sweepInterval = time.Minute

func (d *Driver) keepSweeping(ctx context.Context) {
	for ticks := time.Tick(sweepInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			if err := d.sweep(ctx); err != nil && ctx.Err() == nil {
				d.Log.Error("the sweep of pods and claims failed", "error", err)
			}
		}
	}
}

// sweep deletes this node's pods that no machine has, its claims that never held a
// workspace, and any node's pods that have outlived their deadline.
func (d *Driver) sweep(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, sweepInterval)
	defer cancel()
	own, err := d.ownPods(ctx)
	if err != nil {
		return err
	}
	var failed corev1.PodList
	if err := d.api.list(ctx, pods, metav1.ListOptions{LabelSelector: RoleLabel + "=sandbox", FieldSelector: "status.phase=Failed"}, &failed); err != nil {
		return err
	}
	var errs []error
	for i, pod := range slices.Concat(own, failed.Items) {
		// A node that is alive removes its own long before that.
		abandoned := i < len(own) || pod.Status.Reason == "DeadlineExceeded"
		switch _, live := d.machines.Load(pod.Name); {
		case live || !abandoned:
		case pod.DeletionTimestamp != nil:
			_ = d.api.dropIfStopped(ctx, &pod) // It may go by itself meanwhile.
		default:
			d.Log.Warn("deleting an orphaned pod", "pod", pod.Name, "sandbox", pod.Annotations[SandboxAnnotation])
			errs = append(errs, d.api.delete(ctx, pods, pod.Name))
		}
	}
	return errors.Join(append(errs, d.sweepClaims(ctx))...)
}

// ownPods asks the cluster only until there is an informer.
func (d *Driver) ownPods(ctx context.Context) ([]corev1.Pod, error) {
	var own corev1.PodList
	if d.pods == nil {
		err := d.api.list(ctx, pods, metav1.ListOptions{LabelSelector: d.selector()}, &own)
		return own.Items, err
	}
	for _, pod := range d.pods.List() {
		own.Items = append(own.Items, *pod.(*corev1.Pod))
	}
	return own.Items, nil
}

func (d *Driver) sweepClaims(ctx context.Context) error {
	d.claiming.Lock()
	defer d.claiming.Unlock()
	// Before the list: a machine that goes in between may have made its claim a used one.
	inUse := map[string]bool{}
	for _, m := range d.machines.Range {
		inUse[m.(*machine).VolumeID] = true
	}
	var unused corev1.PersistentVolumeClaimList
	if err := d.api.list(ctx, claims, metav1.ListOptions{LabelSelector: d.selector() + "," + unusedLabel}, &unused); err != nil {
		return err
	}
	var errs []error
	for _, claim := range unused.Items {
		if !inUse[claim.Annotations[volumeAnnotation]] && claim.DeletionTimestamp == nil {
			d.Log.Warn("deleting an orphaned claim", "claim", claim.Name)
			errs = append(errs, d.api.delete(ctx, claims, claim.Name))
		}
	}
	return errors.Join(errs...)
}
