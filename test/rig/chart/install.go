//go:build linux

// Package chart installs the Helm chart on a cluster of package kube, with two
// control replicas, PostgreSQL and S3, and runs tests against it.
//
// One test calls [Install], and then [Site.Test] for each suite. That starts the
// suite's own binary inside the cluster's network, where it calls [Current].
// Production would rightly refuse both of the rig's clusters, so auth_mode is dev.
package chart

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/glovebox-sh/glovebox/internal/sandbox/sandboxtest"
	"github.com/glovebox-sh/glovebox/test/rig/kube"
	"github.com/glovebox-sh/glovebox/test/rig/postgres"
	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/registry"
	"github.com/glovebox-sh/glovebox/test/rig/relay"
	"github.com/glovebox-sh/glovebox/test/rig/s3"
	"github.com/glovebox-sh/glovebox/test/rig/testimage"
)

// The release's names.
const (
	Name      = "glovebox"
	Namespace = "glovebox"
	Sandboxes = "glovebox-sandboxes"
	// NodePod is the node that tests call.
	NodePod = "glovebox-node-0"
)

// values takes the registry, the image, the RuntimeClass and its isolation, the
// private registry, S3's address and the nodes' count. The destinations are those of the gates and the contract.
const values = `
images: {registry: %q}
settings:
  deployment_mode: development
  auth_mode: dev
  image: %q
  artifacts: {s3: {endpoint: "https://%[6]s", ca_file: /etc/glovebox/authorities/ca.crt, bucket: artifacts, timeout: 1m}}
  limits: {cpu_millicores: 1000, memory_bytes: 256MiB, workspace_bytes: 64MiB, inodes_max: 5000, start_budget_seconds: 60}
  egress:
    mode: allowlist
    destinations:
      - {host: "*.example.test", ports: [80]}
      - {host: public.test, ports: [443]}
      - {host: ` + sandboxtest.ListedHost + `, ports: [443]}
  environment: {pass: [REGION]}
  pool: {size: 2}
  kubernetes:
    runtime_class: %[3]s
    runtime_classes: {%[3]s: %[4]s, missing: %[4]s}
    registries: [{registry: %[5]q, pull_secret: login}]
    node_pools: {second: {node_selector: {kubernetes.io/hostname: n2}}, nowhere: {node_selector: {pool: nowhere}}}
    requests: {cpu_millicores: 10, memory_bytes: 16MiB}
    %[8]s
control:
  authorities: authorities
  resources: {requests: {cpu: 10m, memory: 64Mi}}
  env: [{name: REGION, value: %[9]s}, {name: OPENAI_API_KEY, value: %[10]s}]
node:
  replicas: %[7]d
  reaperInterval: 4s
  resources: {requests: {cpu: 10m, memory: 64Mi}}
`

// Site is a cluster with the chart installed.
type Site struct {
	*kube.Cluster
	release Release
	// file holds the release, for suites to read.
	file string
}

// Install starts a cluster and installs what `make images` built, until the test ends.
func Install(tb testing.TB, runtime kube.Runtime) *Site {
	tb.Helper()
	directory, root := tb.TempDir(), product.Root(tb)
	s := &Site{Cluster: kube.Start(tb, runtime), file: filepath.Join(directory, "release.json")}
	s.release = Release{
		Runtime: runtime, Environment: s.Command().Env, Chart: filepath.Join(root, "deploy", "chart"), Values: filepath.Join(directory, "values.yaml"),
		PrivateRegistry: s.PrivateRegistry, Passed: "canary-" + rand.Text(), Secrets: []string{"canary-" + rand.Text(), "canary-" + rand.Text()},
	}
	for _, node := range s.Nodes {
		s.release.Machines, s.release.Cgroups = append(s.release.Machines, node.PID()), append(s.release.Cgroups, node.Cgroups...)
	}
	s.pushImages(tb, root)
	s.Kubectl(tb, "create", "namespace", Namespace)
	s.Kubectl(tb, "create", "configmap", "--namespace", Namespace, "authorities", "--from-file=ca.crt="+s.CAFile)
	store := s.startStores(tb)

	isolation, nodes, more := "gvisor", 1, ""
	if runtime == kube.Runc {
		isolation, nodes, more = "container", 2, "shared_claim: shared"
	}
	must(tb, os.WriteFile(s.release.Values, fmt.Appendf(nil, values,
		s.Registry, s.release.Image, runtime, isolation, s.PrivateRegistry, store, nodes, more, s.release.Passed, s.release.Secrets[0]), 0o600))
	tb.Cleanup(func() { s.showLogs(tb) })
	if output, err := s.Command("helm", "install", Name, s.release.Chart, "--namespace", Namespace, "--values", s.release.Values).CombinedOutput(); err != nil {
		tb.Fatalf("helm install: %v\n%s", err, output)
	}
	s.Kubectl(tb, "create", "secret", "docker-registry", "--namespace", Sandboxes, "login",
		"--docker-server", s.PrivateRegistry, "--docker-username", s.Login.Username, "--docker-password", s.Login.Password)
	if runtime == kube.Runc {
		s.Apply(tb, `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: shared, namespace: `+Sandboxes+`},
  spec: {storageClassName: shared, accessModes: [ReadWriteMany], resources: {requests: {storage: 1Mi}}}}`)
	}
	s.release.ControlAddress = s.Kubectl(tb, "get", "service", "--namespace", Namespace, Name, "--output=jsonpath={.spec.clusterIP}")
	s.awaitReady(tb, 2+nodes)
	text, err := json.Marshal(s.release)
	must(tb, cmp.Or(err, os.WriteFile(s.file, text, 0o600)))
	return s
}

// DropPool restarts the release without a pool, for tests that take each process on the cluster for their own.
func (s *Site) DropPool(tb testing.TB) {
	tb.Helper()
	upgrade := s.Command("helm", "upgrade", Name, s.release.Chart, "--namespace", Namespace, "--reuse-values", "--set=settings.pool.size=0", "--wait")
	if output, err := upgrade.CombinedOutput(); err != nil {
		tb.Fatalf("helm upgrade: %v\n%s", err, output)
	}
	spares := func() string {
		return s.Kubectl(tb, "get", "pods", "--namespace", Sandboxes, "--selector=glovebox.sh/spare", "--output=name")
	}
	if !product.Eventually(func() bool { return !strings.Contains(spares(), "pod/") }) {
		tb.Fatalf("these spares have outlived their nodes: %s", spares())
	}
}

// awaitReady gives up at the first crash, where helm would wait out its timeout.
func (s *Site) awaitReady(tb testing.TB, pods int) {
	tb.Helper()
	for deadline := time.Now().Add(3 * time.Minute); ; time.Sleep(500 * time.Millisecond) {
		table := s.Kubectl(tb, "get", "pods", "--namespace", Namespace)
		if strings.Count(table, " 1/1 ") == pods {
			return
		} else if strings.Contains(table, "BackOff") || time.Now().After(deadline) {
			tb.Fatalf("the chart's pods did not become ready:\n%s", table)
		}
	}
}

func (s *Site) pushImages(tb testing.TB, root string) {
	tb.Helper()
	for _, name := range []string{"glovebox", "glovebox-node"} {
		image, err := tarball.ImageFromPath(filepath.Join(root, "bin", "images", name+".tar"), nil)
		if err != nil {
			tb.Fatalf("%v; run `make images`", err)
		}
		s.Push(tb, name+":dev", image)
	}
	environment := []string{"PATH=/usr/local/bin:/usr/bin:/bin", "AWS_ACCESS_KEY_ID=AKIAINTHEIMAGE"}
	s.release.Image = s.Push(tb, "test:1", registry.Image(tb, environment, registry.TarballLayer(tb, testimage.Tarball(tb))))
}

// startStores makes control's Secret, and returns S3's address.
func (s *Site) startStores(tb testing.TB) string {
	tb.Helper()
	database, store := postgres.Start(tb), s3.Start(tb)
	toDatabase := relay.From(tb, s.Listen(tb, "tcp", kube.ControlAddress+":0"), "unix", database.Socket())
	s.Kubectl(tb, "create", "secret", "generic", "--namespace", Namespace, Name,
		fmt.Sprintf("--from-literal=database-url=postgres://glovebox:%s@%s/postgres?sslmode=disable", s.release.Secrets[1], toDatabase.Address),
		"--from-literal=s3-access-key-id="+store.AccessKeyID, "--from-literal=s3-secret-access-key="+store.SecretAccessKey)
	return relay.From(tb, s.ListenTLS(tb, kube.ControlAddress+":0"), "tcp", store.Address).Address
}

func (s *Site) showLogs(tb testing.TB) {
	if tb.Failed() {
		logs, _ := s.Command("kubectl", "logs", "--namespace", Namespace, "--selector=app.kubernetes.io/name=glovebox", "--all-containers", "--prefix", "--tail=40").CombinedOutput()
		tb.Logf("the end of the services' logs:\n%s", logs)
	}
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
