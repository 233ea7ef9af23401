package kubernetes

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/node/driver/kubernetes/files"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/wire/resume"
)

// machine implements [driver.Machine].
type machine struct {
	blueprint
	driver  *Driver
	signing ed25519.PrivateKey
	token   string
	created time.Time

	// life ends when the pod can no longer run commands, with why as its cause.
	life context.Context
	end  context.CancelCauseFunc
	// latest is nil until the cluster has told of the pod.
	latest atomic.Pointer[corev1.Pod]
	// noteCrowded is called while the scheduler lacks the room for the pod.
	noteCrowded func()
	// assigned is the id of a spare's sandbox, for the log.
	assigned atomic.Pointer[string]
	// addressed is closed once the pod has an address, and gone once it has been deleted.
	addressed, gone         chan struct{}
	noteAddressed, noteGone func()

	// asked says that the pod may exist, and deleting that its deletion has been accepted.
	asked, deleting bool
	// unusedClaim says that the pod's claim has never held a workspace.
	unusedClaim bool
	files       *files.Client
	stream      *resume.Stream
	attached    sync.WaitGroup
	// transportFailure is read only after attached has been waited for.
	transportFailure error
}

var errHalted = errors.New("the machine has halted")

func newMachine(d *Driver, order driver.Order, image string) *machine {
	m := &machine{driver: d, token: rand.Text(), created: time.Now(), stream: resume.New(), addressed: make(chan struct{}), gone: make(chan struct{})}
	m.blueprint = blueprint{
		Order: order, settings: d.Settings, node: d.NodeID, name: "sandbox-" + strings.ToLower(rand.Text()[:20]),
		image: image, tokenDigest: files.TokenDigest(m.token),
	}
	m.key, m.signing, _ = ed25519.GenerateKey(nil) // The system's source never fails.
	m.life, m.end = context.WithCancelCause(context.Background())
	m.noteAddressed, m.noteGone = sync.OnceFunc(func() { close(m.addressed) }), sync.OnceFunc(func() { close(m.gone) })
	m.noteCrowded = sync.OnceFunc(func() { d.running.Go(func() { d.evictSpares(m.life) }) })
	return m
}

// observe takes in what the cluster says of the pod.
func (m *machine) observe(pod *corev1.Pod, deleted bool) {
	m.latest.Store(pod)
	if pod.Status.PodIP != "" {
		m.noteAddressed()
	}
	if err := failureOf(pod, deleted); err != nil {
		m.end(err)
	}
	if reason := whyUnscheduled(pod); reason != "" && m.Spare() {
		m.end(driver.ErrNoRoom)
	} else if strings.Contains(reason, "Insufficient") || strings.Contains(reason, "Too many pods") {
		m.noteCrowded()
	}
	if deleted {
		m.noteGone()
	}
}

// Boot implements [driver.Machine]. The guest has been running since the pod was made.
func (m *machine) Boot(context.Context) (io.ReadWriteCloser, error) {
	return m.stream, context.Cause(m.life)
}

// Hurry implements [driver.Machine]. A pod's priority never changes.
func (*machine) Hurry() error { return nil }

// Throttle implements [driver.Machine]. A pod's quota is the kubelet's to apply.
func (*machine) Throttle(bool) error { return nil }

// Breaches implements [driver.Machine].
func (m *machine) Breaches() (breaches driver.Breaches, _ error) {
	for _, status := range m.latest.Load().Status.ContainerStatuses {
		if ended := status.State.Terminated; ended != nil && ended.Reason == "OOMKilled" {
			breaches.OOMKills++
		}
	}
	return breaches, nil
}

// Reboots implements [driver.Machine].
func (*machine) Reboots() bool { return false }

// Volume implements [driver.Machine].
func (m *machine) Volume() driver.Volume { return m.files }

// Halt implements [driver.Machine]. It only asks for the pod's deletion, and a
// cluster that doesn't answer is no sign of an escape: Remove sees it through.
func (m *machine) Halt() (log string, _ error) {
	if cause := context.Cause(m.life); cause != nil && !m.deleting {
		log = cause.Error()
	}
	m.end(errHalted)
	if m.attached.Wait(); m.transportFailure != nil {
		log, m.transportFailure = strings.TrimSpace(log+" "+m.transportFailure.Error()), nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), haltTimeout)
	defer cancel()
	_ = m.requestDeletion(ctx)
	return log, nil
}

// haltTimeout is short, since a command's result waits for it.
const haltTimeout = 2 * time.Second

func (m *machine) requestDeletion(ctx context.Context) (err error) {
	if m.asked && !m.deleting {
		err = m.driver.api.delete(ctx, pods, m.name)
		m.deleting = err == nil
	}
	return err
}

// Remove implements [driver.Machine]. The pod goes only once its kubelet has seen
// every process end, so a persistent volume is then free.
func (m *machine) Remove() error {
	m.end(errHalted)
	m.attached.Wait()
	if m.files != nil {
		m.files.Close()
	}
	ctx, cancel := context.WithTimeout(context.Background(), apiTimeout)
	defer cancel()
	if err := m.requestDeletion(ctx); err != nil {
		return refusal("the deletion of the sandbox's pod", err)
	}
	// The watch tells nothing of a pod that was never made, or that came and went while it was down.
	const recheck = 2 * time.Second
	for m.asked && !apierrors.IsNotFound(m.driver.api.get(ctx, pods, m.name, new(corev1.Pod))) {
		select {
		case <-m.gone:
			m.asked = false
		case <-time.After(recheck):
			if pod := m.latest.Load(); pod != nil {
				_ = m.driver.api.dropIfStopped(ctx, pod) // The next round finds out.
			}
		case <-ctx.Done():
			return sandbox.ErrUnavailable.Errorf("the cluster has not yet stopped the sandbox's pod; check that pod's machine")
		}
	}
	m.driver.machines.Delete(m.name)
	return nil
}
