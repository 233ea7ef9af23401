// Package kubernetes is the driver that makes each sandbox a pod.
//
// The pod has the guest as PID 1 of the class's image, and the files sidecar,
// which serves the workspace. The stream rides pods/exec. A pod runs once: when
// it has halted, its sandbox is over. Start at [New], and see pod.go for the spec.
package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/wire/nodewire"
)

// apiTimeout is for a request that no start budget covers.
const apiTimeout = 30 * time.Second

// Config is what a driver is made of.
type Config struct {
	Cluster    *rest.Config
	Settings   nodewire.Kubernetes
	NodeID     string
	Production sandbox.Production
	Log        *slog.Logger
}

// Driver implements [driver.Driver].
type Driver struct {
	Config
	api *api
	// pods are all that have this node's label, as the cluster last told of them.
	pods cache.Store

	stop    context.CancelFunc
	running sync.WaitGroup

	// machines holds each [*machine] by its pod's name, from before that is made until it is gone.
	machines sync.Map
	// claiming is held for reading while a machine takes a claim, and for writing while one is swept.
	claiming sync.RWMutex
}

// New returns a driver, which first has the pods of the node's last life deleted. Call [Driver.Close].
func New(ctx context.Context, config Config) (*Driver, error) {
	cluster, err := newAPI(config.Cluster, config.Settings.Namespace)
	if err != nil {
		return nil, err
	}
	d := &Driver{Config: config, api: cluster}
	// An informer would keep trying, and never say what is wrong.
	if err := d.sweep(ctx); err != nil {
		return nil, fmt.Errorf("can't manage sandboxes in the namespace %q: %w; check kubernetes.namespace, and the node's Role", cluster.namespace, err)
	}
	notify := func(object any, deleted bool) {
		if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = tombstone.Obj
		}
		if m, ok := d.machines.Load(object.(*corev1.Pod).Name); ok {
			m.(*machine).observe(object.(*corev1.Pod), deleted)
		}
	}
	var informer cache.Controller
	d.pods, informer = cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cluster.podsLabelled(d.selector()), ObjectType: &corev1.Pod{},
		Transform: func(object any) (any, error) {
			if pod, ok := object.(*corev1.Pod); ok {
				pod.ManagedFields, pod.Spec = nil, corev1.PodSpec{}
			}
			return object, nil
		},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(pod any) { notify(pod, false) },
			UpdateFunc: func(_, pod any) { notify(pod, false) },
			DeleteFunc: func(pod any) { notify(pod, true) },
		},
	})
	var life context.Context
	life, d.stop = context.WithCancel(logr.NewContextWithSlogLogger(context.WithoutCancel(ctx), config.Log))
	d.running.Go(func() { informer.RunWithContext(life) })
	d.running.Go(func() { d.keepSweeping(life) })
	if !cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
		return nil, errors.Join(ctx.Err(), d.Close())
	}
	return d, nil
}

func (d *Driver) selector() string { return NodeLabel + "=" + d.NodeID }

// Close ends the driver, after its machines have been removed.
func (d *Driver) Close() error {
	d.stop()
	d.running.Wait()
	return nil
}

// Describe implements [driver.Driver].
func (d *Driver) Describe() sandbox.Description {
	description := sandbox.Description{Mechanism: sandbox.Kubernetes, Facts: []sandbox.Fact{{Subject: "namespace", Detail: d.api.namespace}}}
	for _, name := range slices.Sorted(maps.Keys(d.Settings.RuntimeClasses)) {
		description.Facts = append(description.Facts, sandbox.Fact{Subject: "RuntimeClass " + name, Detail: string(d.Settings.RuntimeClasses[name])})
	}
	return description
}

// Footprint implements [driver.Driver]. The cluster's scheduler finds the room.
func (*Driver) Footprint(sandbox.Limits) driver.Footprint { return driver.Footprint{} }

// Create implements [driver.Driver].
func (d *Driver) Create(ctx context.Context, order driver.Order) (driver.Machine, error) {
	if err := d.Settings.Check(order.Pod); err != nil {
		return nil, err
	}
	return d.create(ctx, order, order.Pod.Repository+"@"+string(order.Image))
}

// OwnImage returns a driver whose machines all have the image of Glovebox's own programs.
func (d *Driver) OwnImage() driver.Driver { return ownImage{d} }

type ownImage struct{ *Driver }

func (d ownImage) Create(ctx context.Context, order driver.Order) (driver.Machine, error) {
	return d.create(ctx, order, d.Settings.Image)
}
