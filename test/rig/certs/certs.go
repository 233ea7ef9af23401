// Package certs makes a throwaway certificate authority, and certificates for
// servers on loopback. Start at [NewAuthority].
package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Authority signs certificates for one test.
type Authority struct {
	// File holds its certificate, in PEM.
	File string

	directory   string
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// Pair names the PEM files of a certificate and its key.
type Pair struct{ CertificateFile, KeyFile string }

// NewAuthority returns an authority that keeps its files in a directory. Any user
// who can enter that may read them.
func NewAuthority(tb testing.TB, directory string) *Authority {
	tb.Helper()
	a := &Authority{directory: directory, key: newKey(tb)}
	template := newTemplate()
	template.IsCA, template.BasicConstraintsValid, template.KeyUsage = true, true, x509.KeyUsageCertSign
	der, err := x509.CreateCertificate(rand.Reader, template, template, a.key.Public(), a.key)
	must(tb, err)
	a.certificate, err = x509.ParseCertificate(der)
	must(tb, err)
	a.File = a.write(tb, "CERTIFICATE", der)
	return a
}

// Issue returns a new certificate for localhost, 127.0.0.1 and ::1, after the changes.
func (a *Authority) Issue(tb testing.TB, changes ...func(*x509.Certificate)) Pair {
	tb.Helper()
	template, key := newTemplate(), newKey(tb)
	template.DNSNames, template.IPAddresses = []string{"localhost"}, []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback}
	template.KeyUsage, template.ExtKeyUsage = x509.KeyUsageDigitalSignature, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	for _, change := range changes {
		change(template)
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, a.certificate, key.Public(), a.key)
	must(tb, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(tb, err)
	return Pair{a.write(tb, "CERTIFICATE", certificate), a.write(tb, "PRIVATE KEY", private)}
}

// Client returns the configuration of a client that trusts only this authority.
func (a *Authority) Client() *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AddCert(a.certificate)
	return config
}

// Server returns the configuration of a server with this pair.
func (p Pair) Server(tb testing.TB) *tls.Config {
	tb.Helper()
	certificate, err := tls.LoadX509KeyPair(p.CertificateFile, p.KeyFile)
	must(tb, err)
	return &tls.Config{Certificates: []tls.Certificate{certificate}}
}

func newTemplate() *x509.Certificate {
	return &x509.Certificate{Subject: pkix.Name{CommonName: rand.Text()}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour)}
}

func newKey(tb testing.TB) *ecdsa.PrivateKey {
	tb.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(tb, err)
	return key
}

func (a *Authority) write(tb testing.TB, kind string, der []byte) string {
	tb.Helper()
	path := filepath.Join(a.directory, rand.Text()+".pem")
	must(tb, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o644))
	return path
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
