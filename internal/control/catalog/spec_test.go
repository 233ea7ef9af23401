//go:build linux

package catalog

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/stores"
)

func TestEveryLimitCanBeGiven(t *testing.T) {
	var spec LimitsSpec
	var want sandbox.Limits
	for field, value := range reflect.ValueOf(&want).Elem().Fields() {
		value.SetInt(int64(field.Index[0] + 1))
		given := reflect.ValueOf(&spec).Elem().FieldByName(field.Name)
		given.Set(reflect.New(given.Type().Elem()))
		given.Elem().SetInt(value.Int())
	}
	assertEqual(t, spec.over(sandbox.Limits{}), want)
}

func TestAClassOnKubernetes(t *testing.T) {
	c := start(t, stores.SQLite(t), `
mechanism: kubernetes
image: base
nodes: [{id: n, url: 'https://n.example.com', credential_file: c, pool: gpu, pools: [unmapped]}]
kubernetes: {runtime_classes: {kata-vm-isolation: microvm, gvisor: gvisor}, registries: [{registry: docker.io}], node_pools: {gpu: {}}, shared_claim: all}`)
	class, _, err := c.Classes().Publish(t.Context(), ada, ClassSpec{Name: "a", GPUs: 2, NodePool: "gpu", Workspace: Shared, Requests: RequestsSpec{CPUMillicores: new(int64(50))}})
	check(t, err)
	assertEqual(t, class.Pod(), sandbox.Pod{
		Repository: "docker.io/library/base", RuntimeClass: "kata-vm-isolation", NodePool: "gpu", GPUs: 2, Requests: sandbox.Requests{CPUMillicores: 50}, SharedVolume: true,
	})
	for refusal, spec := range map[string]ClassSpec{
		`node_pool is "default"`:       {},
		"kubernetes.node_pools":        {NodePool: "unmapped"},
		"gpus is -1":                   {NodePool: "gpu", GPUs: -1},
		`runtime_class is "runc"`:      {NodePool: "gpu", RuntimeClass: "runc"},
		"gVisor can't enforce":         {NodePool: "gpu", RuntimeClass: "gvisor", Workspace: Shared},
		"image names no registry":      {NodePool: "gpu", Image: "host"},
		"kubernetes.registries":        {NodePool: "gpu", Image: "10.0.0.1/base"},
		"requests.cpu_millicores is 3": {NodePool: "gpu", Requests: RequestsSpec{CPUMillicores: new(int64(3000))}},
	} {
		spec.Name = "a"
		if err := publishError(c.Classes().Publish(t.Context(), ada, spec)); !errors.Is(err, fault.Invalid) || !strings.Contains(err.Error(), refusal) {
			t.Errorf("got %v, want %s", err, refusal)
		}
	}
}

func TestADigestDependsOnlyOnTheRules(t *testing.T) {
	c := start(t, stores.SQLite(t), operatorSettings+"process: {inner_filter: {exceptions: {bpf: deny, ptrace: deny}}}")
	apply(t, c, `
{kind: Policy, name: a, process: {inner_filter: {exceptions: {ptrace: allow}}}, network: {destinations: ["b.example.org:443", "api.example.com:443"]}}
---
kind: Policy
name: b
process: {inner_filter: {groups: [sockets, ipc, files, core, core], exceptions: {ptrace: allow, bpf: deny}}}
network: {access: deny, destinations: ["API.example.com.:443", "b.example.org:443", "api.example.com:443"]}
environment: {allow_caller: true}`)
	const canonical = `{"process":{"background":false,"inner_filter":{"groups":["core","files","ipc","sockets"],"exceptions":{"bpf":"deny","ptrace":"allow"}}},` +
		`"filesystem":{"upload_bytes":536870912,"download_bytes":536870912,"max_file_bytes":536870912,"on_quota":"kill"},` +
		`"network":{"access":"deny","package_install":"deny","destinations":["api.example.com:443","b.example.org:443"]},` +
		`"environment":{"allow_caller":true},"output":{"maximum_bytes":4194304,"inline_bytes":1048576},"secret_references":[]}`
	for _, name := range []string{"a", "b"} {
		policy, err := c.Policies().Get(t.Context(), ada, name)
		check(t, err)
		assertEqual(t, policy.Digest, fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(canonical))))
	}
}

func TestASecretIsNotRepeated(t *testing.T) {
	_, _, err := start(t, stores.SQLite(t), "").Policies().Publish(t.Context(), ada, PolicySpec{Name: "a", SecretReferences: []string{"hunter2"}})
	if err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}
