//go:build linux

package kube

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"os"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/certs"
)

func (c *Cluster) makeCredentials(tb testing.TB) {
	tb.Helper()
	must(tb, os.Mkdir(c.path("certificates"), 0o755))
	must(tb, os.Mkdir(c.path("home"), 0o755))
	c.authority = certs.NewAuthority(tb, c.path("certificates"))
	c.CAFile = c.authority.File
	c.admin = c.issue(tb, "admin", "system:masters")
	c.Kubeconfig = c.writeKubeconfig(tb, "admin.conf", c.admin)
}

// issue returns a certificate for a user in a group, who may also serve at the addresses.
func (c *Cluster) issue(tb testing.TB, user, group string, addresses ...string) certs.Pair {
	tb.Helper()
	return c.authority.Issue(tb, func(certificate *x509.Certificate) {
		certificate.Subject = pkix.Name{CommonName: user, Organization: []string{group}}
		certificate.ExtKeyUsage = append(certificate.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
		for _, address := range addresses {
			if ip := net.ParseIP(address); ip != nil {
				certificate.IPAddresses = append(certificate.IPAddresses, ip)
			} else {
				certificate.DNSNames = append(certificate.DNSNames, address)
			}
		}
	})
}

func (c *Cluster) writeKubeconfig(tb testing.TB, name string, user certs.Pair) (path string) {
	tb.Helper()
	path = c.write(tb, name, render(tb, "kubeconfig.yaml", map[string]any{"Server": apiServer, "CAFile": c.CAFile, "User": user}))
	// helm warns of one that others can read.
	must(tb, os.Chmod(path, 0o600))
	return path
}
