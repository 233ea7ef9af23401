//go:build linux

package kube

import (
	"errors"
	"net/http"
	"testing"
	"time"
)

const apiServer = "https://" + ControlAddress + ":6443"

func (c *Cluster) startAPIServer(tb testing.TB) {
	tb.Helper()
	const etcd = "http://127.0.0.1:2379"
	c.daemon(tb, c.Control, "etcd", "--data-dir=/run/etcd", "--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		// A lone member still waits out an election.
		"--listen-peer-urls=http://127.0.0.1:2380", "--heartbeat-interval=20", "--election-timeout=100")
	serving := c.issue(tb, "kube-apiserver", "servers", ControlAddress, apiServiceAddress, "kubernetes.default.svc", apiServiceName)
	tokens := c.authority.Issue(tb)
	c.daemon(tb, c.Control, "kube-apiserver", "--etcd-servers="+etcd,
		"--bind-address="+ControlAddress, "--advertise-address="+ControlAddress, "--service-cluster-ip-range="+serviceRange,
		"--tls-cert-file="+serving.CertificateFile, "--tls-private-key-file="+serving.KeyFile, "--client-ca-file="+c.CAFile,
		"--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction", "--allow-privileged",
		"--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
		"--service-account-issuer=https://"+apiServiceName, "--service-account-key-file="+tokens.CertificateFile, "--service-account-signing-key-file="+tokens.KeyFile,
		"--kubelet-client-certificate="+c.admin.CertificateFile, "--kubelet-client-key="+c.admin.KeyFile,
		"--kubelet-certificate-authority="+c.CAFile, "--kubelet-preferred-address-types=InternalIP")
}

// awaitAPIServer asks without kubectl, whose starts would take the server's CPU.
func (c *Cluster) awaitAPIServer(tb testing.TB) {
	tb.Helper()
	transport := c.transport()
	defer transport.CloseIdleConnections()
	client := &http.Client{Transport: transport, Timeout: 10 * time.Second}
	c.await(tb, "the API server", func() error {
		response, err := client.Get(apiServer + "/readyz")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return errors.New(response.Status)
		}
		return nil
	})
}

func (c *Cluster) startControllers(tb testing.TB) {
	tb.Helper()
	common := []string{"--kubeconfig=" + c.Kubeconfig, "--leader-elect=false", "--secure-port=0", "--kube-api-qps=1000", "--kube-api-burst=2000"}
	c.daemon(tb, c.Control, append([]string{"kube-scheduler"}, common...)...)
	c.daemon(tb, c.Control, append([]string{
		"kube-controller-manager", "--root-ca-file=" + c.CAFile, "--flex-volume-plugin-dir=/run/flex",
		// A claim that found no volume waits this long to look again.
		"--pvclaimbinder-sync-period=1s",
	}, common...)...)
}
