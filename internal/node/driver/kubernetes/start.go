package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/node/driver/kubernetes/files"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// cleanupShare is the part of the start budget that is kept for finding out why a
// pod has not started, and removing it.
const cleanupShare = 10

func (d *Driver) create(ctx context.Context, order driver.Order, image string) (_ driver.Machine, err error) {
	m := newMachine(d, order, image)
	d.machines.Store(m.name, m)
	defer func() {
		if err != nil {
			m.abandon()
		}
	}()
	starting := ctx
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		starting, cancel = context.WithDeadline(ctx, deadline.Add(-time.Until(deadline)/cleanupShare))
		defer cancel()
	}
	if err := m.start(starting); starting.Err() != nil && ctx.Err() == nil && err != nil {
		return nil, sandbox.ErrUnavailable.Errorf("the sandbox did not start within start_budget_seconds: %s", m.explainDelay(ctx))
	} else if err != nil {
		return nil, err
	}
	return m, nil
}

func (m *machine) start(ctx context.Context) error {
	d := m.driver
	if m.VolumeID != "" {
		if err := d.awaitVolume(ctx, volumeName(d.NodeID, m.VolumeID)); err != nil {
			return err
		}
	}
	if m.dedicated() {
		if err := m.takeClaim(ctx); err != nil {
			return err
		}
	}
	m.asked = true
	if err := d.api.create(ctx, pods, m.pod()); err != nil {
		return refusal("the sandbox's pod", err)
	}
	found, err := m.awaitSidecar(ctx)
	if err != nil {
		return err
	}
	if err := m.awaitGuest(ctx); err != nil {
		return err
	}
	// One that holds files was capped once, and a class with a lower limit mustn't lock them away.
	if d.Production != "" && !found.Capped && !found.Reused {
		return sandbox.ErrRejected.Errorf("%s, and the workspace's volume is far larger than workspace_bytes, so nothing caps it; set kubernetes.storage_class to one whose volumes have the size that is claimed", d.Production)
	}
	if m.unusedClaim {
		if err := d.api.patch(ctx, claims, volumeName(d.NodeID, m.VolumeID), markUsed); err != nil {
			return refusal("the workspace's claim", err)
		}
	}
	return nil
}

// awaitSidecar asks the sidecar itself, which answers up to a second before the
// kubelet would report it.
func (m *machine) awaitSidecar(ctx context.Context) (files.Description, error) {
	const firstPause, longestPause = 20 * time.Millisecond, 250 * time.Millisecond
	select {
	case <-m.addressed:
	case <-m.life.Done():
		return files.Description{}, context.Cause(m.life)
	case <-ctx.Done():
		return files.Description{}, ctx.Err()
	}
	m.files = files.NewClient(net.JoinHostPort(m.latest.Load().Status.PodIP, strconv.Itoa(files.Port)), m.token)
	for began := time.Now(); ; {
		// A policy that is still being applied drops packets, and TCP would wait a second.
		attempt, cancel := context.WithTimeout(ctx, longestPause+time.Since(began)/4)
		found, err := m.files.Describe(attempt)
		cancel()
		if err == nil {
			return found, nil
		}
		select {
		case <-time.After(min(firstPause+time.Since(began)/50, longestPause)):
		case <-m.life.Done():
			return found, context.Cause(m.life)
		case <-ctx.Done():
			return found, ctx.Err()
		}
	}
}

// awaitGuest attaches the stream. A kubelet starts the sidecar even if the
// sandbox's container has failed, and says why only later.
func (m *machine) awaitGuest(ctx context.Context) error {
	answered, lost := make(chan struct{}), make(chan struct{})
	m.attached.Go(func() {
		defer close(lost)
		defer m.stream.Close()
		m.transportFailure = m.keepAttached(sync.OnceFunc(func() { close(answered) }))
	})
	select {
	case <-answered:
		return nil
	case <-lost:
		return cmp.Or(context.Cause(m.life), errors.Join(sandbox.ErrUnavailable.Errorf("the sandbox's guest can't be reached: %s", quote("", fmt.Sprint(m.transportFailure))), m.transportFailure))
	case <-ctx.Done():
		return ctx.Err()
	}
}

// abandon undoes a start that failed. What it can't, the sweep does later.
func (m *machine) abandon() {
	defer m.driver.machines.Delete(m.name)
	err := m.Remove()
	if err == nil && m.unusedClaim {
		err = m.driver.DeleteVolume(m.VolumeID)
	}
	if err != nil {
		m.driver.Log.Error("what a failed start made is left for the sweep", "pod", m.name, "error", err)
	}
}
