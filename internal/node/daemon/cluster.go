package daemon

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/node"
	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/node/driver/kubernetes"
	"github.com/glovebox-sh/glovebox/internal/node/driver/kubernetes/probe"
	"github.com/glovebox-sh/glovebox/internal/node/image"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// clusterHost never runs out: the cluster's scheduler admits what its machines have room for.
var clusterHost = node.Host{FreeDisk: func() (int64, error) { return math.MaxInt64, nil }}

func (d *daemon) runOnCluster(ctx context.Context) error {
	cluster, err := rest.InClusterConfig()
	if err != nil {
		return fmt.Errorf("the mechanism %q needs a node that runs in a pod, with a service account; install the Helm chart, as docs/kubernetes.md says", sandbox.Kubernetes)
	}
	pods, err := kubernetes.New(ctx, kubernetes.Config{
		Cluster: cluster, Settings: d.settings.Kubernetes, NodeID: d.settings.NodeID, Production: d.settings.Production, Log: d.log,
	})
	if err != nil {
		return err
	}
	defer pods.Close()
	for _, class := range slices.Sorted(maps.Keys(d.settings.Kubernetes.RuntimeClasses)) {
		if err := d.vet(ctx, pods, class); err != nil {
			return err
		}
	}
	return d.serveDrivers(ctx, image.NewIndex(), clusterHost, pods)
}

// vet refuses, in production, a RuntimeClass that fails its probe.
func (d *daemon) vet(ctx context.Context, pods *kubernetes.Driver, class string) error {
	if d.settings.Production == "" {
		d.log.Warn("in development, nothing checks that a RuntimeClass isolates a sandbox or holds it to its limits", "runtime_class", class)
		return nil
	}
	prober := node.New(node.Config{
		Drivers: []driver.Driver{pods.OwnImage()}, Host: clusterHost, Ceilings: sandbox.HardCeilings(), Capacity: d.settings.Capacity, Log: d.log,
	})
	failures, err := probe.Run(ctx, prober, kubernetes.NodeProgram, sandbox.Pod{RuntimeClass: class, NodePool: config.DefaultPool})
	if err := errors.Join(err, prober.Shutdown(context.WithoutCancel(ctx))); err != nil {
		return fmt.Errorf("%s, and the RuntimeClass %q can't be probed: %w", d.settings.Production, class, err)
	} else if len(failures) > 0 {
		return fmt.Errorf("%s, and the RuntimeClass %q fails to hold a sandbox to: %s; mend its runtime, or remove it from kubernetes.runtime_classes",
			d.settings.Production, class, strings.Join(failures, ", "))
	}
	d.log.Info("a RuntimeClass passed its probe", "runtime_class", class)
	return nil
}
