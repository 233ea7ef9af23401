//go:build linux

// Package kube runs a real Kubernetes cluster for a test, in three boxes that
// have no link to the machine's network. Start at [Start].
//
//	control  10.77.0.1    API server, DNS, registries; the nodes' default route
//	n1       10.77.0.11   pods in 10.78.1.0/24
//	n2       10.77.0.12   pods in 10.78.2.0/24
//
// Services are in 10.79.0.0/24. Source addresses are not translated. A decoy is an
// address added to the control box's loopback. Names outside cluster.local are
// asked of 127.0.0.1:53 in the control box, which is the test's to serve.
//
// NetworkPolicies reach a pod a moment after the API server has its address, so
// a new pod is briefly unfiltered. As on any containerd, `kubectl port-forward`
// misses a gVisor pod's network stack; [Cluster.DialContext] reaches it.
//
// The default StorageClass, "static", has twelve ext4 volumes of 96 MiB. The class
// "shared" has one ReadWriteMany directory, which belongs to user 65532. Either
// node can use any of them, and each is emptied and offered again when its claim goes.
package kube

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/glovebox-sh/glovebox/test/rig/box"
	"github.com/glovebox-sh/glovebox/test/rig/certs"
)

// Runtime is the name of a cluster's RuntimeClass. Pods that name none get runc.
type Runtime string

const (
	// GVisor runs pods with the checkout's glovebox-runsc. Its shim lowers its own
	// OOM score, and forgives a refusal only in a user namespace, so the nodes are in one.
	// There, no limit on CPU or memory holds for a gVisor pod.
	GVisor Runtime = "gvisor"
	// Runc has nodes with the machine's privileges.
	Runc Runtime = "runc"
)

// Cluster is a running cluster.
type Cluster struct {
	Runtime Runtime
	// Kubeconfig is the administrator's file, for use in the control box.
	Kubeconfig string
	// CAFile holds the authority of the API server and the registries.
	CAFile string
	// Control reaches the API server, pods and Services, by name too.
	Control *box.Box
	Nodes   []*box.Box
	// Registry and PrivateRegistry, as HOST:PORT, have the same content. The second demands Login.
	Registry, PrivateRegistry string
	Login                     authn.Basic

	directory string
	programs  programs
	authority *certs.Authority
	admin     certs.Pair
	// daemons has a channel for each, which is closed if it ends.
	daemons map[string]<-chan struct{}
}

// Start starts a cluster that lasts until the test ends, and waits until it is ready.
func Start(tb testing.TB, runtime Runtime) *Cluster {
	tb.Helper()
	if runtime != GVisor && runtime != Runc {
		tb.Fatalf("kube: there is no runtime %q", runtime)
	}
	c := &Cluster{Runtime: runtime, programs: fetchPrograms(tb), directory: box.TempDir(tb), daemons: map[string]<-chan struct{}{}}
	c.Control = box.Start(tb, "control")
	runScript(tb, c.Control.Command, "control.sh")
	c.makeCredentials(tb)
	c.startAPIServer(tb)

	// The API server is the slowest to start, so all that can do without it goes here.
	c.startRegistries(tb)
	c.installNodePrograms(tb)
	c.addNode(tb)
	c.addNode(tb)
	c.makeVolumes(tb)
	c.awaitAPIServer(tb)

	c.startControllers(tb)
	for _, node := range c.Nodes {
		c.startKubelet(tb, node)
	}
	c.Apply(tb, render(tb, "objects.yaml", map[string]any{"Runtime": runtime, "Volumes": volumeNames()}))
	c.recycleVolumes(tb)
	c.startNetworking(tb)
	tb.Cleanup(func() { c.describeFailure(tb) })
	c.awaitNodes(tb)
	c.awaitNetworking(tb)
	return c
}

// path returns the path of one of the cluster's files, which is the same in every box.
func (c *Cluster) path(names ...string) string {
	return filepath.Join(c.directory, filepath.Join(names...))
}

// systemCommand is a command in a box that finds all of the cluster's programs.
func (c *Cluster) systemCommand(in *box.Box, argv ...string) *exec.Cmd {
	cmd := in.Command(argv...)
	cmd.Env = append(c.programs.environment(c.path("bin")), "HOME="+c.path("home"), "KUBECONFIG="+c.Kubeconfig, "SSL_CERT_FILE="+c.CAFile)
	return cmd
}

func (c *Cluster) daemon(tb testing.TB, in *box.Box, argv ...string) {
	tb.Helper()
	c.background(tb, in, argv[0], c.systemCommand(in, argv...))
}

func (c *Cluster) background(tb testing.TB, in *box.Box, name string, cmd *exec.Cmd) {
	tb.Helper()
	c.daemons[name+" in "+in.Name()] = in.Background(tb, name, cmd)
}

// await waits until check passes. It gives up at once if a daemon ends.
func (c *Cluster) await(tb testing.TB, what string, check func() error) {
	tb.Helper()
	for deadline := time.Now().Add(90 * time.Second); ; time.Sleep(100 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		for name, ended := range c.daemons {
			select {
			case <-ended:
				tb.Fatalf("kube: %s has ended", name)
			default:
			}
		}
		if time.Now().After(deadline) {
			tb.Fatalf("kube: gave up waiting for %s: %v", what, err)
		}
	}
}

// output returns what a command prints. An error has its complaints.
func output(cmd *exec.Cmd) (string, error) {
	var complaints strings.Builder
	cmd.Stderr = &complaints
	printed, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%w\n%s%s", err, printed, &complaints)
	}
	return string(printed), nil
}

func (c *Cluster) write(tb testing.TB, name, content string) (path string) {
	tb.Helper()
	path = c.path(name)
	must(tb, os.MkdirAll(filepath.Dir(path), 0o755))
	must(tb, os.WriteFile(path, []byte(content), 0o644))
	return path
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatalf("kube: %v", err)
	}
}
