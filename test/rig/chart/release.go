//go:build linux

package chart

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/wire/nodewire"
	"github.com/glovebox-sh/glovebox/test/rig/kube"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

var releaseFile = flag.String("release", "", "describes the installed chart; `make test-kubernetes` sets it")

// Release is the installed chart, as a suite sees it.
type Release struct {
	Runtime kube.Runtime
	// Environment is that of kubectl and helm.
	Environment []string
	// Chart and Values are what it was installed from.
	Chart, Values string
	// ControlAddress is that of its Service.
	ControlAddress string
	// Image is that of the built-in classes. It is in PrivateRegistry too.
	Image, PrivateRegistry string
	// Passed is a variable of control's that sandboxes get, and Secrets are some that they mustn't.
	Passed  string
	Secrets []string
	// Machines holds the first process of each of the cluster's machines, and Cgroups all their cgroups.
	Machines []int
	Cgroups  []string
}

// Current returns the release that the suite was started for.
func Current(tb testing.TB) *Release {
	tb.Helper()
	var r Release
	text, err := os.ReadFile(*releaseFile)
	if err != nil || json.Unmarshal(text, &r) != nil {
		tb.Fatalf("this test needs the chart installed (%v); run `make test-kubernetes`", err)
	}
	return &r
}

// Command returns one that can run kubectl and helm, as the administrator.
func (r *Release) Command(argv ...string) *exec.Cmd {
	return exec.Command("env", slices.Concat([]string{"--ignore-environment"}, r.Environment, argv)...)
}

// Kubectl returns what kubectl prints, and fails the test if it fails.
func (r *Release) Kubectl(tb testing.TB, namespace string, args ...string) string {
	tb.Helper()
	outcome := product.Finish(tb, r.Command(append([]string{"kubectl", "--namespace", namespace}, args...)...))
	if outcome.ExitCode != 0 {
		tb.Fatalf("kubectl %q: %+v", args, outcome)
	}
	return outcome.Stdout
}

// Create makes objects, until the test ends.
func (r *Release) Create(tb testing.TB, namespace, yaml string) {
	tb.Helper()
	file := filepath.Join(tb.TempDir(), "objects.yaml")
	must(tb, os.WriteFile(file, []byte(yaml), 0o600))
	r.Kubectl(tb, namespace, "create", "--validate=false", "--filename", file)
	tb.Cleanup(func() { r.Kubectl(tb, namespace, "delete", "--ignore-not-found", "--filename", file) })
}

// Pods returns the name of each sandbox's pod, by the sandbox's id.
func (r *Release) Pods(tb testing.TB) map[string]string {
	tb.Helper()
	pods := map[string]string{}
	for line := range strings.Lines(r.Kubectl(tb, Sandboxes, "get", "pods", "--selector=glovebox.sh/role,!glovebox.sh/spare",
		`--output=jsonpath={range .items[*]}{.metadata.name} {.metadata.annotations.glovebox\.sh/sandbox}{"\n"}{end}`)) {
		name, id, _ := strings.Cut(strings.TrimSpace(line), " ")
		pods[id] = name
	}
	return pods
}

// Spares returns the names of the pods that wait in a pool.
func (r *Release) Spares(tb testing.TB) []string {
	tb.Helper()
	return strings.Fields(r.Kubectl(tb, Sandboxes, "get", "pods", "--selector=glovebox.sh/spare", "--output=jsonpath={.items[*].metadata.name}"))
}

// Processes returns those on the cluster's machines whose arguments hold a text.
func (r *Release) Processes(text string) (pids []int) {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		// Either may have ended.
		arguments, _ := os.ReadFile(file)
		cgroups, _ := os.ReadFile(filepath.Join(filepath.Dir(file), "cgroup"))
		ours := func(group string) bool { return bytes.Contains(cgroups, []byte(filepath.Base(group))) }
		if pid, _ := strconv.Atoi(strings.Split(file, "/")[2]); bytes.Contains(arguments, []byte(text)) && slices.ContainsFunc(r.Cgroups, ours) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// serve starts a kubectl that listens, until the test ends, and returns the address that it announces.
func (r *Release) serve(tb testing.TB, announcement string, args ...string) (address string) {
	tb.Helper()
	cmd := r.Command(slices.Concat([]string{"kubectl", "--namespace", Namespace}, args, []string{"--address=127.0.0.1"})...)
	stdout, err := cmd.StdoutPipe()
	must(tb, cmp.Or(err, cmd.Start()))
	tb.Cleanup(func() {
		_ = cmd.Process.Kill() // A port-forward ends by itself with its pod.
		_ = cmd.Wait()
	})
	if _, err := fmt.Fscanf(stdout, announcement+" %s", &address); err != nil {
		tb.Fatalf("kubectl %q: %v", args, err)
	}
	go io.Copy(io.Discard, stdout) //nolint:errcheck // It tells of each connection.
	return address
}

// Proxy returns an address at which the API server takes plain HTTP from the administrator.
func (r *Release) Proxy(tb testing.TB) string {
	tb.Helper()
	return r.serve(tb, "Starting to serve on", "proxy", "--port=0")
}

// Replica is one of control's.
type Replica struct {
	*product.Caller
	Pod string
}

// Replicas returns both, each through a port-forward.
func (r *Release) Replicas(tb testing.TB) (replicas []Replica) {
	tb.Helper()
	transport := &http.Transport{MaxIdleConnsPerHost: 16}
	tb.Cleanup(transport.CloseIdleConnections)
	for pod := range strings.FieldsSeq(r.Kubectl(tb, Namespace, "get", "pods", "--selector=app.kubernetes.io/component=control",
		"--output=go-template={{range .items}}{{if not .metadata.deletionTimestamp}}{{.metadata.name}} {{end}}{{end}}")) {
		replicas = append(replicas, Replica{&product.Caller{URL: "http://" + r.serve(tb, "Forwarding from", "port-forward", pod, ":7070"), HTTP: &http.Client{Transport: transport}}, pod})
	}
	if len(replicas) != 2 {
		tb.Fatalf("control has %d replicas", len(replicas))
	}
	return replicas
}

// Node returns [NodePod] to a suite of [Site.TestAtNode]. Its log begins now.
func (r *Release) Node(tb testing.TB, granted egress.Policy) *product.Node {
	tb.Helper()
	var secret struct{ Data map[string][]byte }
	must(tb, json.Unmarshal([]byte(r.Kubectl(tb, Namespace, "get", "secret", Name+"-internal", "--output=json")), &secret))
	file := filepath.Join(tb.TempDir(), "credential")
	must(tb, os.WriteFile(file, secret.Data["credential"], 0o600))
	credential, err := nodewire.ReadCredential(file)
	must(tb, err)
	trust := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: NodePod + "." + Name + "-node." + Namespace + ".svc"}
	trust.RootCAs.AppendCertsFromPEM(secret.Data["ca.crt"])
	node, hangUp := nodewire.DialTLS("https://127.0.0.1:7071", trust, credential)
	tb.Cleanup(hangUp)

	repository, digest, _ := strings.Cut(r.Image, "@")
	client := &product.Client{Node: node, Digest: sandbox.Digest(digest), Pod: sandbox.Pod{Repository: repository, RuntimeClass: string(r.Runtime), NodePool: config.DefaultPool}}
	// Control gives a node an image when a sandbox first needs it there, and picks nodes at random.
	for _, err := node.Image(tb.Context(), client.Digest); errors.Is(err, sandbox.ErrNotFound); _, err = node.Image(tb.Context(), client.Digest) {
		control := r.Replicas(tb)[0]
		control.Expect(tb, http.StatusNoContent, "DELETE "+control.Create(tb, "{}"), nil)
	}
	log := func() string {
		// See [Site.TestAtNode] for why the reaper fails.
		return regexp.MustCompile(`(?m)^.*the reaper got no verdict.*\n`).ReplaceAllString(r.Kubectl(tb, Namespace, "logs", NodePod), "")
	}
	earlier := len(log())
	return product.InstalledNode(client, granted, func() string { return log()[earlier:] })
}
