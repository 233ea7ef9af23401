//go:build linux

package egress

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/test/rig/sealed"
)

// toolInternet is the "public" hosts of a sealed network, and the CA that
// vouches for them.
type toolInternet struct {
	network *sealed.Network
	ca      tls.Certificate
	hosts   int
}

func toolNewInternet(t *testing.T, network *sealed.Network) *toolInternet {
	t.Helper()
	return &toolInternet{network: network, ca: toolCertificate(t, nil, &x509.Certificate{
		Subject:  pkix.Name{CommonName: "Glovebox test CA"},
		IsCA:     true,
		KeyUsage: x509.KeyUsageCertSign,
	})}
}

// toolCertificate completes a template and signs it, by itself if issuer is nil.
func toolCertificate(t *testing.T, issuer *tls.Certificate, template *x509.Certificate) tls.Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	template.BasicConstraintsValid = true
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	must(t, err)
	leaf, err := x509.ParseCertificate(der)
	must(t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}

func (i *toolInternet) caPEM() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: i.ca.Leaf.Raw}))
}

// register gives the host of a HOST:PORT an address of its own, and returns
// where to listen.
func (i *toolInternet) register(t *testing.T, destination string) (host, address string) {
	t.Helper()
	host, port, err := net.SplitHostPort(destination)
	must(t, err)
	i.hosts++
	ip := fmt.Sprintf("203.0.113.%d", 10+i.hosts)
	i.network.DNS.Set(t, host, ip)
	return host, net.JoinHostPort(ip, port)
}

func (i *toolInternet) decoy(t *testing.T, destination string) *sealed.Decoy {
	t.Helper()
	_, address := i.register(t, destination)
	return i.network.Decoy(t, address)
}

// serve runs a server at a HOST:PORT until the test ends, and returns its count
// of connections. On port 443 it speaks TLS and, as real hosts do, offers HTTP/2.
func (i *toolInternet) serve(t *testing.T, destination string, handler http.Handler) *atomic.Int32 {
	t.Helper()
	host, address := i.register(t, destination)
	listener, connections := i.network.Listen(t, address), new(atomic.Int32)
	server := &http.Server{Handler: handler, ConnState: func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}}
	t.Cleanup(func() { server.Close() })
	if destination != host+":443" {
		go func() { _ = server.Serve(listener) }() // It ends when the test closes it.
		return connections
	}
	server.TLSConfig = &tls.Config{Certificates: []tls.Certificate{toolCertificate(t, &i.ca, &x509.Certificate{
		Subject:     pkix.Name{CommonName: host},
		DNSNames:    []string{host},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})}}
	go func() { _ = server.ServeTLS(listener, "", "") }() // As above.
	return connections
}
