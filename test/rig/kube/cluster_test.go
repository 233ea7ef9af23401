//go:build linux && integration

package kube_test

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/test/rig/kube"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

// pod serves its name on port 80. Its values are its name, node, runtime, image and volume.
const pod = `
apiVersion: v1
kind: Pod
metadata: {name: %[1]s, labels: {app: %[1]s}}
spec:
  nodeSelector: {kubernetes.io/hostname: %s}
  runtimeClassName: %s
  terminationGracePeriodSeconds: 0
  imagePullSecrets: [{name: login}]
  containers:
    - name: main
      image: %s
      command: [sh, -c, "echo %[1]s >/index.html; httpd -f"]
      readinessProbe: {tcpSocket: {port: 80}, periodSeconds: 1}
      volumeMounts: [{name: data, mountPath: /data}]
  volumes: [{name: data, %[5]s}]
---`

const serviceAndClaim = `
apiVersion: v1
kind: Service
metadata: {name: server}
spec: {selector: {app: server}, ports: [{port: 80}]}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 96Mi}}}`

// denial shuts off a pod in one direction.
const denial = `
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: denial}
spec: {podSelector: {matchLabels: {app: %s}}, policyTypes: [%s]}`

func TestCluster(t *testing.T) {
	kube.Prefetch(t)
	for _, runtime := range []kube.Runtime{kube.GVisor, kube.Runc} {
		t.Run(string(runtime), func(t *testing.T) {
			began := time.Now()
			c := kube.Start(t, runtime)
			t.Logf("ready in %v", time.Since(began))

			image := c.Push(t, "busybox:1", kube.Busybox(t))
			c.Kubectl(t, "create", "secret", "docker-registry", "login",
				"--docker-server", c.PrivateRegistry, "--docker-username", c.Login.Username, "--docker-password", c.Login.Password)
			c.Apply(t, serviceAndClaim)
			c.Apply(t, fmt.Sprintf(pod, "client", "n1", runtime, image, "persistentVolumeClaim: {claimName: data}")+
				fmt.Sprintf(pod, "neighbour", "n2", runtime, image, "emptyDir: {}")+
				fmt.Sprintf(pod, "server", "n2", "null", strings.Replace(image, c.Registry, c.PrivateRegistry, 1), "emptyDir: {}"))
			c.Kubectl(t, "wait", "--for=condition=Ready", "--timeout=45s", "pods", "--all")

			if log, _ := shell(t, c, "client", "dmesg"); strings.Contains(log, "Starting gVisor") != (runtime == kube.GVisor) {
				t.Errorf("the pod has the wrong kernel: %.200s", log)
			}
			checkServices(t, c)
			checkPolicies(t, c)
			checkVolume(t, c)
		})
	}
}

func checkServices(t *testing.T, c *kube.Cluster) {
	eventually(t, "a pod reaches the Service by name", func() bool { return reaches(t, c, "client", "server") })
	eventually(t, "the test reaches the Service by name", func() bool {
		conn, err := c.DialContext(t.Context(), "tcp", "server.default.svc.cluster.local:80")
		if err != nil {
			return false
		}
		defer conn.Close()
		fmt.Fprint(conn, "GET / HTTP/1.0\r\n\r\n")
		answer, _ := io.ReadAll(conn)
		return strings.HasSuffix(string(answer), "server\n")
	})
}

func checkPolicies(t *testing.T, c *kube.Cluster) {
	// By address, since a pod without egress has no DNS either.
	server := c.Kubectl(t, "get", "service/server", "--output=jsonpath={.spec.clusterIP}")
	for _, path := range []struct{ from, shut, direction string }{
		{"client", "client", "Egress"},
		{"client", "server", "Ingress"},
		{"neighbour", "server", "Ingress"},
	} {
		eventually(t, fmt.Sprint(path, " is open"), func() bool { return reaches(t, c, path.from, server) })
		c.Apply(t, fmt.Sprintf(denial, path.shut, path.direction))
		eventually(t, fmt.Sprint(path, " is blocked"), func() bool { return !reaches(t, c, path.from, server) })
		c.Kubectl(t, "delete", "networkpolicy/denial")
	}
}

func checkVolume(t *testing.T, c *kube.Cluster) {
	if complaint, _ := shell(t, c, "client", "dd if=/dev/zero of=/data/fill bs=1M count=100"); !strings.Contains(complaint, "No space left") {
		t.Errorf("overfilling the volume gave %q", complaint)
	}
	volume := c.Kubectl(t, "get", "persistentvolumeclaim/data", "--output=jsonpath={.spec.volumeName}")
	c.Kubectl(t, "delete", "pod/client", "persistentvolumeclaim/data")
	c.Kubectl(t, "wait", "--for=jsonpath={.status.phase}=Available", "persistentvolume/"+volume)
	if left := product.Finish(t, c.Nodes[0].Command("ls", "/run/volumes/"+volume)); left.Stdout != "lost+found\n" {
		t.Errorf("the volume is offered again with %+v", left)
	}
}

func shell(t *testing.T, c *kube.Cluster, pod, script string) (output string, succeeded bool) {
	outcome := product.Finish(t, c.Command("kubectl", "exec", pod, "--", "sh", "-c", script))
	return outcome.Stdout + outcome.Stderr, outcome.ExitCode == 0
}

func reaches(t *testing.T, c *kube.Cluster, pod, host string) bool {
	output, ran := shell(t, c, pod, "echo GET / HTTP/1.0$'\\n' | nc -w 2 "+host+" 80; true")
	if !ran {
		t.Fatalf("running a command in %s: %s", pod, output)
	}
	return strings.HasSuffix(output, "\nserver\n")
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	if !product.Eventually(condition) {
		t.Fatalf("never true: %s", what)
	}
}
