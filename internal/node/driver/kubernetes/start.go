package kubernetes

import (
	"context"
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
	if err := m.createPod(ctx); err != nil {
		return err
	}
	found, err := m.awaitContainers(ctx)
	if err != nil {
		return err
	}
	// One that holds files was capped once, and a class with a lower limit mustn't lock them away.
	if d.Production != "" && !found.Capped && !found.Reused {
		return sandbox.ErrRejected.Errorf("%s, and the workspace's volume is far larger than workspace_bytes, so nothing caps it; set kubernetes.storage_class to one whose volumes have the size that is claimed", d.Production)
	}
	if m.unusedClaim {
		if err := d.api.patch(ctx, claims, volumeName(d.NodeID, m.VolumeID), markUsed).Error(); err != nil {
			return refusal("the workspace's claim", err)
		}
	}
	return nil
}

// awaitContainers asks them itself, since they answer up to a second before the
// kubelet would report them.
func (m *machine) awaitContainers(ctx context.Context) (found files.Description, err error) {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	defer context.AfterFunc(m.life, func() { giveUp(context.Cause(m.life)) })()
	select {
	case <-m.addressed:
	case <-ctx.Done():
		return found, context.Cause(ctx)
	}
	address := net.JoinHostPort(m.latest.Load().Status.PodIP, strconv.Itoa(files.Port))
	if err := keepTrying(ctx, func(patience time.Duration) error { return knock(address, patience) }); err != nil {
		return found, err
	}
	// The sidecar's container is there, so the exec can start while the sandbox's does.
	answered := make(chan struct{})
	m.attached.Go(func() {
		defer m.stream.Close()
		if m.transportFailure = m.keepAttached(sync.OnceFunc(func() { close(answered) })); m.transportFailure != nil {
			giveUp(sandbox.ErrUnavailable.Errorf("the sandbox's guest can't be reached: %s", quote("", m.transportFailure.Error())))
		}
	})
	m.files = files.NewClient(address, m.token)
	if err := keepTrying(ctx, func(time.Duration) (err error) {
		found, err = m.files.Describe(ctx)
		return err
	}); err != nil {
		return found, err
	}
	select {
	case <-answered:
		return found, nil
	case <-ctx.Done():
		return found, context.Cause(ctx)
	}
}

// knock gives up sooner than TCP would send again: a policy that is still being applied drops packets.
func knock(address string, patience time.Duration) error {
	conn, err := (&net.Dialer{Timeout: patience}).DialContext(context.Background(), "tcp", address)
	if err != nil {
		return err
	}
	return conn.Close()
}

// keepTrying calls attempt, ever less often and more patiently, until it succeeds or ctx ends.
func keepTrying(ctx context.Context, attempt func(patience time.Duration) error) error {
	const firstPause, longestPause = 10 * time.Millisecond, 250 * time.Millisecond
	for began := time.Now(); ; {
		pause := min(firstPause+time.Since(began)/50, longestPause)
		if attempt(4*pause) == nil {
			return nil
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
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
