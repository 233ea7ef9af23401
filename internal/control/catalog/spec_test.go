//go:build linux

package catalog

import (
	"crypto/sha256"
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
	c := start(t, stores.SQLite(t), "mechanism: kubernetes\nnodes: [{id: n, url: 'https://n.example.com', credential_file: c, pool: gpu}]")
	class, _, err := c.Classes().Publish(t.Context(), ada, ClassSpec{Name: "a", RuntimeClass: "kata", GPUs: 2, NodePool: "gpu"})
	check(t, err)
	assertEqual(t, fmt.Sprint(class.RuntimeClass, " ", class.GPUs, " ", class.NodePool), "kata 2 gpu")
	for _, spec := range []ClassSpec{{Name: "a"}, {Name: "a", NodePool: "gpu", GPUs: -1}, {Name: "a", NodePool: "gpu", RuntimeClass: "a b"}} {
		assertFault(t, publishError(c.Classes().Publish(t.Context(), ada, spec)), fault.Invalid)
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
