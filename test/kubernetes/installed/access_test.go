//go:build linux && integration

package installed

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/chart"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

const strangerPod = `{apiVersion: v1, kind: Pod, metadata: {name: stranger}, spec: {terminationGracePeriodSeconds: 0,
  containers: [{name: stranger, image: %q, command: [sleep, "600"]}]}}`

// knock prints the status with which a port answers, if it does.
const knock = `
import socket, sys
try:
    with socket.create_connection((sys.argv[1], 8081), timeout=1) as s:
        s.sendall(b"POST /v1/list HTTP/1.0\r\n\r\n")
        print(s.recv(100).split()[1].decode())
except OSError:
    print("unreachable")
`

// findTokens prints which kinds of token it finds, in any file or any process's arguments or environment.
const findTokens = `
import os, re
found = set()
for top in "/run", "/var/run", "/dev", "/etc", "/tmp", "/workspace", "/volume", "/proc":
    for directory, below, names in os.walk(top):
        if directory.startswith("/proc/"):
            below[:], names = [], ["cmdline", "environ"]
        for path in filter(os.path.isfile, (os.path.join(directory, name) for name in names if directory != "/proc")):
            try:
                found.update(re.findall(rb"eyJhbGci|token[_]digest", open(path, "rb").read(1 << 16).split(b"import os, re")[0]))
            except OSError:
                pass
print(*sorted(kind.decode() for kind in found))
`

func TestOnlyTheNodeReachesASandbox(t *testing.T) {
	f := newFixture(t)
	f.Create(t, "default", fmt.Sprintf(strangerPod, f.Image))
	b := f.start("default")
	f.Kubectl(t, "default", "wait", "--for=condition=Ready", "--timeout=2m", "pod/stranger")
	asStranger := func(script string, args ...string) string {
		return strings.TrimSpace(f.Kubectl(t, "default", append([]string{"exec", "stranger", "--", "python3", "-c", script}, args...)...))
	}

	t.Run("port 8081", func(t *testing.T) {
		address := f.field(b.pod, ".status.podIP")
		policy := f.Kubectl(t, chart.Sandboxes, "get", "networkpolicy", chart.Name+"-sandboxes", "--output=jsonpath={.spec}")
		change := func(spec string) {
			f.Kubectl(t, chart.Sandboxes, "patch", "networkpolicy", chart.Name+"-sandboxes", "--field-manager=helm", "--type=json", "--patch", `[{"op": "replace", "path": "/spec", "value": `+spec+`}]`)
		}
		change(`{"podSelector": {"matchLabels": {"selects": "nothing"}}}`)
		open := product.Eventually(func() bool { return asStranger(knock, address) == "401" })
		change(policy)
		if !open {
			t.Fatal("without the policy, the stranger doesn't get the sidecar's refusal")
		}
		f.eventually("the policy keeps the stranger out", func() bool { return asStranger(knock, address) == "unreachable" })
		f.shell(b, "echo x > f").Has(t, "files_changed.0.path", "f")
	})

	t.Run("tokens", func(t *testing.T) {
		sidecar := f.field(b.pod, `.spec.containers[?(@.name=="files")].command[2]`)
		f.Kubectl(t, "default", "exec", "stranger", "--", "sh", "-c", `echo "$1" > /tmp/planted`, "sh", sidecar)
		if found := asStranger(findTokens); found != "eyJhbGci token_digest" {
			t.Fatalf("in a pod that has both, the probe finds %q", found)
		}
		f.other.Expect(t, http.StatusOK, "POST "+b.conversation+"/execute-command", map[string]string{"python": findTokens}).Has(t, "stdout", "\n", "exit_code", "0")
	})

	t.Run("exec", func(t *testing.T) {
		forged := base64.StdEncoding.EncodeToString(fmt.Appendf(nil, `{"major": 1, "sandbox_id": %q, "operation_id": 99, "expires_at": 9999999999999}`, b.id))
		accounts := strings.Fields(f.Kubectl(t, "", "get", "serviceaccounts", "--all-namespaces", "--output=jsonpath={range .items[*]}{.metadata.namespace}:{.metadata.name} {end}"))
		var admitted []string
		for _, account := range accounts {
			outcome := f.try("kubectl", "--as=system:serviceaccount:"+account, "--namespace", chart.Sandboxes, "exec", b.pod, "--container=files", "--", "glovebox-guest", "exec", "--request-base64", forged)
			if strings.Contains(outcome.Stderr, "not signed by the sandbox's node") {
				admitted = append(admitted, account)
			} else if !strings.Contains(outcome.Stderr, "Forbidden") {
				t.Errorf("%s got %+v", account, outcome)
			}
		}
		if want := []string{chart.Namespace + ":" + chart.Name + "-node"}; !slices.Equal(admitted, want) || !slices.Contains(accounts, chart.Namespace+":"+chart.Name+"-control") {
			t.Errorf("of %q, these may exec: %q", accounts, admitted)
		}
		for _, namespace := range []string{chart.Namespace, chart.Sandboxes} {
			if f.try("kubectl", "--as=system:serviceaccount:"+admitted[0], "--namespace", namespace, "auth", "can-i", "get", "secrets").Stdout != "no\n" {
				t.Errorf("the node may read the secrets of %s", namespace)
			}
		}
		f.shell(b, "echo still mine").Has(t, "stdout", "still mine\n")
	})
}

// withoutSysAdmin is a cluster that takes the capability from pods.
const withoutSysAdmin = `
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: no-sys-admin}
spec:
  reinvocationPolicy: Never
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}
  matchConditions: [{name: sandboxes, expression: "object.spec.containers.size() == 3"}]
  mutations:
    - patchType: JSONPatch
      jsonPatch: {expression: "[JSONPatch{op: 'remove', path: '/spec/containers/2/securityContext/capabilities/add/7'}]"}
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: no-sys-admin}
spec: {policyName: no-sys-admin}
`

func TestWithoutANamespaceTheFilterKeepsCommandsOffTheNetwork(t *testing.T) {
	f := newFixture(t)
	online := f.configure("", `"network": {"access": "allow", "destinations": ["public.test:443"]}`)
	const probe = `python3 -c '
import socket
for family in socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK:
    try: print(socket.socket(family, socket.SOCK_DGRAM).family.name)
    except OSError: pass'; echo x > /dev/termination-log || echo sealed`
	f.shell(f.start(online), probe).Has(t, "stdout", "AF_UNIX\nAF_INET\nAF_INET6\nAF_NETLINK\nsealed\n")

	f.Create(t, "", withoutSysAdmin)
	var b box
	f.eventually("a pod loses the capability", func() bool {
		b = f.start(online)
		return !strings.Contains(f.field(b.pod, ".spec.containers[*].securityContext"), "SYS_ADMIN")
	})
	f.shell(b, probe).Has(t, "stdout", "AF_UNIX\nsealed\n")
	refusal := f.other.Expect(t, http.StatusUnprocessableEntity, "POST "+b.conversation+"/execute-command", `{"shell": "true", "network": true}`)
	if !strings.Contains(refusal.Get("error.message"), "no network namespace") {
		t.Errorf("asking for the network gave %s", refusal)
	}
}
